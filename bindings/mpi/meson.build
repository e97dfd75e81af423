mpi_exports = meson.current_source_dir() / 'exports.map'
libringlet_mpi = shared_library('ringlet_mpi',
  'buffer.cpp', 'codec.cpp', 'datatypes.cpp', 'finalize.cpp', 'memory.cpp', 'moves.cpp',
  'reductions.cpp', 'report.cpp', 'comm_state.cpp',
  # A short call crosses every file, so they are optimised as one.
  cpp_args: mpi_args + ['-flto', '-ftls-model=initial-exec'],
  link_args: ['-flto', '-Wl,--version-script=' + mpi_exports],
  link_depends: mpi_exports,
  include_directories: all_headers,
  dependencies: [ringlet_dep, mpi],
  install: true,
  install_rpath: '$ORIGIN')
