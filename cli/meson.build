httplib = dependency('cpp-httplib', required: false, include_type: 'system')
cli_dependencies += httplib

# `exec` finds the bindings' libraries by the run path.
ringlet_command = executable('ringlet',
  'cluster.cpp', 'exec.cpp', 'info.cpp', 'leave_pmix.cpp', 'libraries.cpp', 'main.cpp', 'placement.cpp',
  'cluster/calibrate.cpp', 'cluster/links.cpp', 'cluster/simulate.cpp', 'cluster/tools.cpp',
  'cluster/topo.cpp', 'cluster/trials.cpp', 'cluster/verify.cpp',
  'diagnosis.cpp', 'metrics.cpp', 'top.cpp', httplib.found() ? 'serve.cpp' : 'serve_absent.cpp',
  'plan.cpp', 'witness.cpp',
  dependencies: [core_dep, cli_dependencies, dependency('CLI11', include_type: 'system')],
  install_dir: program_dir,
  override_options: lightly_optimised,
  build_rpath: '$ORIGIN/../bindings/mpi:$ORIGIN/../bindings/jax',
  install: true,
  install_rpath: program_rpath)
