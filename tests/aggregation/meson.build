aggregation_test = executable('aggregation_test',
  'aggregator_test.cpp',
  'codecs_test.cpp',
  'local_steps_test.cpp',
  'recovery_test.cpp',
  'saving_test.cpp',
  'sparse_loco_test.cpp',
  'staging_test.cpp',
  'tensor_codecs_test.cpp',
  cpp_args: '-DSAMPLES="@0@"'.format(meson.current_source_dir() / 'samples'),
  dependencies: [black_box, gtest_main],
  override_options: quick_build)
aggregation_abi_test = executable('abi_test', 'abi_test.c', dependencies: ringlet_dep)
executable('round', '../../perf/aggregation/round.cpp', dependencies: ringlet_dep)

aggregation_in_turn = {'timeout': 400, 'is_parallel': false}
test('aggregation', launch, args: ['--', aggregation_test], suite: 'core', kwargs: aggregation_in_turn)
test('aggregation in C', launch, args: ['--ranks', '2', '--', aggregation_abi_test],
  suite: 'core', kwargs: aggregation_in_turn)
test('aggregation in Python', with_python,
  args: [launch.full_path(), '--placement', '01', '--', 'pytest', files('test_aggregation.py')],
  suite: 'python', kwargs: aggregation_in_turn)
test('SCAFFOLD on sorted Fashion-MNIST', find_program('example_test.sh'), args: local_steps,
  kwargs: aggregation_in_turn)
