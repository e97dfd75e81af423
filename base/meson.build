core_sources += files('buffer_pool.cpp', 'hash.cpp', 'log.cpp', 'names.cpp', 'settings.cpp', 'text.cpp')
parts += {'json': files('json.cpp')}
