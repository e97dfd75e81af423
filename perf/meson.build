mpi = dependency('mpi', language: 'c', required: false, include_type: 'system')

# It times the shared library, as users link it.
ringlet_perf = executable('ringlet-perf',
  'main.cpp', 'measure.cpp', 'memory.cpp', 'options.cpp', 'pattern.cpp', 'report.cpp',
  'workload.cpp', '../base/text.cpp', mpi.found() ? 'mpi.cpp' : 'mpi_absent.cpp',
  cpp_args: ['-DOMPI_SKIP_MPICXX', '-DMPICH_SKIP_MPICXX'],
  include_directories: all_headers,
  dependencies: [ringlet_dep, fmt, mpi, dependency('CLI11'), dependency('nlohmann_json')],
  install: true,
  install_rpath: program_rpath)
