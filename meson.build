project('ringlet', 'c', 'cpp',
  version: '0.2.0',
  meson_version: '>= 1.0',
  default_options: [
    'cpp_std=c++20', 'c_std=c11', 'buildtype=release', 'warning_level=2',
    # Parsing the standard headers takes most of a file's time, for clang-tidy too.
    'unity=on', 'unity_size=20',
  ])

# Contraction to FMA would make results depend on the CPU.
add_project_arguments('-ffp-contract=off', language: ['c', 'cpp'])
add_project_arguments('-DRINGLET_VERSION="@0@"'.format(meson.project_version()), language: 'cpp')

# g++ 12 sees an overflow in fmt 9's integer formatting that is not there, and in a unity build it
# takes source files for headers.
add_project_arguments(
  meson.get_compiler('cpp').get_supported_arguments(
    '-Wno-stringop-overflow', '-Wno-subobject-linkage'),
  language: 'cpp')

fmt = dependency('fmt', include_type: 'system')
threads = dependency('threads')
core_dependencies = [
  fmt,
  threads,
  dependency('dl'),
  dependency('hwloc', version: '>= 2.5', include_type: 'system'),
  dependency('libhwy', include_type: 'system'),
  dependency('libzstd', version: '>= 1.5.1', include_type: 'system'),
  dependency('nlohmann_json', include_type: 'system'),
  # A shared OpenSSL, once loaded, would displace a newer one that the program needs, as conda's JAX does.
  dependency('openssl', version: '>= 3.0', static: true, include_type: 'system'),
  dependency('pmix', include_type: 'system'),
  # UCX is opened with dlopen, so only its headers are used.
  dependency('ucx', include_type: 'system').partial_dependency(compile_args: true, includes: true),
]

# In a wheel, commands and headers lie in the package. meson-python places the libraries itself.
wheel = get_option('wheel')
program_dir = get_option('bindir')
header_dir = get_option('includedir')
if wheel
  python = import('python').find_installation(pure: false)
  package_dir = python.get_install_dir() / 'ringlet'
  program_dir = package_dir / 'bin'
  header_dir = package_dir / 'include'
endif

# For code whose speed nobody notices, and that would take long to compile.
lightly_optimised = get_option('optimization') in ['2', '3'] ? ['optimization=1'] : []

public_headers = include_directories('include')
all_headers = include_directories('.', 'include')

internal = {
  'include_directories': all_headers,
  'dependencies': core_dependencies,
  'gnu_symbol_visibility': 'inlineshidden',
  'pic': true,
}

# Each folder includes only from those before it. It adds its sources to `parts`, whose entries
# are each compiled as one unit.
parts = {}
libraries = []
cli_dependencies = []
subdir('base')
subdir('kernels')
subdir('topology')
subdir('shm')
subdir('shm/metrics')
subdir('transport')
subdir('compression')
subdir('collectives')
subdir('aggregation')
subdir('team')
subdir('sharding')
subdir('bindings/c')
subdir('bindings/released')

foreach name, sources : parts
  libraries += static_library(name, sources, kwargs: internal)
endforeach
# For the project's own tools and tests, which reach inside.
proof = static_library('proof', proof_sources, kwargs: internal)
core_dep = declare_dependency(
  link_with: [libraries, proof], include_directories: all_headers, dependencies: core_dependencies)

exports = meson.project_source_root() / 'packaging/exports.map'
libringlet = shared_library('ringlet',
  link_whole: libraries,
  # Its threads and its exit handler outlast a dlclose.
  link_args: ['-Wl,--version-script=' + exports, '-Wl,-z,nodelete'],
  link_depends: exports,
  dependencies: core_dependencies,
  # A wheel holds no symbolic links, so there the file is named for its soname.
  kwargs: wheel ? {'soversion': '0'} : {'version': meson.project_version()},
  install: true)
# What a user links.
ringlet_dep = declare_dependency(link_with: libringlet, include_directories: public_headers)

mpi = dependency('mpi', language: 'c', required: false, include_type: 'system')
mpi_args = ['-DOMPI_SKIP_MPICXX', '-DMPICH_SKIP_MPICXX']
subdir('bindings/mpi')

subdir('packaging')
subdir('bindings/jax')
subdir('cli')
subdir('perf')
subdir(wheel ? 'bindings/python' : 'examples')
if get_option('tests')
  subdir('tests')
endif
