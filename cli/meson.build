httplib = dependency('cpp-httplib', required: false, include_type: 'system')
cli_dependencies += httplib

# The simulator's tests judge its reports with this.
verdicts = static_library('verdicts',
  'doctor/hangs.cpp', 'doctor/job_view.cpp', 'doctor/slow_links.cpp', 'doctor/slow_ranks.cpp',
  'doctor/verdict.cpp',
  dependencies: core_dep, override_options: lightly_optimised)
doctor = static_library('doctor',
  'doctor/asking.cpp', 'doctor/command.cpp', 'doctor/dumps.cpp', 'doctor/merge_traces.cpp',
  dependencies: [core_dep, dependency('CLI11', include_type: 'system')], override_options: lightly_optimised)

# `exec` finds the bindings' libraries by the run path.
ringlet_command = executable('ringlet',
  'cluster.cpp', 'exec.cpp', 'info.cpp', 'leave_pmix.cpp', 'libraries.cpp', 'main.cpp', 'placement.cpp',
  'cluster/calibrate.cpp', 'cluster/links.cpp', 'cluster/simulate.cpp', 'cluster/tools.cpp',
  'cluster/topo.cpp', 'cluster/trials.cpp', 'cluster/verify.cpp',
  'metrics.cpp', 'top.cpp', httplib.found() ? 'serve.cpp' : 'serve_absent.cpp',
  'plan.cpp', 'witness.cpp',
  dependencies: [core_dep, cli_dependencies, dependency('CLI11', include_type: 'system')],
  link_with: [doctor, verdicts],
  install_dir: program_dir,
  override_options: lightly_optimised,
  build_rpath: '$ORIGIN/../bindings/mpi:$ORIGIN/../bindings/jax',
  install: true,
  install_rpath: program_rpath)
