core_sources += files(
  'build.c',
  'draft.c',
  'tree.c',
)
