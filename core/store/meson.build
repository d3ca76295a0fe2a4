core_sources += files(
  'backend.c',
  'directory.c',
  'open.c',
  'store.c',
  'url.c',
)
