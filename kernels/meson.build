core_sources += files('scalar.cpp')

# Highway includes these files again for each CPU, so they are compiled alone.
libraries += static_library('vector_kernels', 'copy.cpp', 'reduce.cpp',
  include_directories: all_headers,
  dependencies: core_dependencies,
  gnu_symbol_visibility: 'inlineshidden',
  override_options: ['unity=off'],
  pic: true)
