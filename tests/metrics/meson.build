places = [
  '-DRINGLET_COMMAND="@0@"'.format(ringlet_command.full_path()),
  '-DRINGLET_SOURCE="@0@"'.format(meson.project_source_root()),
]
with_json = [black_box, gtest_main, dependency('nlohmann_json', include_type: 'system')]

metrics_test = executable('metrics_test',
  'damage_test.cpp',
  'exporter_test.cpp',
  'library_test.cpp',
  'scrape.cpp',
  'store_test.cpp',
  'top_test.cpp',
  cpp_args: places,
  dependencies: with_json,
  override_options: quick_build)

foreach name, run : {
  'metrics': {'only': '-Crowd*:Prometheus*:*Threads*', 'suite': ['core']},
  'metrics from threads': {'only': '*Threads*', 'suite': ['core', 'threads']},
  'metrics of 2000 writers, and Prometheus': {'only': 'Crowd*:Prometheus*', 'suite': []},
}
  test(name, launch,
    args: ['--', metrics_test, '--gtest_filter=' + run['only']],
    depends: 'threads' in run['suite'] ? [] : ringlet_command,
    suite: run['suite'],
    timeout: 400,
    is_parallel: false)
endforeach

doctor_test = executable('doctor_test', 'doctor_test.cpp', 'evidence_test.cpp', 'scrape.cpp',
  cpp_args: places, dependencies: with_json, override_options: quick_build)
foreach name, only : {'doctor': 'Doctor.*', 'doctor, dumps and traces': '-Doctor.*'}
  test(name, launch, args: ['--hosts', '4', '--', doctor_test, '--gtest_filter=' + only],
    depends: ringlet_command, timeout: 400, kwargs: mostly_waiting)
endforeach
test('doctor, 50 cases of each kind', launch,
  args: ['--limit', '3000', '--hosts', '4', '--', doctor_test, '--gtest_filter=Doctor.*'],
  env: 'TEST_CASES=50', suite: 'full', timeout: 3300, is_parallel: false)

test('metrics from C', launch,
  args: ['--', executable('metrics_c_test', 'c_test.c', dependencies: ringlet_dep), ringlet_command],
  suite: 'core', timeout: 400, is_parallel: false)

test('metrics from Python', with_python,
  args: [launch.full_path(), '--', 'pytest', meson.current_source_dir() / 'test_metrics.py'],
  suite: 'python', kwargs: in_turn)

executable('ringlet-micro-metrics', '../../perf/micro/metrics.cpp',
  dependencies: [
    ringlet_dep,
    meson.get_compiler('cpp').find_library('benchmark_main'),
    dependency('benchmark', include_type: 'system'),
  ])
executable('ringlet-micro-recording', '../../perf/micro/recording.cpp', dependencies: ringlet_dep)
