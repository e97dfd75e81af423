simulated = static_library('simulated', 'network.cpp', 'streams.cpp', 'world.cpp',
  dependencies: core_dep, override_options: ['optimization=1'])
simulation = {
  'link_with': [simulated, support, verdicts],
  'dependencies': [core_dep, gtest_main],
  'override_options': ['optimization=1'],
}

simulator_test = executable('simulator_test',
  'doctor_test.cpp', 'exit_test.cpp', 'schedule.cpp', 'simulator_test.cpp', 'trainer.cpp', kwargs: simulation)
schedules = '--gtest_filter=Schedules.Keep*'
test('simulator', simulator_test, env: 'TEST_RUNS=1000', kwargs: side_by_side)
test('simulator, a sample', simulator_test,
  args: schedules, env: 'TEST_SEED=1000000', suite: 'core', kwargs: side_by_side)
test('simulator, 100,000 schedules', simulator_test,
  args: schedules, env: 'TEST_RUNS=100000', suite: 'long', timeout: 7200)
test('simulator, 1,024 ranks', simulator_test,
  args: '--gtest_filter=LargeJobs.*:Doctor.*', env: 'TEST_RANKS=1024', suite: 'long', timeout: 3600)

simulated_teams = executable('simulated_teams',
  'team/machines.cpp', 'team/member.cpp', 'team/quorum_test.cpp', 'team/team_schedule.cpp', 'team/team_test.cpp',
  kwargs: simulation)
teams = '--gtest_filter=Teams.Keep*'
test('simulated teams', simulated_teams, env: 'TEST_RUNS=300', kwargs: side_by_side)
test('simulated teams, a sample', simulated_teams,
  args: teams, env: 'TEST_SEED=1000000', suite: 'core', kwargs: side_by_side)
test('simulated teams, 100,000 schedules', simulated_teams,
  args: teams, env: 'TEST_RUNS=100000', suite: 'long', timeout: 14400)
test('simulated teams, 256 members', simulated_teams,
  args: '--gtest_filter=LargeTeams.*', env: 'TEST_MEMBERS=256', suite: 'long', timeout: 7200)
