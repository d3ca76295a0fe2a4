# What is installed beside the program. None of it depends on the prefix.
share = get_option('datadir')

generate = executable(
  'generate', '../manual/completion.c', '../manual/main.c', '../manual/man.c',
  dependencies: cli,
)
manual = custom_target(
  'manual',
  output: ['man1', 'ckptfs', '_ckptfs'],
  command: [generate, '@OUTPUT@'],
  install: true,
  install_dir: [
    get_option('mandir'), share / 'bash-completion/completions', share / 'zsh/site-functions',
  ],
)
alias_target('product', ckptfs, manual)

install_data(
  'mount.fuse.ckptfs.sh',
  rename: 'mount.fuse.ckptfs',
  install_dir: 'sbin',
  install_mode: 'rwxr-xr-x',
)
install_data('ckptfs-compact@.service', 'ckptfs-mount@.service', install_dir: 'lib/systemd/system')
install_subdir('../../docs', install_dir: share / 'doc/ckptfs', strip_directory: true)
install_subdir('../examples', install_dir: share / 'doc/ckptfs/examples', strip_directory: true)
