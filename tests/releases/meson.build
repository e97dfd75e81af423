# Programs that were written and built for a release run on today's library and package.
release_run = find_program('0.1.0/run')
sanitizers = get_option('b_sanitize') == 'none' ? [] : ['-fsanitize=' + get_option('b_sanitize')]
compilers = {
  'CC': ' '.join(meson.get_compiler('c').cmd_array() + sanitizers),
  'CXX': ' '.join(meson.get_compiler('cpp').cmd_array() + sanitizers),
}
release_in_turn = {'timeout': 600, 'is_parallel': false}

test('release 0.1.0, C', release_run,
  args: ['c', libringlet, ringlet_command], env: compilers, suite: 'core', kwargs: release_in_turn)
test('release 0.1.0, C++', release_run,
  args: ['c++', libringlet], env: compilers, suite: 'core', kwargs: release_in_turn)
test('release 0.1.0, Python', with_python,
  args: [release_run.full_path(), 'python'], suite: 'python', kwargs: release_in_turn)

# The same source also compiles against today's headers.
release_program = executable('release_program', '0.1.0/program.cpp',
  dependencies: [ringlet_dep, threads], override_options: quick_build)
test('release 0.1.0, C++ compiled anew', launch,
  args: ['--placement', '010', '--', release_program], suite: 'core', kwargs: release_in_turn)

test('input structs can grow', find_program('grown_test.sh'),
  args: release_program, suite: 'full', timeout: 1800, is_parallel: false)
