fuzz_targets = [
  'codec',
  'config',
  'store_reply',
  'store_settings',
  'records',
]

# `tests/run.sh fuzz` links them with libFuzzer. Other builds compile them, so that they cannot rot.
with_libfuzzer = ' '.join(get_option('c_args')).contains('fuzzer-no-link')
foreach name : fuzz_targets
  source = name + '_fuzz.c'
  if with_libfuzzer
    executable('fuzz-' + name, source, dependencies: core, link_args: '-fsanitize=fuzzer')
  else
    static_library('fuzz-' + name, source, dependencies: core)
  endif
endforeach
