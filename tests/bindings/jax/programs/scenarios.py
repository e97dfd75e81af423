"""Jobs at the edges of what XLA can do. The argument names one."""

import os
import sys
import time
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec


def psum(mine: Any, devices: Sequence[Any] = ()) -> jax.Array:
    mesh = Mesh(np.array(devices or jax.devices()), "all")
    spec = PartitionSpec("all")
    x = jax.make_array_from_process_local_data(NamedSharding(mesh, spec), mine)
    add = jax.shard_map(lambda x: jax.lax.psum(x, "all"), mesh=mesh, in_specs=spec, out_specs=spec)
    total: jax.Array = jax.jit(add)(x).addressable_data(0)
    return total


def report(mine: Any, devices: Sequence[Any] = ()) -> None:
    """Prints with one write, so that the processes' lines do not mix."""
    try:
        line = f"sum {psum(mine, devices)[0]:g}\n"
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        line = f"raised {error}\n"
    os.write(sys.stdout.fileno(), line.encode())


def plain() -> None:
    jax.distributed.initialize()
    report(np.ones(jax.local_device_count()))


def two_jobs() -> None:
    rank = int(os.environ["RANK"])
    second = f"{os.environ['MASTER_ADDR']}:{os.environ['MASTER_PORT']}"
    jax.distributed.initialize(second if rank % 2 else None, 2, 1 - rank // 2)
    report(np.array([10.0**rank]))


def part_of_the_job() -> None:
    jax.distributed.initialize()
    some = jax.devices()[:2]
    report(np.ones(1), some if jax.process_index() < 2 else ())


def absent() -> None:
    jax.distributed.initialize()
    jax.devices()
    if jax.process_index() == 0:
        report(np.ones(1))


def late() -> None:
    jax.distributed.initialize()
    jax.devices()
    time.sleep(11 * jax.process_index())
    report(np.ones(1))


def halves() -> None:
    jax.distributed.initialize()
    report(np.ones(1, np.float16))


def unequal_lengths() -> None:
    jax.distributed.initialize()
    report(np.ones(1 + jax.process_index()))


def sudden_exit() -> None:
    jax.distributed.initialize()
    report(np.ones(1))
    if jax.process_index() == 0:
        report(np.ones(1))
    os._exit(0)  # JAX's own shutdown would wait for the one that is gone.


def unread_result() -> None:
    jax.distributed.initialize()
    mine = np.ones(1 << 20, np.float32)
    jax.devices()
    if jax.process_index() == 0:
        psum(mine)
    else:
        time.sleep(1)
        report(mine)


globals()[sys.argv[1]]()
