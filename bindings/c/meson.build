core_sources += files('calls.cpp', 'communicator.cpp', 'errors.cpp', 'init.cpp')
