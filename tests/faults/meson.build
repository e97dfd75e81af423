faults_test = executable('faults_test',
  'chaos_test.cpp',
  'network_test.cpp',
  'recovery_test.cpp',
  'return_test.cpp',
  dependencies: [black_box, gtest_main],
  override_options: quick_build)

faults_unit_test = executable('faults_unit_test', 'agreement_test.cpp', 'expulsion_test.cpp',
  dependencies: [core_dep, gtest_main], override_options: quick_build)
test('agreement and expulsion', faults_unit_test, timeout: 300)
test('simulated agreement, long', faults_unit_test,
  args: '--gtest_filter=Simulated*', env: ['TEST_RUNS=200000'], suite: 'full', timeout: 1200)

quick_faults = 'Agree*:Shrink*:Replacement*:Death*:CInterface*'
slow_faults = 'Heartbeats*:LongCut*:*NeverVotes*:*LowerOfTwo*'
fault_runs = {
  'agree and shrink': {'only': quick_faults, 'suite': ['core', 'threads']},
  'silence and partitions': {'waits': true, 'only': '-Chaos*:LongLink*:' + quick_faults + ':' + slow_faults},
  'chaos': {'only': 'Chaos*'},
  'chaos and resets, with a key': {'waits': true, 'only': 'Chaos*:Resets*:Death*:Return*', 'env': with_key},
  'chaos, 200 faults': {'only': 'Chaos*', 'env': ['TEST_FAULTS=200', 'TEST_SEED=2'], 'suite': 'full'},
  'slow faults': {'only': slow_faults, 'suite': 'full'},
  'faults, UCX 1.22': {'only': '-LongLink*', 'env': ['TEST_FAULTS=30'], 'conda': true, 'suite': 'full'},
}
foreach name, run : fault_runs
  args = ['--limit', '900', '--', faults_test, '--gtest_filter=' + run['only']]
  test(name, 'conda' in run ? conda_env : launch,
    args: 'conda' in run ? [launch.full_path(), args] : args,
    env: run.get('env', []),
    suite: run.get('suite', []),
    timeout: 1200,
    kwargs: 'waits' in run ? mostly_waiting : {'is_parallel': false})
endforeach

test('short cuts on a crowded machine', find_program('crowd_test.sh'),
  args: ['32', faults_test, '--gtest_filter=ShortCut*', '--gtest_repeat=5'],
  suite: 'full', timeout: 600, is_parallel: false)

test('a long link', launch, args: ['--rtt', '20', '--', faults_test, '--gtest_filter=LongLink*'],
  timeout: 400, is_parallel: false)

test('a long link, with a key', launch, args: ['--rtt', '20', '--', faults_test, '--gtest_filter=LongLink.Takes*'],
  env: with_key + ['RINGLET_WORKERS=2'], timeout: 400, is_parallel: false)

test('Python recovers', with_python,
  args: [launch.full_path(), '--', 'pytest', meson.current_source_dir() / 'test_recovery.py'],
  suite: 'python', kwargs: in_turn)

survivor = executable('survivor', 'survivor.cpp', dependencies: ringlet_dep, override_options: quick_build)
launch_test = find_program('launch_test.sh')
test('launch recipe', launch_test, args: [ringlet_command, survivor], timeout: 400, is_parallel: false)
test('launch recipe in full', launch_test,
  args: [ringlet_command, survivor, '--all'], suite: 'full', timeout: 700, is_parallel: false)
test('launch recipe, Open MPI 5', conda_env,
  args: [launch_test.full_path(), ringlet_command, survivor, '--all'],
  suite: 'full', timeout: 700, is_parallel: false)

executable('agree-bench', '../../perf/micro/agree.cpp', dependencies: ringlet_dep)

soak_test = executable('soak_test', 'soak_test.cpp', '../support/ranks.cpp',
  dependencies: [black_box, gtest], override_options: quick_build)
test('soak', launch,
  args: ['--limit', '1500', '--placement', '212021', '--', soak_test],
  suite: 'full', timeout: 1800, is_parallel: false)
long_soak = {'env': with_key + ['TEST_SECONDS=1200', 'TEST_SCALE=10'], 'suite': 'soak', 'timeout': 1800, 'verbose': true}
test('long soak of collectives', launch,
  args: ['--limit', '1700', '--placement', '212021', '--', soak_test], kwargs: long_soak)

test('64 ranks on 16 hosts', find_program('scale_test.sh'),
  args: executable('startup-bench', '../../perf/micro/startup.cpp', dependencies: ringlet_dep, override_options: quick_build),
  suite: 'full', timeout: 900, is_parallel: false)
