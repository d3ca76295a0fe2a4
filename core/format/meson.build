core_sources += files(
  'checksum.c',
  'chunker.c',
  'codec.c',
  'config.c',
  'crypto.c',
)
