"""Checks each collective against NumPy, over each axis of a mesh. It knows nothing of Ringlet."""

import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec


def on_devices(x: jax.Array, axis: str, n: int) -> dict[str, jax.Array]:
    results = {
        "psum": lax.psum(x, axis),
        "all_gather": lax.all_gather(x, axis),
        "psum_scatter": lax.psum_scatter(x, axis),
        "all_to_all": lax.all_to_all(x, axis, 0, 0),
        "ring": lax.ppermute(x, axis, [(i, (i + 1) % n) for i in range(n)]),
        "line": lax.ppermute(x, axis, [(i, i + 1) for i in range(n - 1)]),
    }
    if not jnp.iscomplexobj(x):
        results |= {"pmin": lax.pmin(x, axis), "pmax": lax.pmax(x, axis)}
    return results


def expected(group: Any, me: int) -> dict[str, Any]:
    return {
        "psum": group.sum(0, group.dtype),
        "all_gather": group,
        "psum_scatter": group.sum(0, group.dtype)[me],
        "all_to_all": group[:, me],
        "ring": group[me - 1],
        "line": group[me - 1] if me > 0 else np.zeros_like(group[0]),
        "pmin": group.min(0),
        "pmax": group.max(0),
    }


def check(mesh: Mesh, axis: str, dtype: str, length: int) -> None:
    n = mesh.shape[axis]
    shape = (*mesh.devices.shape, n, length)
    # Small whole numbers add exactly in any order. Negative ones tell signed types from unsigned.
    data = np.random.default_rng(0).integers(-20, 20, shape).astype(jnp.dtype(dtype))
    if np.iscomplexobj(data):
        data *= 1 + 2j
    spec = PartitionSpec(*mesh.axis_names)
    x = jax.make_array_from_callback(shape, NamedSharding(mesh, spec), lambda index: data[index])

    def per_device(block: jax.Array) -> Any:
        return jax.tree.map(lambda y: y[None, None], on_devices(block[0, 0], axis, n))

    run: Callable[..., Any] = jax.shard_map(per_device, mesh=mesh, in_specs=spec, out_specs=spec)
    ((row, column),) = np.argwhere(mesh.devices == jax.local_devices()[0])
    wanted = expected(data[:, column], row) if axis == "row" else expected(data[row], column)
    for name, result in jax.jit(run)(x).items():
        assert result.dtype == data.dtype
        assert np.array_equal(result.addressable_data(0)[0, 0], wanted[name]), (name, axis, dtype)


def main(rows: str, *dtypes: str) -> None:
    jax.config.update("jax_enable_x64", True)
    jax.distributed.initialize()
    # Backwards, so that a position in the mesh is not a process's index.
    mesh = Mesh(np.array(jax.devices()[::-1]).reshape(int(rows), -1), ("row", "column"))
    for axis in mesh.axis_names:
        if mesh.shape[axis] > 1:
            check(mesh, axis, "float32", 300_001)
            for dtype in dtypes:
                check(mesh, axis, dtype, 3)


main(*sys.argv[1:])
