fashion_mnist = executable('fashion_mnist', 'dataset.cpp', 'main.cpp', 'network.cpp',
  dependencies: [ringlet_dep, dependency('zlib')])
