core_sources += files(
  'clock.c',
  'error.c',
  'io.c',
  'lru.c',
  'pool.c',
  'random.c',
)
