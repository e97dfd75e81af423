nanobind = run_command(python, '-c', 'import nanobind; print(nanobind.__path__[0])', check: true)
nanobind = nanobind.stdout().strip()
nanobind_args = [
  '-isystem' + nanobind / 'include',
  '-isystem' + nanobind / 'ext/robin_map/include',
  '-DNDEBUG',
]

nanobind_runtime = static_library('nanobind', nanobind / 'src/nb_combined.cpp',
  cpp_args: [nanobind_args, '-fno-strict-aliasing', '-w'],
  dependencies: python.dependency(),
  gnu_symbol_visibility: 'hidden',
  override_options: ['optimization=2'])

python.extension_module('_core',
  'aggregation.cpp', 'array.cpp', 'calls.cpp', 'cluster.cpp', 'compression.cpp', 'for_jax/consensus.cpp',
  'metrics.cpp', 'module.cpp', 'sharding.cpp', 'team.cpp',
  '../../aggregation/consensus.cpp',  # It needs only the public interface, and is not part of it.
  cpp_args: nanobind_args,
  include_directories: all_headers,
  dependencies: [ringlet_dep, fmt, threads, python.dependency()],
  link_with: nanobind_runtime,
  override_options: ['optimization=2'],
  subdir: 'ringlet',
  install: true)

python.install_sources('_ringlet_entry.py')
install_subdir('ringlet', install_dir: python.get_install_dir(),
  exclude_directories: ['__pycache__', 'aggregation/__pycache__', 'jax/__pycache__', 'jax/_planning/__pycache__', 'torch/__pycache__'])

# The PyTorch backend ships as source, to be compiled for whichever torch it meets.
python.install_sources('exit.hpp', 'gil.hpp', 'shared_communicator.hpp', 'signals.hpp',
  subdir: 'ringlet/src/bindings/python')
install_subdir('c10d', install_dir: package_dir / 'src/bindings/python')

# So does the handler for JAX's foreign calls.
python.install_sources('for_jax/xla_handler.cpp', subdir: 'ringlet/src/bindings/python/for_jax')

# A wheel holds no symbolic links, so a linker script stands in for the one that -lringlet needs.
install_data('libringlet.ld', rename: 'libringlet.so', install_dir: get_option('libdir'))
