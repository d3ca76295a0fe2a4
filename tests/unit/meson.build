unit_tests = [
]

foreach name : unit_tests
  test(name, executable('test-' + name, name + '_test.c', dependencies: core), timeout: 300)
endforeach
