team_test = executable('team_test', 'codecs_test.cpp', 'members_test.cpp', 'rounds_test.cpp', 'soak_test.cpp',
  cpp_args: [
    '-DSAMPLES="@0@"'.format(meson.current_source_dir() / 'samples'),
    '-DRINGLET_COMMAND="@0@"'.format(ringlet_command.full_path()),
  ],
  dependencies: [black_box, gtest_main],
  override_options: quick_build)
foreach name, run : {'members': ['Members.*', 'core'], 'rounds': ['*Rounds.*', ['core', 'threads']]}
  test('teams, ' + name, launch, args: ['--hosts', '3', '--', team_test, '--gtest_filter=' + run[0]],
    depends: ringlet_command, suite: run[1], timeout: 600, kwargs: mostly_waiting)
endforeach

team_soak = ['--limit', '1700', '--hosts', '4', '--', team_test, '--gtest_filter=TeamSoak.*']
test('long soak of a team', launch, args: team_soak, kwargs: long_soak)

test('teams in C', launch,
  args: ['--ranks', '2', '--', executable('abi_test', 'abi_test.c', dependencies: ringlet_dep)],
  suite: 'core', timeout: 400, kwargs: mostly_waiting)

team_python = ['--limit', '1500', '--hosts', '4', '--', 'pytest', meson.current_source_dir() / 'python', '-k']
test('teams in Python', with_python, args: [launch.full_path(), team_python, 'not slowly'],
  suite: 'python', kwargs: in_turn)
test('teams in Python, slices and examples', with_python, args: [launch.full_path(), team_python, 'slowly'],
  suite: 'full', timeout: 1800, is_parallel: false)
