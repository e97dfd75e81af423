parts += {'scalar_kernels': files('scalar.cpp')}

# Checks on the variables and references of every inlined vector call take minutes to compile.
# ASan still checks each access to a buffer.
lighter_checks = not get_option('b_sanitize').contains('address') ? [] : [
  '-fno-sanitize-address-use-after-scope',
  '-fno-sanitize=alignment,null,object-size,pointer-overflow,vptr',
]

# Highway includes these files again for each CPU, so they are compiled alone.
libraries += static_library('vector_kernels', 'copy.cpp', 'reduce.cpp',
  cpp_args: lighter_checks,
  include_directories: all_headers,
  dependencies: core_dependencies,
  gnu_symbol_visibility: 'inlineshidden',
  override_options: ['unity=off'],
  pic: true)
