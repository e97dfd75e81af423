python_sources += files('../bindings/python/compression.cpp')
