# These test the package as pip installs it, so the first two come before the others.
with_python = find_program('../../support/with-python')
in_turn = {'timeout': 900, 'is_parallel': false}

test('Python package builds', find_program('../../../scripts/python-install'),
  suite: 'python', priority: 2, kwargs: in_turn)
test('PyTorch backend compiles', with_python, args: ['python', '-m', 'ringlet.torch'],
  suite: 'python', kwargs: side_by_side + {'timeout': 900})

here = meson.current_source_dir()
torchrun = ['--', find_program('../../support/torchrun').full_path()]
torch_ranks = ['-m', 'pytest', here / 'torch_ranks']
torch_suite = ['--', 'pytest', here / 'torch_suite']
sample = ' or '.join('DataParallelCPU_grad_is_view', 'all_reduce_sum_async', 'scatter_complex',
  'all_gather_coalesced_simple', 'any_source_torch_profiler', 'broadcast_group', 'reduce_group_max')

docs = ['pytest', here / 'docs', '-k']

# The arguments of launch.
python_runs = {
  'Python, hosts 2+1': ['--placement', '010', '--', 'pytest', here / 'ranks'],
  'Python jobs': ['--', 'pytest', here / 'jobs'],
  'Python examples in the docs': ['--placement', '00001111', '--', docs, 'not pytorch'],
  'the guides\' commands': ['--hosts', '3', '--', 'pytest', meson.project_source_root() / 'tests/manual'],
  'PyTorch, 2 ranks': [torchrun, '2', torch_ranks],
  'PyTorch, hosts 2+1': [torchrun, '2,1', torch_ranks],
  'PyTorch under mpirun': ['--placement', '01', '--', 'ringlet', 'exec', '--', 'python', 'examples/torch_ddp.py'],
  'PyTorch\'s hook and optimizers, hosts 2+2': ['--placement', '0011', '--',
    'ringlet', 'exec', '--', 'pytest', here / 'torch_methods'],
  'PyTorch examples in the docs': ['--placement', '01', '--', 'ringlet', 'exec', '--', docs, 'pytorch'],
  'a sample of PyTorch\'s suite': [torch_suite, '-k', sample],
}
foreach name, args : python_runs
  test(name, with_python, args: [launch.full_path(), args], suite: 'python', kwargs: in_turn)
endforeach

test('PyTorch\'s suite', with_python,
  args: [launch.full_path(), '--limit', '800', torch_suite], suite: 'full', kwargs: in_turn)
test('PyTorch\'s suite, 4 ranks', with_python,
  args: [launch.full_path(), torch_suite, '-k', 'subgroups'], env: ['WORLD_SIZE=4'],
  suite: 'full', kwargs: in_turn)

test('PyTorch on XLA', find_program('../../support/with-xla'),
  args: [launch.full_path(), '--limit', '800', torchrun, '2', '-m', 'pytest', here / 'xla_ranks'],
  suite: 'full', kwargs: in_turn)

# Compiling takes most of these tests' time, so only a sample runs by default.
jax_ranks = ['--placement', '0123', '--', 'pytest', here / 'jax_ranks']
jax_jobs = ['--limit', '800', '--hosts', '4', '--', 'pytest', here / 'jax_jobs']
slices_sample = ' or '.join('page', 'told_the_leaf', 'leaves_a_slice_once', 'orbax')
slices_runs = {
  'JAX slices, a sample': ['python', [jax_ranks, '-k', slices_sample]],
  'JAX slices, one is lost': ['python', [jax_jobs, '-k', 'one_host_only']],
  'JAX slices': ['full', jax_ranks],
  'JAX slices, lost and back': ['full', jax_jobs],
}
foreach name, run : slices_runs
  test(name, with_python, args: [launch.full_path(), run[1]], suite: run[0], kwargs: in_turn)
endforeach
