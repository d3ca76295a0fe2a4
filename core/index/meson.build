core_sources += files(
  'index.c',
  'kv.c',
  'kv_buffer.c',
  'kv_memory.c',
  'kv_rocksdb.c',
  'resolver.c',
  'table.c',
)
