faults_test = executable('faults_test',
  '../../collectives/control/agreement.cpp',
  '../support/hosts.cpp',
  '../support/job.cpp',
  'agreement_test.cpp',
  'chaos_test.cpp',
  'recovery_test.cpp',
  dependencies: [black_box, gtest_main],
  override_options: quick_build)

test('simulated agreement', faults_test, args: '--gtest_filter=Simulated*:Quorum*', timeout: 300)
test('simulated agreement, long', faults_test,
  args: '--gtest_filter=Simulated*', env: ['TEST_RUNS=200000'], suite: 'full', timeout: 1200)

quick_faults = 'Agree*:Shrink*:Death*:CInterface*'
fault_runs = {
  'agree and shrink': {'only': quick_faults, 'suite': ['core', 'threads']},
  'silence and partitions': {'only': '-Simulated*:Quorum*:Chaos*:Heartbeats*:' + quick_faults},
  'chaos': {'only': 'Chaos*'},
  'chaos, 200 faults': {'only': 'Chaos*', 'env': ['TEST_FAULTS=200', 'TEST_SEED=2'], 'suite': 'full'},
  'heartbeat traffic': {'only': 'Heartbeats*', 'suite': 'full'},
  'faults, UCX 1.22': {'only': '-Simulated*', 'env': ['TEST_FAULTS=30'], 'conda': true, 'suite': 'full'},
}
foreach name, run : fault_runs
  args = ['--limit', '900', '--', faults_test, '--gtest_filter=' + run['only']]
  test(name, 'conda' in run ? conda_env : launch,
    args: 'conda' in run ? [launch.full_path(), args] : args,
    env: run.get('env', []),
    suite: run.get('suite', []),
    timeout: 1200,
    is_parallel: false)
endforeach
