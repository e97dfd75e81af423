parts += {
  'sharding': files(
    'axes.cpp', 'boxes.cpp', 'hybrid_mesh.cpp', 'mesh.cpp',
    'move_runner.cpp', 'moves.cpp', 'parallelize.cpp', 'pieces.cpp', 'prices.cpp', 'reshard.cpp',
    'router.cpp', 'sharding.cpp', 'strided_copy.cpp', 'text/hlo_specs.cpp',
    'text/hlo_text.cpp', 'text/shardy_text.cpp'),
}

# The planner is no part of libringlet: only the command and the tests link it, and with it CBC.
cbc = dependency('cbc', required: false, include_type: 'system')
if cbc.found()
  planner_dep = declare_dependency(
    compile_args: '-DRINGLET_HAS_PLANNER',
    dependencies: cbc,
    link_with: static_library('planner',
      'planner/evaluate.cpp', 'planner/formulation.cpp', 'planner/graph_file.cpp',
      'planner/integer_program.cpp', 'planner/memory.cpp', 'planner/operation_file.cpp',
      'planner/report.cpp', 'planner/solve.cpp', 'planner/strategies.cpp',
      include_directories: all_headers,
      dependencies: [core_dependencies, cbc],
      override_options: lightly_optimised))
  cli_dependencies += planner_dep
endif
