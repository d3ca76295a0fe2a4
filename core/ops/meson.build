core_sources += files(
  'warm.c',
)
