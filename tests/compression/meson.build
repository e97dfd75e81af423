codecs_test = executable('codecs_test', 'codecs_test.cpp', 'planes_test.cpp', 'registry_test.cpp', 'two_bits_test.cpp',
  cpp_args: '-DRINGLET_SOURCE="@0@"'.format(meson.project_source_root()),
  dependencies: [core_dep, gtest_main],
  override_options: quick_build)
test('codecs', codecs_test, suite: 'core', kwargs: side_by_side)

# Every rank of one job runs these.
compressed_test = executable('compressed_test',
  'collectives_test.cpp', 'feedback_test.cpp', 'invariant_test.cpp', 'lossless_test.cpp',
  '../support/ranks.cpp',
  dependencies: [black_box, gtest],
  override_options: quick_build)
two_slices = ['sh', '-c', 'MEGASCALE_SLICE_ID=$((OMPI_COMM_WORLD_RANK / 3)) exec "$@"', 'sh']
compressed_runs = {
  '1 rank': {'placement': '0'},
  'hosts 2+1, small tiles': {'placement': '010', 'env': tiles, 'suite': 'core'},
  'slices of 2+1 and 1+1': {'placement': '01023', 'under': two_slices},
  '16 ranks': {'placement': '0000000000000000', 'only': '*Int8Errs*:*SixK*:*OneTree*'},
}
foreach name, run : compressed_runs
  test('codecs, ' + name, launch,
    args: ['--placement', run['placement'], '--', run.get('under', []), compressed_test,
      '--gtest_filter=' + run.get('only', '*')],
    env: run.get('env', []),
    suite: run.get('suite', []),
    timeout: 600,
    is_parallel: false)
endforeach

test('codecs in Python', with_python,
  args: [launch.full_path(), '--placement', '010', '--', 'pytest', meson.current_source_dir() / 'python'],
  suite: 'python', timeout: 900, is_parallel: false)

if mpi.found()
  test('MPI drop-in, codec', find_program('../bindings/mpi/mpi_test.sh'),
    args: [meson.project_build_root(), 'codec'], timeout: 1200, is_parallel: false)
endif

executable('codec_bench', '../../perf/codec_bench.cpp', '../../base/text.cpp',
  include_directories: all_headers, dependencies: [ringlet_dep, fmt])

fuzz = find_program('../fuzz/run')
foreach name : ['codecs', 'wire']
  target = files('../fuzz' / name + '.cpp')
  test('fuzzing, ' + name, fuzz, args: target, kwargs: side_by_side)
  test('fuzzing at length, ' + name, fuzz, args: [target, '-runs=3000000'], suite: 'full', timeout: 1200)
endforeach
