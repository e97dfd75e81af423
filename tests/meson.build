# Suites: `core` is quick enough for ASan and UBSan, and `threads` for TSan. `full`, `long` and
# `soak` are slow, and run only when asked for.
add_test_setup('default', exclude_suites: ['full', 'long', 'soak'], is_default: true)

gtest = dependency('gtest', include_type: 'system')
gtest_main = dependency('gtest', main: true, include_type: 'system')
quick_build = ['optimization=0']
# Tests that keep one core busy and wait for nothing run together, before the jobs.
side_by_side = {'priority': 1, 'timeout': 400}

# Jobs that mostly wait for timeouts run beside each other. Busy jobs would slow each other tenfold.
mostly_waiting = {'priority': -1}

unit_test = executable('unit_test',
  'base/buffer_pool_test.cpp',
  'base/docs_test.cpp',
  'base/inputs_test.cpp',
  'base/settings_test.cpp',
  'base/text_test.cpp',
  'base/wire_test.cpp',
  'collectives/plan_test.cpp',
  'collectives/selection_test.cpp',
  'collectives/verifier_test.cpp',
  'kernels/copy_test.cpp',
  'kernels/reduce_test.cpp',
  'kernels/trial_test.cpp',
  'shm/shm_test.cpp',
  'topology/files_test.cpp',
  'topology/topology_test.cpp',
  'transport/bootstrap_test.cpp',
  'transport/devices_test.cpp',
  'transport/rendezvous_test.cpp',
  'transport/streams_test.cpp',
  cpp_args: '-DRINGLET_SOURCE="@0@"'.format(meson.project_source_root()),
  dependencies: [core_dep, gtest_main, dependency('gmock', include_type: 'system')],
  override_options: quick_build)

# The black-box tests use the shared library, as a user does.
support = static_library('test_support',
  'support/buffer.cpp',
  'support/hosts.cpp',
  'support/job.cpp',
  'support/reference.cpp',
  'support/trial.cpp',
  include_directories: all_headers,
  dependencies: gtest,
  override_options: ['optimization=2'])
black_box = declare_dependency(
  link_with: support, include_directories: all_headers, dependencies: [ringlet_dep, threads])

# Every rank of one job runs these.
ranks_test = executable('ranks_test',
  'collectives/arguments_test.cpp',
  'collectives/communicators_test.cpp',
  'collectives/messages_test.cpp',
  'collectives/requests_test.cpp',
  'collectives/results_test.cpp',
  'support/ranks.cpp',
  dependencies: [black_box, gtest],
  override_options: quick_build)

# Each of these starts jobs of its own.
job_test = executable('job_test',
  'collectives/failures_test.cpp',
  'collectives/isolation_test.cpp',
  'collectives/loans_test.cpp',
  'collectives/workers_test.cpp',
  'compression/tiles_test.cpp',
  'topology/jobs_test.cpp',
  'topology/uneven_test.cpp',
  'transport/lending_test.cpp',
  'transport/lost_ranks_test.cpp',
  'transport/machines_test.cpp',
  'transport/nics_test.cpp',
  'transport/process_test.cpp',
  'transport/rdma_test.cpp',
  'transport/resources_test.cpp',
  'transport/startup_test.cpp',
  dependencies: [black_box, gtest_main, dependency('libseccomp', include_type: 'system')],
  override_options: quick_build)

# So do these, on hosts whose networks they change.
network_test = executable('network_test',
  'transport/addresses_test.cpp',
  'transport/firewalls_test.cpp',
  'transport/keys_test.cpp',
  dependencies: [black_box, gtest_main],
  override_options: quick_build)

abi_test = executable('abi_test', 'bindings/c/abi_test.c', dependencies: [ringlet_dep, threads])

executable('ringlet-micro',
  '../perf/micro/kernels.cpp',
  '../perf/micro/queues.cpp',
  dependencies: [
    core_dep,
    meson.get_compiler('cpp').find_library('benchmark_main'),
    dependency('benchmark', include_type: 'system'),
  ])

everything = '-Huge.*'
light = ':'.join('*AtEveryRoot*', '*FewerElements*', '*SameBits*', '*F16*', '*Bf16*', '*Placement*')
lightest = ':'.join('*AtEveryRoot*', '*SameBits*', '*Bf16*', '*Placement*')
broad = '-Huge.*:*LargeTiles*:*EveryType*'
threaded = 'Requests.*:Messages.*:Communicators.*:LongRun.*'
tiles = ['RINGLET_TILE=1k']
loans = '*LargeTiles*:LongRun.*:Communicators.*'
single_copy = ['TEST_SHARED=1', 'RINGLET_SINGLE_COPY=on']
long_run = ['TEST_CALLS=20000', 'TEST_SEED=2']
key_file = configure_file(output: 'test.key', configuration: {'A_KEY_FOR_TESTS_ALONE': 1})
with_key = ['RINGLET_KEY_FILE=' + meson.current_build_dir() / 'test.key']
lost = '*LostRank*:SlowRank*'

# In a placement, digit r is the host of rank r.
runs = {
  '1 rank': {'ranks': 1, 'only': everything, 'suite': 'core'},
  '2 ranks': {'ranks': 2, 'only': everything},
  '3 ranks, small tiles': {'ranks': 3, 'only': '-Huge.*:*LargeTiles*', 'env': tiles, 'suite': 'core'},
  '4 ranks': {'ranks': 4, 'only': '-Huge.*:*EveryType*'},
  '5 ranks, small tiles': {'ranks': 5, 'only': light + ':*AroundSmall*', 'env': tiles},
  '6 ranks': {'ranks': 6, 'only': light},
  '7 ranks, small tiles': {'ranks': 7, 'only': light, 'env': tiles},
  '8 ranks': {'ranks': 8, 'only': light + ':LongRun.*'},
  '9 ranks': {'ranks': 9, 'only': light},
  '15 ranks': {'ranks': 15, 'only': lightest},
  'shared buffers': {'ranks': 3, 'only': loans, 'env': ['TEST_SHARED=1']},
  'single copy': {'placement': '0100', 'only': loans, 'env': single_copy, 'suite': 'core'},
  'workers, hosts 2+1': {'placement': '010', 'only': loans, 'env': ['RINGLET_WORKERS=3']},
  'hosts 1+1': {'placement': '01', 'only': everything},
  'hosts 2+1, small tiles': {'placement': '010', 'only': broad, 'env': tiles, 'suite': 'core'},
  'hosts 1+2, with a key': {'placement': '011', 'only': loans + ':' + threaded, 'env': with_key + ['RINGLET_WORKERS=2'], 'suite': ['core', 'threads']},
  'hosts 3+4, block': {'placement': '0001111', 'only': lightest + ':LongRun.*'},
  'hosts 3+4, round-robin': {'placement': '1010101', 'only': lightest, 'env': tiles},
  'hosts 3+4, shuffled': {'placement': '0110011', 'only': lightest},
  'hosts 1+4, block': {'placement': '01111', 'only': light},
  'hosts 1+4, round-robin': {'placement': '10111', 'only': lightest},
  'hosts 1+4, shuffled': {'placement': '11101', 'only': lightest, 'env': tiles},
  'hosts 1+2+3, block': {'placement': '011222', 'only': lightest, 'env': tiles},
  'hosts 1+2+3, round-robin': {'placement': '012122', 'only': lightest},
  'hosts 1+2+3, shuffled': {'placement': '212021', 'only': light + ':Communicators.*'},
  'threads': {'placement': '001', 'only': threaded, 'env': ['TEST_SEED=3'], 'suite': 'threads'},

  'start-up and exit': {'waits': true, 'only': 'Joining*:Startup*:Guest.*:Shutdown*', 'suite': 'core'},
  'mismatches': {'only': 'Mismatch*', 'suite': 'core'},
  'aborts and deadlines': {'waits': true, 'only': 'Abort*:Deadline*', 'suite': ['core', 'threads']},
  'isolation': {'waits': true, 'only': 'Isolation*:MemoryCaps*', 'suite': ['core', 'threads']},
  'workers and lending': {'only': 'Workers*:Lending*', 'suite': ['core', 'threads']},
  'several NICs': {'only': 'Nics*', 'launch': ['--nics', '3']},
  'lost ranks': {'waits': true, 'only': '*LostRank*', 'suite': 'core'},
  # All the other job tests, so that a new one is never left out.
  'machines': {'only': '-Joining*:Startup*:Guest.*:Shutdown*:Mismatch*:Abort*:Deadline*:*LostRank*:Isolation*:MemoryCaps*:Workers*:Lending*:Nics*:Rdma*'},

  '2 GiB': {'ranks': 2, 'only': 'Huge.*', 'suite': 'full'},
  '2 GiB across hosts': {'placement': '01', 'only': 'Huge.*', 'suite': 'full'},
  'memory at 1 GB': {'only': 'Memory*', 'env': ['TEST_MEGABYTES=1024'], 'suite': 'full'},
  'long run': {'ranks': 4, 'only': 'LongRun.*', 'env': long_run, 'suite': 'full'},
  'long run across hosts': {'placement': '01101', 'only': 'LongRun.*', 'env': long_run, 'suite': 'full'},
  '8 ranks in full': {'ranks': 8, 'only': broad, 'env': tiles, 'suite': 'full'},
  'hosts 1+2+3 in full': {'placement': '212021', 'only': broad, 'env': tiles, 'suite': 'full'},
  'Open MPI 5, UCX 1.22': {'placement': '0110', 'only': everything, 'conda': true, 'suite': 'full'},
  'lost ranks, UCX 1.22': {'only': lost + ':Guest.*:Startup*', 'conda': true, 'suite': 'full'},
}

launch = find_program('support/launch')
conda_env = find_program('support/conda-env')

# support/launch enforces the time limit. Meson's is only a backstop.
test('unit', launch,
  args: ['--', unit_test, '--gtest_filter=-*Proof*:On/*'], suite: 'core', timeout: 400, kwargs: mostly_waiting)
test('start-up under PMIx', launch,
  args: ['--placement', '010', '--', unit_test, '--gtest_filter=Pmix.*'], timeout: 400, kwargs: mostly_waiting)
test('proofs', unit_test, args: '--gtest_filter=*Proof*', kwargs: side_by_side)
foreach name, only : {'AVX': 'On/*AVX*', 'other targets': 'On/*-*AVX*'}
  test('kernels, ' + name, unit_test, args: '--gtest_filter=' + only, suite: 'core', kwargs: side_by_side)
endforeach

foreach name, run : runs
  suite = [run.get('suite', [])]
  limit = 'full' in suite ? 1200 : 300
  args = ['--limit', limit.to_string()]
  if 'ranks' in run
    args += ['--ranks', run['ranks'].to_string(), '--', ranks_test]
  elif 'placement' in run
    args += ['--placement', run['placement'], '--', ranks_test]
  else
    args += run.get('launch', []) + ['--', job_test]
  endif
  args += '--gtest_filter=' + run['only']
  test(name, 'conda' in run ? conda_env : launch,
    args: 'conda' in run ? [launch.full_path(), args] : args,
    env: run.get('env', []),
    suite: suite,
    timeout: limit + 300,
    kwargs: 'waits' in run ? mostly_waiting : {'is_parallel': false})
endforeach

foreach name, run : {'addresses and keys': ['Addresses*:Keys*', 'core'], 'firewalls': ['Firewalls*', 'core'],
    'one-way links': ['OneWay*', ['core', 'threads']]}
  test(name, launch, args: ['--hosts', '3', '--', network_test, '--gtest_filter=' + run[0]],
    suite: run[1], timeout: 600, kwargs: mostly_waiting)
endforeach

rdma_test = find_program('transport/rdma_test.sh')
rdma_args = [job_test, shared_module('one_event', 'transport/one_event.c', dependencies: dependency('dl'))]
emulated = {'suite': 'full', 'timeout': 1800, 'is_parallel': false}
test('RDMA', rdma_test, args: rdma_args, kwargs: emulated)
test('RDMA, UCX 1.22', conda_env, args: [rdma_test.full_path(), rdma_args], kwargs: emulated)
test('aarch64', find_program('kernels/aarch64_test.sh'), args: meson.current_build_dir(), kwargs: emulated)

subdir('bindings/python')

test('C interface', launch,
  args: ['--ranks', '3', '--', abi_test], suite: 'core', timeout: 400, is_parallel: false)

test('install', find_program('packaging/install_test.sh'),
  args: meson.project_build_root(), timeout: 300, is_parallel: false)

symbols_test = find_program('packaging/symbols_test.sh')
test('symbols of libringlet', symbols_test, args: [libringlet, 'libringlet.so.0'], suite: 'core')
static_library('layouts', 'packaging/layouts.cpp', include_directories: public_headers)

foreach route : ['archive', 'git']
  test('install from ' + route, find_program('packaging/stranger_test.sh'),
    args: route, suite: 'full', timeout: 1800, is_parallel: false)
endforeach

test('install from wheel', find_program('packaging/wheel_test.sh'), suite: 'full', timeout: 1800, is_parallel: false)

test('ringlet-perf', find_program('perf/perf_test.sh'),
  args: ringlet_perf, timeout: 400, is_parallel: false)

if mpi.found()
  test('symbols of libringlet_mpi', symbols_test, args: [libringlet_mpi, 'libringlet_mpi.so'])
  subdir('bindings/mpi')
endif

# The tests build these for the MPI that they meet. Here they are for clang-tidy.
if mpi.found()
  executable('mpi_hello', 'cli/mpi_hello.c', dependencies: mpi, build_by_default: false)
  executable('beside_mpi', 'cli/beside_mpi.c', dependencies: [mpi, ringlet_dep], build_by_default: false)
endif
executable('ranks_seen', 'cli/ranks_seen.cpp', dependencies: ringlet_dep, override_options: quick_build)
exec_test = find_program('cli/exec_test.sh')
exec_args = [ringlet_command, ringlet_perf]
test('exec', exec_test, args: exec_args, timeout: 400, kwargs: mostly_waiting)
test('exec, Open MPI 5', conda_env,
  args: [exec_test.full_path(), exec_args], suite: 'full', timeout: 700, is_parallel: false)

foreach name : ['variables', 'mpich', 'intel', 'slurm']
  test('launchers, ' + name, find_program('cli/launchers_test.sh'),
    args: [meson.project_build_root(), name],
    suite: name == 'variables' ? [] : ['full'], timeout: 900, is_parallel: false)
endforeach

test('cluster commands', find_program('cli/cluster_test.sh'),
  args: ringlet_command, timeout: 400, is_parallel: false)
test('proofs at 4096 ranks', ringlet_command,
  args: ['verify', '--ranks', '4096'], suite: 'long', timeout: 3000)
test('bytes on the links', find_program('topology/bytes_test.sh'),
  args: executable('allreduce_once', 'topology/allreduce_once.cpp', dependencies: ringlet_dep, override_options: quick_build),
  timeout: 400, is_parallel: false)

subdir('bindings/jax')
subdir('faults')
subdir('simulator')
subdir('metrics')
subdir('compression')
subdir('aggregation')
subdir('team')
subdir('sharding')
subdir('releases')
