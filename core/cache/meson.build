core_sources += files(
  'backlog.c',
  'cache.c',
  'chores.c',
  'disk.c',
  'handles.c',
  'layout.c',
  'lookup.c',
  'prefetch.c',
  'quota.c',
  'run.c',
)
