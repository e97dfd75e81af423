sharding_test = executable('sharding_test',
  'choices_test.cpp', 'hlo_test.cpp', 'layouts_test.cpp', cbc.found() ? 'planner_test.cpp' : [],
  cpp_args: '-DRINGLET_SOURCE="@0@"'.format(meson.project_source_root()),
  dependencies: [core_dep, gtest_main, cbc.found() ? planner_dep : []],
  override_options: quick_build)
test('layouts and the planner', sharding_test, suite: 'core', kwargs: side_by_side)

reshard_test = executable('reshard_test',
  'reshard_test.cpp', 'traffic_test.cpp',
  dependencies: [black_box, gtest_main],
  override_options: quick_build)
test('resharding', launch,
  args: ['--', reshard_test], suite: 'core', timeout: 400, is_parallel: false)

test('parallel training', launch,
  args: ['--placement', '00110011', '--', parallel_training,
    'hybrid', 'data', 'model', 'pipeline', 'adaptive'],
  timeout: 400, is_parallel: false)

if cbc.found()
  test('ringlet plan', find_program('plan_test.sh'), args: ringlet_command, timeout: 400)
  test('planning a JAX step', with_python, args: ['pytest', meson.current_source_dir() / 'jax'],
    suite: 'python', kwargs: side_by_side)
endif

test('Python sharding', with_python,
  args: [launch.full_path(), '--placement', '0110', '--', 'pytest', meson.current_source_dir() / 'python'],
  suite: 'python', timeout: 400, is_parallel: false)

executable('reshard_bench', '../../perf/sharding/reshard.cpp',
  include_directories: all_headers, dependencies: ringlet_dep, override_options: ['optimization=2'])

test('fuzzing, sharding text', fuzz, args: files('../fuzz/hlo_text.cpp'), kwargs: side_by_side)
foreach name, runs : {'hlo_text': 3000000, 'graph_file': 200000}
  test('fuzzing at length, ' + name, fuzz,
    args: [files('../fuzz' / name + '.cpp'), '-runs=@0@'.format(runs)], suite: 'full', timeout: 1200)
endforeach
