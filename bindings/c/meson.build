core_sources += files('calls.cpp', 'cluster.cpp', 'communicator.cpp', 'errors.cpp', 'init.cpp')
