project(
  'ckptfs', 'c',
  version: '0.1.0',
  meson_version: '>= 1.0',
  default_options: ['c_std=c17', 'buildtype=debugoptimized', 'warning_level=2'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-D_FILE_OFFSET_BITS=64',
  '-DGLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_74',
  '-DGLIB_VERSION_MAX_ALLOWED=GLIB_VERSION_2_74',
  '-DG_LOG_DOMAIN="ckptfs"',
  '-DCK_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow',
  '-Wstrict-prototypes',
  '-Wmissing-prototypes',
  '-Wno-unused-parameter',
  language: 'c',
)
top = include_directories('.')

subdir('core')
subdir('fs')
subdir('tools')
# Defined here so that it lands at the top of the build directory.
ckptfs = executable('ckptfs', 'tools/main.c', dependencies: cli, install: true)
subdir('tools/package')
subdir('tests')
