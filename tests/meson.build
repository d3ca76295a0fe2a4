subdir('unit')
subdir('fuzz')
subdir('sim')
