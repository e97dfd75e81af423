simulator_test = executable('simulator_test',
  'network.cpp', 'schedule.cpp', 'simulator_test.cpp', 'streams.cpp', 'trainer.cpp', 'world.cpp',
  link_with: support,
  dependencies: [core_dep, gtest_main],
  override_options: ['optimization=1'])

schedules = '--gtest_filter=Schedules.Keep*'
test('simulator', simulator_test, env: 'TEST_RUNS=5000', kwargs: side_by_side)
test('simulator, a sample', simulator_test,
  args: schedules, env: 'TEST_SEED=1000000', suite: 'core', kwargs: side_by_side)
test('simulator, 100,000 schedules', simulator_test,
  args: schedules, env: 'TEST_RUNS=100000', suite: 'full', timeout: 7200)
test('simulator, 1,024 ranks', simulator_test,
  args: '--gtest_filter=LargeJobs.*', env: 'TEST_RANKS=1024', suite: 'full', timeout: 3600)
