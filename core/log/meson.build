core_sources += files(
  'append.c',
  'follow.c',
  'log.c',
  'objects.c',
  'saved.c',
  'trim.c',
)
