unit_tests = [
  'cache',
  'chunker',
  'codec',
  'config',
  'crypto',
  'kv',
  'records',
  'retention',
  'store',
  'store_faults',
  'store_text',
]

foreach name : unit_tests
  test(name, executable('test-' + name, name + '_test.c', dependencies: core), timeout: 300)
endforeach

with_fuse = [core, dependency('fuse3', include_type: 'system')]
test('cache_disks', executable('test-cache_disks', 'cache_disks_test.c', dependencies: with_fuse), timeout: 300)
test('values', executable('test-values', 'values_test.c', dependencies: cli))
