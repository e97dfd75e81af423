codecs_test = executable('codecs_test', 'codecs_test.cpp', 'registry_test.cpp',
  cpp_args: '-DRINGLET_SOURCE="@0@"'.format(meson.project_source_root()),
  dependencies: [core_dep, gtest_main],
  override_options: quick_build)
test('codecs', codecs_test, suite: 'core', timeout: 400)

executable('codec_bench', '../../perf/codec_bench.cpp', '../../base/text.cpp',
  include_directories: all_headers, dependencies: [ringlet_dep, fmt])

fuzz = find_program('../fuzz/run')
foreach name : ['codecs', 'wire']
  target = files('../fuzz' / name + '.cpp')
  test('fuzzing, ' + name, fuzz, args: target, timeout: 400)
  test('fuzzing at length, ' + name, fuzz, args: [target, '-runs=3000000'], suite: 'full', timeout: 1200)
endforeach
