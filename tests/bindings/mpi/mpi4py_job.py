"""An ordinary mpi4py program, with buffers and with pickled objects."""

import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
rank, size = world.rank, world.size

total = np.empty(100_000)
world.Allreduce(np.arange(100_000.0) + rank, total)
assert (total == size * np.arange(100_000.0) + sum(range(size))).all()

assert world.bcast({"from": rank}, root=1) == {"from": 1}
assert world.allgather("x" * rank) == ["x" * other for other in range(size)]
assert world.alltoall([(rank, to) for to in range(size)]) == [
    (source, rank) for source in range(size)
]
assert world.scatter(world.gather([rank] * rank)) == [rank] * rank

half = world.Split(rank % 2)
largest = np.array([rank], dtype=np.int16)
half.Allreduce(MPI.IN_PLACE, largest, op=MPI.MAX)
assert largest[0] == max(range(rank % 2, size, 2))
half.Free()

largest[0] = rank
requests = [world.Iallreduce(MPI.IN_PLACE, largest, op=MPI.MAX), world.Ibarrier()]
MPI.Request.Waitall(requests)
assert largest[0] == size - 1 > 0
world.Barrier()
