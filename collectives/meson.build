parts += {'plans': files(
  'algorithms/direct.cpp',
  'algorithms/doubling.cpp',
  'algorithms/hierarchical.cpp',
  'algorithms/leaders.cpp',
  'algorithms/one_shot.cpp',
  'algorithms/pairwise.cpp',
  'algorithms/ring.cpp',
  'algorithms/tree.cpp',
  'catalog.cpp',
  'cost_model.cpp',
  'plan.cpp',
  'verifier.cpp',
)}
running_sources = files(
  'arguments.cpp',
  'executor.cpp',
  'init.cpp',
  'members.cpp',
  'memory.cpp',
  'recipes.cpp',
  'selector.cpp',
  'signature.cpp',
)
subdir('control')
parts += {'collectives': running_sources}
