parts += {'c_interface': files(
  'aggregation.cpp',
  'calls.cpp',
  'cluster.cpp',
  'codec.cpp',
  'communicator.cpp',
  'errors.cpp',
  'init.cpp',
  'metrics.cpp',
  'team.cpp',
)}
