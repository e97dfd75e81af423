local_steps = executable('local_steps',
  '../fashion_mnist/dataset.cpp', '../fashion_mnist/network.cpp', 'main.cpp', 'task.cpp',
  include_directories: '../fashion_mnist',
  dependencies: [ringlet_dep, dependency('zlib')])
