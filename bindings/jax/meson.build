# jaxlib's loader exits unless it finds every name of MPI.
aliases = []
foreach line : import('fs').read('unused_symbols.txt').split('\n')
  foreach name : line.startswith('#') ? [] : line.split()
    kind = name == name.to_upper() ? 'constant' : 'function'
    symbol = name.startswith('MPIXABI_') ? name : 'MPIABI_' + name
    aliases += '-Wl,--defsym=@0@=ringlet_unused_@1@'.format(symbol, kind)
  endforeach
endforeach

jax_loader = shared_library('ringlet_jax', 'loader.cpp',
  include_directories: all_headers,
  dependencies: dependency('dl'),
  link_args: aliases,
  install: true)

# The interpreter's symbols stay undefined. This is not a shared_module, which a wheel would
# install in another folder.
jax_calls = shared_library('ringlet_jax_calls', 'calls.cpp', 'job.cpp', 'python.cpp',
  include_directories: all_headers,
  dependencies: [ringlet_dep, fmt],
  gnu_symbol_visibility: 'inlineshidden',
  link_args: '-Wl,--version-script=' + exports,
  link_depends: exports,
  override_options: ['b_lundef=false'],
  install: true,
  install_rpath: '$ORIGIN')
