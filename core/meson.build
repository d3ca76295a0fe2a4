core_sources = []
foreach layer : ['util', 'store', 'format', 'cache', 'log', 'index', 'data', 'tree', 'txn', 'ops']
  subdir(layer)
endforeach

core_libraries = [cc.find_library('m'), dependency('threads')]
foreach name : ['glib-2.0', 'libcurl', 'libcrypto', 'libxxhash', 'libzstd', 'jansson', 'expat']
  core_libraries += dependency(name, include_type: 'system')
endforeach
core_libraries += cc.find_library('rocksdb', has_headers: 'rocksdb/c.h')

core = declare_dependency(
  link_with: static_library(
    'ckptfs-core', core_sources,
    include_directories: top,
    dependencies: core_libraries,
  ),
  include_directories: top,
  dependencies: core_libraries,
)
