"""Fits a line with SCAFFOLD, each rank on its own range of x: mpirun -n 4 python train.py"""

import numpy as np

import ringlet

with ringlet.init() as comm:
    x = np.linspace(comm.rank, comm.rank + 1, 100) / comm.size
    y = 3 * x - 1
    params = np.zeros(2)
    sync = ringlet.Scaffold(comm, params, local_steps=20)
    for _ in range(2000):
        error = params[0] * x + params[1] - y
        grads = np.array([(error * x).mean(), error.mean()])
        sync.correct(grads)
        params -= 0.2 * grads
        sync.step(0.2)
    print(f"rank {comm.rank} of {comm.size}: y = {params[0]:.3f} x {params[1]:+.3f}")
