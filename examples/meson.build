executable('allreduce', 'allreduce.cpp', dependencies: ringlet_dep)
executable('allreduce_c', 'allreduce.c', dependencies: ringlet_dep)
executable('codec_c', 'codec.c', dependencies: ringlet_dep)
subdir('fashion_mnist')
