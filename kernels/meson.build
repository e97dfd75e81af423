core_sources += files('copy.cpp', 'reduce.cpp', 'scalar.cpp')
