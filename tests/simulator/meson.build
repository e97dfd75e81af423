simulator_test = executable('simulator_test',
  'network.cpp', 'schedule.cpp', 'simulator_test.cpp', 'streams.cpp', 'trainer.cpp', 'world.cpp',
  link_with: support,
  dependencies: [core_dep, gtest_main],
  override_options: ['optimization=1'])
