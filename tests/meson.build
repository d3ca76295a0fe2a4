subdir('unit')
subdir('fuzz')
subdir('sim')
subdir('bench')
