core_sources += files('machine.cpp', 'topology.cpp')
