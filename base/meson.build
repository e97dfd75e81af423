core_sources += files('log.cpp', 'names.cpp', 'settings.cpp', 'text.cpp')
