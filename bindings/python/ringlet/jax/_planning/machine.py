"""What the planner is told of a mesh's devices and links."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax.sharding import AbstractMesh, Mesh

from ringlet._errors import InvalidArgument

_CPU = {"flops": 5e10, "memory_bandwidth": 1e10}
_ACCELERATOR = {"flops": 2e14, "memory_bandwidth": 1.2e12}

# Round figures of the order of a recent TPU's, and not measured: 100 GB/s between the chips of a
# slice, and 3 GB/s for each chip between slices.
_WITHIN_A_SLICE = {"latency_ns": 1000, "message_ns": 100, "kib_ns": 1, "wire_kib_ns": 10}
_BETWEEN_SLICES = {"latency_ns": 50000, "message_ns": 1000, "kib_ns": 1, "wire_kib_ns": 340}
ACCELERATOR_PROFILE = {
    "version": 1,
    "links": {
        **dict.fromkeys(("cache", "numa", "socket", "host", "slice"), _WITHIN_A_SLICE),
        "cluster": _BETWEEN_SLICES,
    },
    "hosts": [],
    "costs": {
        **dict.fromkeys(("call_ns", "switch_ns", "memory_kib_ns", "run_ns"), 0),
        **dict.fromkeys(("burst_bytes", "credit_bytes", "cpu_spill", "wire_spill"), 0),
        **dict.fromkeys(
            ("copy_kib_ns", "sum_kib_ns", "path_share", "one_way_share", "wire_load"), 1
        ),
        "step_ns": 100,
        "cache_bytes": 2**25,
    },
}


def is_on_cpus(mesh: Mesh | AbstractMesh) -> bool:
    return isinstance(mesh, Mesh) and mesh.devices.flat[0].platform == "cpu"


def frugal_options(mesh: Mesh | AbstractMesh) -> dict[str, Any] | None:
    """Compiler options that save memory. On CPUs, XLA otherwise starts operations eagerly."""
    return (
        {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}
        if is_on_cpus(mesh)
        else None
    )


def _slice_of_each(mesh: Mesh | AbstractMesh, across_slices: Sequence[str]) -> list[int]:
    if not across_slices and isinstance(mesh, Mesh):
        return [getattr(device, "slice_index", 0) or 0 for device in mesh.devices.flat]
    if strays := set(across_slices) - set(mesh.axis_names):
        raise InvalidArgument(f"plan: the mesh {mesh.axis_names} has no axis {strays.pop()!r}")
    shape = [size if name in across_slices else 1 for name, size in mesh.shape.items()]
    numbers = np.arange(np.prod(shape)).reshape(shape)
    return [int(number) for number in np.broadcast_to(numbers, mesh.axis_sizes).flat]


def describe(mesh: Mesh | AbstractMesh, across_slices: Sequence[str]) -> dict[str, Any]:
    """The graph file's mesh, cluster and device. An accelerator counts as a host of its own."""
    slices = _slice_of_each(mesh, across_slices)
    hosts = list(range(mesh.size))
    if is_on_cpus(mesh):
        hosts = [device.process_index for device in mesh.devices.flat]
    places = list(zip(slices, hosts, strict=True))
    ranks = np.argsort(sorted(range(mesh.size), key=places.__getitem__))
    return {
        "version": 1,
        "even": True,
        "mesh": {"axes": mesh.axis_names, "shape": mesh.axis_sizes, "devices": ranks.tolist()},
        "cluster": {"ranks_per_host": min(Counter(places).values()), "slices": len(set(slices))},
        "device": dict(_CPU if is_on_cpus(mesh) else _ACCELERATOR),
    }
