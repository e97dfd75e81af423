# A build for each MPI's binary interface. It needs that MPI's header alone.
mpi_builds = {}
cc = meson.get_compiler('c')
mpi_headers = mpi.found() ? [mpi.partial_dependency(compile_args: true, includes: true)] : []
foreach prefix : get_option('mpis')
  cc.has_header(prefix / 'include/mpi.h', required: true)
  mpi_headers += declare_dependency(compile_args: ['-isystem', prefix / 'include'])
  if import('fs').exists(prefix / 'include/mpi_abi.h')
    mpi_headers += declare_dependency(compile_args: ['-DMPI_ABI', '-isystem', prefix / 'include'])
  endif
endforeach
foreach headers : mpi_headers
  foreach macro, interface : {'MPI_ABI_VERSION': 'abi', 'OPEN_MPI': 'openmpi', 'MPICH_VERSION': 'mpich'}
    if cc.get_define(macro, prefix: '#include <mpi.h>', dependencies: headers) != ''
      mpi_builds += {interface: headers}
      break
    endif
  endforeach
endforeach

foreach interface, headers : mpi_builds
  shared_library('ringlet_mpi_' + interface,
    'bind.cpp', 'buffer.cpp', 'codec.cpp', 'collectives.cpp', 'comm_state.cpp', 'communicators.cpp',
    'datatypes.cpp', 'job.cpp', 'memory.cpp', 'operation.cpp', 'report.cpp', 'requests.cpp',
    'transfer.cpp',
    # A short call crosses every file, so they are optimised as one.
    cpp_args: mpi_args + ['-ftls-model=initial-exec'],
    override_options: ['unity=on', 'b_lundef=false'],
    gnu_symbol_visibility: 'inlineshidden',
    include_directories: all_headers,
    dependencies: [ringlet_dep, headers, dependency('dl')],
    install: true,
    install_rpath: '$ORIGIN')
endforeach

mpi_exports = meson.current_source_dir() / 'loader/exports.map'
libringlet_mpi = shared_library('ringlet_mpi',
  'loader/exports.cpp', 'loader/loader.cpp', 'loader/narrowing.cpp',
  link_args: ['-Wl,--version-script=' + mpi_exports],
  link_depends: mpi_exports,
  include_directories: all_headers,
  dependencies: dependency('dl'),
  install: true)
