vs_mpi = mpi.found() and get_option('vs_mpi')

# It times the shared library, as users link it.
ringlet_perf = executable('ringlet-perf',
  'main.cpp', 'measure.cpp', 'memory.cpp', 'options.cpp', 'pattern.cpp', 'report.cpp',
  'workload.cpp', '../base/text.cpp', vs_mpi ? 'mpi.cpp' : 'mpi_absent.cpp',
  cpp_args: mpi_args,
  include_directories: all_headers,
  dependencies: [ringlet_dep, fmt, vs_mpi ? mpi : [], dependency('CLI11'), dependency('nlohmann_json')],
  install: true,
  install_dir: program_dir,
  install_rpath: program_rpath)

if mpi.found()
  mpi_bench = executable('mpi_bench', 'race/mpi_bench.cpp',
    cpp_args: mpi_args, include_directories: all_headers, dependencies: mpi)
  executable('drop_in_bench', 'race/drop_in_bench.cpp',
    cpp_args: mpi_args, include_directories: all_headers, dependencies: mpi)
  executable('socket_bench', 'race/socket_bench.cpp',
    cpp_args: mpi_args, include_directories: all_headers, dependencies: [mpi, threads])
endif
