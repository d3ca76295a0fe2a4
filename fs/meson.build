fs_sources = files(
  'control.c',
)

fs = declare_dependency(
  link_with: static_library(
    'ckptfs-fs', fs_sources,
    c_args: '-DFUSE_USE_VERSION=312',
    dependencies: [core, dependency('fuse3', version: '>= 3.12', include_type: 'system')],
  ),
  dependencies: core,
)
