python_sources += files('../../bindings/python/metrics.cpp')
cli_sources += files('../../cli/metrics.cpp')
