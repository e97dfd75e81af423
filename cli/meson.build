# `exec` finds the bindings' libraries by the run path.
ringlet_command = executable('ringlet',
  'exec.cpp', 'info.cpp', 'leave_pmix.cpp', 'libraries.cpp', 'main.cpp', 'placement.cpp',
  dependencies: [core_dep, dependency('CLI11', include_type: 'system')],
  install_dir: program_dir,
  override_options: ['optimization=1'],
  build_rpath: '$ORIGIN/../bindings/mpi:$ORIGIN/../bindings/jax',
  install: true,
  install_rpath: program_rpath)
