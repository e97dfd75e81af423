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
)
