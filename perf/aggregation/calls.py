"""Times invariant sums and lossless against the plain call, by turns, and a round of powersgd.

mpirun python perf/aggregation/calls.py sums
mpirun python perf/aggregation/calls.py lossless model.safetensors
"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np

import ringlet


def best_times(
    comm: ringlet.Communicator, calls: list[Callable[[], object]], repeats: int
) -> list[float]:
    times = np.empty((7, len(calls)))
    for turn, number in np.ndindex(times.shape):
        comm.barrier()
        start = time.perf_counter()
        for _ in range(repeats):
            calls[number]()
        comm.barrier()
        times[turn, number] = (time.perf_counter() - start) / repeats
    comm.allreduce(times, "max")
    return [*times.min(0)]


def sums(comm: ringlet.Communicator, _file: Path) -> Iterator[str]:
    invariant = ringlet.init(sums="invariant")
    for megabytes in 1, 4, 16:
        for kind in np.float32, ml_dtypes.bfloat16:
            values = np.zeros((megabytes << 20) // np.dtype(kind).itemsize, kind)
            calls: list[Callable[[], object]] = [
                partial(x.allreduce, values) for x in (comm, invariant)
            ]
            plain, fixed = best_times(comm, calls, 16 // megabytes)
            yield f"{megabytes:3} MB of {values.dtype}: {plain * 1e3:.2f} ms, x {fixed / plain:.2f}"


def powersgd(comm: ringlet.Communicator, _file: Path) -> Iterator[str]:
    values = np.random.default_rng(comm.rank).standard_normal((2048, 2048), np.float32)
    aggregator = ringlet.Aggregator(comm, values, codec="powersgd:links=all")
    (seconds,) = best_times(comm, [partial(aggregator.aggregate, values)], 5)
    yield f"a whole round at {values.nbytes / seconds / 1e9:.1f} GB/s"


def lossless(comm: ringlet.Communicator, file: Path) -> Iterator[str]:
    from safetensors.numpy import load_file

    arrays = (x.ravel() for name, x in load_file(file).items() if not name.endswith(".attn.bias"))
    weights = np.concatenate([x.astype(ml_dtypes.bfloat16) for x in arrays])
    values = weights.copy() if comm.rank == 0 else np.zeros_like(weights)

    def bytes_for(call: Callable[[], object]) -> int:
        def sent() -> int:
            """The bytes that this host has sent, by the kernel's count, with TCP's headers."""
            comm.barrier()
            devices = (x.split(":") for x in Path("/proc/net/dev").read_text().splitlines()[2:])
            return sum(int(counts.split()[8]) for name, counts in devices if name.strip() != "lo")

        before = sent()
        call()
        return sent() - before

    calls: list[Callable[[], object]] = [
        partial(comm.broadcast, values, codec=x) for x in ("lossless", "none")
    ]
    packed = bytes_for(calls[0])
    assert values.tobytes() == weights.tobytes()
    yield f"{weights.nbytes / 1e6:.0f} MB in {bytes_for(calls[1]) / packed:.2f} times fewer bytes"
    yield "lossless takes {:.2f} s, and none {:.2f} s".format(*best_times(comm, calls, 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["sums", "powersgd", "lossless"])
    parser.add_argument("file", type=Path, nargs="?", help="weights to broadcast in bf16")
    arguments = parser.parse_args()
    with ringlet.init() as comm:
        for line in globals()[arguments.what](comm, arguments.file):
            if comm.rank == 0:
                print(line, flush=True)


if __name__ == "__main__":
    main()
