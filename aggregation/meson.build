python_sources += files('../bindings/python/aggregation.cpp')
