"""Averages an array over all ranks: mpirun -n 4 python allreduce.py"""

import numpy as np

import ringlet

with ringlet.init() as comm:
    x = np.full(1000, comm.rank, np.float32)
    comm.allreduce(x, op="avg")
    print(f"rank {comm.rank} of {comm.size}: the average is {x[0]:g}")
