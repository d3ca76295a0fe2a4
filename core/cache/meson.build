core_sources += files(
  'backlog.c',
  'cache.c',
  'chores.c',
  'disk.c',
  'folder.c',
  'handles.c',
  'lookup.c',
  'prefetch.c',
  'run.c',
  'space.c',
)
