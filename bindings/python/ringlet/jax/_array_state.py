"""JAX's arrays in registered state. ringlet/_registered.py has the interface.

A newcomer gets each array with the sharding that it has on the donor, whatever jit has made of it.
"""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec, SingleDeviceSharding

from ringlet import _numpy_state
from ringlet._errors import InvalidArgument

Box = tuple[tuple[int, int, int], ...]


def describe(array: Any) -> Any:
    if not isinstance(array, jax.Array):
        return None
    key = str(jax.random.key_impl(array)) if _is_key(array) else None
    plain = _plain(array)
    return plain.dtype.name, plain.shape, key, _placement_of(plain), list(_shards_of(plain))


def parts_of(array: jax.Array) -> Iterator[Any]:
    for shard in _shards_of(_plain(array)).values():
        yield from _numpy_state.parts_of(np.asarray(shard))


def rebuild(form: Any, parts: Iterator[memoryview], _own: object) -> jax.Array:
    kind, shape, key, placement, boxes = form
    shards = {
        box: _numpy_state.rebuild((kind, [end - at for at, end, _ in box], False), parts, None)
        for box in boxes
    }
    if placement is None:
        array = jax.numpy.asarray(shards[boxes[0]])
    else:
        sharding = _sharding_from(placement)
        array = jax.make_array_from_callback(shape, sharding, lambda at: shards[_box(at, shape)])
    return jax.random.wrap_key_data(array, impl=key) if key else array


def overwrite(_array: jax.Array, _new: jax.Array) -> bool:
    return False


def _is_key(array: jax.Array) -> bool:
    return jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)


def _plain(array: jax.Array) -> jax.Array:
    return jax.random.key_data(array) if _is_key(array) else array


def _box(index: Any, shape: tuple[int, ...]) -> Box:
    return tuple(part.indices(length) for part, length in zip(index, shape, strict=True))


def _shards_of(array: jax.Array) -> dict[Box, jax.Array]:
    """This process's distinct shards, or the whole array if it has no fixed placement."""
    if _placement_of(array) is None:
        return {tuple((0, length, 1) for length in array.shape): array}
    return {_box(shard.index, array.shape): shard.data for shard in array.addressable_shards}


def _placement_of(array: jax.Array) -> Any:
    """Devices are given by their places in the slice. None leaves the choice to jit."""
    sharding = array.sharding
    if isinstance(sharding, NamedSharding) and array.committed:
        mesh = sharding.mesh
        places = {device: place for place, device in enumerate(jax.devices())}
        devices = np.vectorize(places.get)(mesh.devices).tolist()
        kinds = [kind.name for kind in mesh.axis_types]
        return devices, mesh.axis_names, kinds, tuple(sharding.spec), sharding.memory_kind
    if isinstance(sharding, SingleDeviceSharding) and array.committed:
        return jax.devices().index(*sharding.device_set)
    if not array.is_fully_addressable:
        raise InvalidArgument(f"an array has {sharding}, not a NamedSharding")
    return None


def _sharding_from(placement: Any) -> jax.sharding.Sharding:
    if isinstance(placement, int):
        return SingleDeviceSharding(jax.devices()[placement])
    places, names, kinds, spec, memory = placement
    devices = np.array(jax.devices())[np.array(places)]
    mesh = Mesh(devices, names, tuple(AxisType[kind] for kind in kinds))
    return NamedSharding(mesh, PartitionSpec(*spec), memory_kind=memory)
