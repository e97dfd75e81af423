"""Meshes, layouts of tensors on them, and moves between layouts."""

from collections.abc import Sequence
from typing import Any

from ringlet._core import Communicator
from ringlet._core.sharding import (
    Mesh,
    Move,
    Parallelism,
    Reshard,
    Sharding,
    hybrid_mesh,
    normalise_hlo,
    parallelize,
    plan_reshard,
)

__all__ = [
    "Mesh",
    "Move",
    "Parallelism",
    "Reshard",
    "Sharding",
    "hybrid_mesh",
    "normalise_hlo",
    "parallelize",
    "plan_reshard",
    "reshard",
]


def reshard(
    comm: Communicator,
    x: Any,
    source: Sharding,
    target: Sharding,
    shape: Sequence[int],
    *,
    out: Any = None,
) -> Any:
    """Converts this rank's shard `x` of a tensor of `shape` from one sharding to another.

    All ranks call it. Without `out`, the result is a new torch tensor if `x` is one, and otherwise
    a NumPy array. Each call plans anew, so in a loop use a Reshard.
    """
    plan = Reshard(comm, source, target, shape, x)
    if out is None and hasattr(x, "new_empty"):
        out = x.new_empty(plan.output_shape)
    elif out is None:
        import numpy

        out = numpy.empty(plan.output_shape, numpy.asarray(x).dtype)
    plan.run(x, out)
    return out
