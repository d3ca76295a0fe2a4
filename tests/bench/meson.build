executable('fill-index', 'fill_index.c', dependencies: core)
