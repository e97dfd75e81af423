python_sources += files('../bindings/python/sharding.cpp')
cli_sources += files('../cli/plan.cpp')
