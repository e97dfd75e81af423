parallel_training = executable('parallel_training', 'train.cpp',
  dependencies: ringlet_dep, override_options: lightly_optimised)
