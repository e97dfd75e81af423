"""Times JAX's collectives as one process of a job. Process 0 writes the times to a JSON file."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np
from jax import lax
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import Mesh, NamedSharding, PartitionSpec

Collective = Callable[[jax.Array], jax.Array]

TURN_SECONDS = 0.05
LEAST_CALLS = 5


def collectives(n: int) -> dict[str, Collective]:
    return {
        "psum": lambda x: lax.psum(x, "all"),
        "all_gather": lambda x: lax.all_gather(x, "all", tiled=True),
        "psum_scatter": lambda x: lax.psum_scatter(x, "all", tiled=True),
        "ppermute": lambda x: lax.ppermute(x, "all", [(i, (i + 1) % n) for i in range(n)]),
        "all_to_all": lambda x: lax.all_to_all(x, "all", 0, 0, tiled=True),
    }


def slowest_median(run: Collective, x: jax.Array, calls: int) -> float:
    times = []
    for _ in range(calls):
        start = time.perf_counter()
        run(x).block_until_ready()
        times.append(time.perf_counter() - start)
    return float(process_allgather(np.float32(statistics.median(times))).max())


def seconds_a_call(collective: Collective, size: int) -> float:
    """`size` is the bytes of each process's input."""
    n = jax.process_count()
    mesh, spec = Mesh(np.array(jax.devices()), "all"), PartitionSpec("all")
    mine = np.ones(max(size // 4 // n, 1) * n, np.float32)
    x = jax.make_array_from_process_local_data(NamedSharding(mesh, spec), mine)
    run = jax.jit(jax.shard_map(collective, mesh=mesh, in_specs=spec, out_specs=spec))
    estimate = slowest_median(run, x, 3)
    return slowest_median(run, x, max(LEAST_CALLS, int(TURN_SECONDS / estimate)))


def main(output: str, *sizes: str) -> None:
    jax.distributed.initialize()
    times = {
        name: [seconds_a_call(collective, int(size)) for size in sizes]
        for name, collective in collectives(jax.process_count()).items()
    }
    if jax.process_index() == 0:
        Path(output).write_text(json.dumps(times))


if __name__ == "__main__":
    main(*sys.argv[1:])
