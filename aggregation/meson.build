parts += {
  'aggregation': files(
    'aggregator_results.cpp',
    'aggregator_rounds.cpp',
    'aggregator_state.cpp',
    'balancer.cpp',
    'bundle.cpp',
    'consensus.cpp',
    'core.cpp',
    'handles.cpp',
    'local_steps.cpp',
    'local_turns.cpp',
    'meter.cpp',
    'outer.cpp',
    'state_file.cpp',
    'tensor.cpp',
  ),
}
