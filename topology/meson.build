parts += {'topology': files(
  'blueprint.cpp',
  'description.cpp',
  'grid.cpp',
  'locate.cpp',
  'machine.cpp',
  'profile.cpp',
  'tiers.cpp',
  'topology.cpp',
)}
