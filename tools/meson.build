cli_sources = files(
  'arguments.c',
  'commands.c',
  'help.c',
  'meter.c',
  'names.c',
  'open.c',
  'option_table.c',
  'options.c',
  'output.c',
  'settings.c',
  'textfile.c',
  'usage.c',
  'values.c',
)
cli_sources += files(
  'cmd/help.c',
  'cmd/ls.c',
  'cmd/version.c',
)

cli = static_library('ckptfs-cli', cli_sources, 'main.c', dependencies: core)
