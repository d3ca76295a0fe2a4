fs_sources = files(
  'attributes.c',
  'call.c',
  'commands.c',
  'control.c',
  'edit.c',
  'failures.c',
  'files.c',
  'inodes.c',
  'listings.c',
  'names.c',
  'numbers.c',
  'opens.c',
  'saves.c',
  'session.c',
  'sightings.c',
  'status.c',
  'view.c',
  'xattrs.c',
)

fs = declare_dependency(
  link_with: static_library(
    'ckptfs-fs', fs_sources,
    c_args: '-DFUSE_USE_VERSION=312',
    dependencies: [core, dependency('fuse3', version: '>= 3.12', include_type: 'system')],
  ),
  dependencies: core,
)
