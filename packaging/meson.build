install_subdir('../include/ringlet', install_dir: header_dir)

# Lets an installed program find libringlet, wherever the prefix has moved.
program_rpath = '$ORIGIN'
foreach level : get_option('bindir').split('/')
  program_rpath = program_rpath / '..'
endforeach
program_rpath = program_rpath / get_option('libdir')

if wheel
  subdir_done()
endif

# Flags instead of the target, so that none of its private dependencies reaches a user.
import('pkgconfig').generate(
  name: 'ringlet',
  description: 'Collective communication for multi-host training',
  libraries: ['-L${libdir}', '-lringlet'])

if find_program('cmake', required: false).found()
  cmake = import('cmake')
  cmake.write_basic_package_version_file(
    name: 'ringlet', version: meson.project_version(), compatibility: 'SameMajorVersion')
  cmake.configure_package_config_file(
    name: 'ringlet',
    input: 'ringletConfig.cmake.in',
    configuration: {
      'INCLUDEDIR': '${PACKAGE_PREFIX_DIR}' / get_option('includedir'),
      'LIBDIR': '${PACKAGE_PREFIX_DIR}' / get_option('libdir'),
      'VERSION': meson.project_version(),
    })
else
  warning('cmake is missing, so the CMake package will not be installed')
endif
