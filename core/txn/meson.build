core_sources += files(
  'batch.c',
  'rules.c',
  'seal.c',
  'site.c',
  'txn.c',
)
