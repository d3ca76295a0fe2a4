core_sources += files(
  'clock.c',
  'error.c',
  'io.c',
  'lru.c',
  'path.c',
  'pool.c',
  'random.c',
)
