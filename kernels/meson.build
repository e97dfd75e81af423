core_sources += files('copy.cpp', 'scalar.cpp')

# Highway includes this file again for each CPU, so it is compiled alone.
libraries += static_library('vector_kernels', 'reduce.cpp',
  include_directories: all_headers,
  dependencies: core_dependencies,
  gnu_symbol_visibility: 'inlineshidden',
  override_options: ['unity=off'],
  pic: true)
