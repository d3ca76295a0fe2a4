core_sources += files(
  'clock.c',
  'error.c',
  'io.c',
  'pool.c',
  'random.c',
)
