core_sources += files(
  'diff.c',
  'history.c',
  'keyring.c',
  'retention.c',
  'warm.c',
)
