running_sources += files(
  '../communicator.cpp',
  '../context.cpp',
  '../engine.cpp',
  '../matcher.cpp',
  '../monitor.cpp',
  '../progress.cpp',
  '../registry.cpp',
  '../shortcut.cpp',
  '../ticker.cpp',
  'voting.cpp',
)
parts += {'recovery': files('agreement.cpp', 'liveness.cpp', 'recovery.cpp')}
