# Apart from the arithmetic, none of this is on a call's way.
libraries += static_library('team',
  'handles.cpp',
  'join.cpp',
  'membership/epochs.cpp',
  'membership/growth.cpp',
  'membership/lobby.cpp',
  'membership/meeting.cpp',
  'membership/quorum.cpp',
  'membership/seeker.cpp',
  'membership/system_platform.cpp',
  'rounds/actions.cpp',
  'rounds/agent.cpp',
  'rounds/copying.cpp',
  'rounds/situation.cpp',
  'training/checkpoints.cpp',
  'training/program.cpp',
  'training/registered.cpp',
  'training/team_core.cpp',
  override_options: lightly_optimised,
  kwargs: internal)

parts += {
  'team_methods': files(
    'training/gradient_replica.cpp',
    'training/local_replica.cpp',
    'training/team_aggregator.cpp',
    'training/team_local_steps.cpp',
  ),
}
