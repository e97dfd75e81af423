executable('drop_in_test',
  'communicators_test.cpp', 'errors_test.cpp', 'main.cpp', 'moves_test.cpp', 'reductions_test.cpp',
  'requests_test.cpp',
  cpp_args: mpi_args,
  include_directories: all_headers,
  dependencies: [mpi, gtest, threads, dependency('dl')],
  override_options: quick_build)

slow = ['huge', 'openmpi', 'mpich', 'intel', 'abi']
foreach name : ['rules', 'fortran', 'devices', 'report', 'unknown', 'tool', 'fallback', 'metrics', 'hpcc', 'mpi4py'] + slow
  test('MPI drop-in, ' + name, find_program('mpi_test.sh'),
    args: [meson.project_build_root(), name],
    suite: name in slow ? ['full'] : [],
    timeout: 1200,
    is_parallel: false)
endforeach
