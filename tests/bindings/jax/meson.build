jax_tests = [find_program('../../support/with-python').full_path(),
  'pytest', '-p', 'no:cacheprovider', meson.current_source_dir()]
jax_env = {'TEST_RINGLET': ringlet_command.full_path(), 'PYTHONDONTWRITEBYTECODE': '1'}
jax_run = {'env': jax_env, 'timeout': 900, 'is_parallel': false}

# Each test starts a job, which takes seconds.
jax_sample = ' or '.join('every_type', 'cross_hosts', 'training', 'two_jobs', 'refused', 'lost')
test('JAX', find_program('env'), args: [jax_tests, '-k', jax_sample], kwargs: jax_run)
test('JAX in full, Open MPI 5', conda_env, args: jax_tests, suite: 'full', kwargs: jax_run)
