parts += {'plans': files(
  'algorithms/bruck.cpp',
  'algorithms/circulant.cpp',
  'algorithms/direct.cpp',
  'algorithms/dissemination.cpp',
  'algorithms/double_tree.cpp',
  'algorithms/doubling.cpp',
  'algorithms/hierarchical.cpp',
  'algorithms/hierarchical_all_to_all.cpp',
  'algorithms/leaders.cpp',
  'algorithms/one_shot.cpp',
  'algorithms/pairwise.cpp',
  'algorithms/ring.cpp',
  'algorithms/scatter_gather.cpp',
  'algorithms/tree.cpp',
  'algorithms/weighted.cpp',
  'catalog.cpp',
  'plan.cpp',
)}
parts += {'choice': files(
  'arguments.cpp',
  'choice/cost_model.cpp',
  'choice/load.cpp',
  'choice/overrides.cpp',
  'choice/price.cpp',
  'choice/selector.cpp',
  'choice/tuner.cpp',
  'cluster.cpp',
  'coder.cpp',
  'executor.cpp',
  'framed.cpp',
  'recipes.cpp',
  'signature.cpp',
)}
# For the command and the tests.
proof_sources = files('proof/strided.cpp', 'proof/verifier.cpp')
running_sources = files('init.cpp', 'members.cpp', 'memory.cpp', 'ties.cpp')
subdir('control')
parts += {'collectives': running_sources}
