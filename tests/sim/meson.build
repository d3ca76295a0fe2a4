flags = ' '.join(get_option('c_args'))

# All threads are coroutines of one here, which leaves ThreadSanitizer nothing to see.
if flags.contains('-fsanitize=thread')
  subdir_done()
endif

wrapped = []
foreach call : [
  'create', 'join', 'mutex_lock', 'mutex_unlock', 'rwlock_rdlock', 'rwlock_wrlock',
  'rwlock_unlock', 'cond_wait', 'cond_signal', 'cond_broadcast',
]
  wrapped += '-Wl,--wrap=pthread_' + call
endforeach

world = declare_dependency(
  link_whole: static_library('world', 'bucket.c', 'fixture.c', 'world.c', dependencies: core),
  link_args: wrapped,
  dependencies: core,
)

simulation = executable(
  'test-simulation', 'actors.c', 'ledger.c', 'simulation_test.c',
  dependencies: world,
)
seeds = flags.contains('-fsanitize=') ? '100' : '1000'
test('simulation', simulation, args: ['1', seeds], timeout: 300)
test('simulation-long', simulation, args: ['1001', seeds + '00'], suite: 'long', timeout: 7200)

foreach name : ['claims', 'mishaps', 'rules', 'sweep', 'tables', 'tree']
  test(name, executable('test-' + name, name + '_test.c', dependencies: world), timeout: 300)
endforeach
