"""Moves a tree's pieces between the devices and the host."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import NamedSharding, PartitionSpec, SingleDeviceSharding
from numpy.typing import DTypeLike, NDArray

from ringlet._errors import InvalidArgument
from ringlet.jax._layout import Layout, Leaf, Piece, Shape, Tree

Values = NDArray[Any]

_ALIGNMENT = 64  # With less, XLA on the CPU copies an argument.


class HostStaging:
    """A tree that is being read and replaced.

    Reads and writes involve one device, so hosts and threads may make them in any order. `tree`
    runs programs on the whole slice, so all its hosts call that together.
    """

    def __init__(self, layout: Layout, arrays: list[jax.Array], donate: bool = False) -> None:
        self._layout, self._arrays, self._donate = layout, arrays, donate
        self._own: dict[tuple[int, Any], jax.Array] = {}  # Shares that may be written in place.
        self._shards: dict[int, dict[Any, jax.Array]] = {}
        self._last: dict[tuple[int, Any], jax.Array] = {}
        self.changed = np.zeros(len(arrays), bool)
        """For each leaf, whether it has been written."""
        seen: dict[int, Leaf] = {}
        for leaf, array in zip(layout.leaves, arrays, strict=True) if donate else ():
            if (twin := seen.setdefault(id(array), leaf)) is not leaf:
                raise InvalidArgument(
                    f'the leaves "{twin.name}" and "{leaf.name}" are one array, '
                    "which cannot be donated twice"
                )

    def read(self, piece: Piece) -> Values:
        """Returns a read-only host array, shaped as `piece.form`."""
        with jax.set_mesh(None):
            share = self._share(piece.leaf, piece.device, piece.copy)
            taken = _take(share, np.array(piece.corner, np.int32), piece.shape)
            return np.asarray(taken).reshape(piece.form)

    def read_together(self, pieces: list[Piece]) -> tuple[Values, dict[Piece, Values]]:
        """One array of bytes, and copies of the pieces within it."""
        given = [self.read(piece) for piece in pieces]
        rest = memory = empty((sum(x.nbytes + -x.nbytes % _ALIGNMENT for x in given),), np.uint8)
        parts = {}
        for piece, values in zip(pieces, given, strict=True):
            end = values.nbytes + -values.nbytes % _ALIGNMENT
            parts[piece] = rest[: values.nbytes].view(values.dtype).reshape(values.shape)
            parts[piece][:], rest[values.nbytes : end], rest = values, 0, rest[end:]
        return memory, parts

    def write(self, piece: Piece, values: Values) -> None:
        """Copies values to the piece's device. The caller may reuse them when this returns."""
        self.claim(piece)
        key = piece.leaf, piece.device
        with jax.set_mesh(None):
            share = _put(
                self._own[key], np.array(piece.corner, np.int32), values.reshape(piece.shape)
            )
        self._own[key] = share.block_until_ready()
        self.changed[piece.leaf] = True

    def claim(self, piece: Piece) -> None:
        """Makes the piece's share writable, by copying it on the device if need be."""
        if (key := (piece.leaf, piece.device)) not in self._own:
            with jax.set_mesh(None):
                share = self._share(*key, piece.copy)
                self._own[key] = share if self._is_spare(piece.leaf) else jnp.copy(share)

    def detach(self) -> None:
        """Takes its own copies of the tree's shares, so that the caller may donate the tree."""
        for piece in self._layout.pieces:
            self.claim(piece)
        with jax.set_mesh(None):
            self._arrays = [array if array.size else jnp.copy(array) for array in self._arrays]

    def tree(self) -> Tree:
        with jax.set_mesh(None):
            arrays = [
                self._assemble(number) if changed else self._arrays[number]
                for number, changed in enumerate(self.changed)
            ]
        return jax.tree.unflatten(self._layout.structure, arrays)

    def _is_spare(self, number: int) -> bool:
        return self._donate or self._layout.leaves[number].copies > 1

    def _share(self, number: int, device: Any, copy: int) -> jax.Array:
        key = number, device
        if key in self._own:
            return self._own[key]
        if key not in self._last:
            self._last.clear()
            if number not in self._shards:  # Once one is donated, the array hides the others.
                self._shards[number] = _shards_of(self._arrays[number])
            shard, copies = self._shards[number][device], self._layout.leaves[number].copies
            self._last[key] = shard if copies == 1 else _nth(shard, copy, copies)
        return self._last[key]

    def _assemble(self, number: int) -> jax.Array:
        leaf = self._layout.leaves[number]
        shares = [self._share(number, device, copy) for (_, copy), device in leaf.places.items()]
        for device in leaf.places.values():
            self._own.pop((number, device), None)
        if not isinstance(leaf.sharding, NamedSharding):
            return shares[0]
        if leaf.copies == 1:
            return jax.make_array_from_single_device_arrays(leaf.shape, leaf.sharding, shares)
        if self._donate:
            self._arrays[number].delete()
        mesh = leaf.sharding.mesh
        apart = NamedSharding(mesh, PartitionSpec(mesh.axis_names))
        whole = jax.make_array_from_single_device_arrays(
            (mesh.size * leaf.share[0],), apart, shares
        )
        return _spreader(leaf.sharding, leaf.copy_axes, leaf.shard)(whole)


def empty(shape: Shape, dtype: DTypeLike) -> Values:
    length = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(length + _ALIGNMENT, np.uint8)
    first = -memory.ctypes.data % _ALIGNMENT
    return memory[first : first + length].view(dtype).reshape(shape)


def tree_from(layout: Layout, pieces: Iterable[tuple[Piece, Values]]) -> Tree:
    """A state in the shape of the tree, with zeros where no piece is given."""
    staging = HostStaging(layout, layout.zeros(), donate=True)
    for piece, values in pieces:
        staging.write(piece, values)
    return staging.tree()


def pieces_from(layout: Layout, tree: Tree) -> Mapping[Piece, Values]:
    staging = HostStaging(layout, layout.arrays_of(tree, any_type=True))
    return {piece: staging.read(piece) for piece in layout.pieces}


def _shards_of(array: jax.Array) -> dict[Any, jax.Array]:
    if not isinstance(array.sharding, SingleDeviceSharding):
        return {shard.device: shard.data for shard in array.addressable_shards}
    return dict.fromkeys(array.devices(), array)  # It may be uncommitted, and stays so.


@functools.partial(jax.jit, static_argnums=2)
def _take(share: jax.Array, corner: jax.Array, shape: Shape) -> jax.Array:
    return lax.dynamic_slice(share, list(corner), shape, allow_negative_indices=False).ravel()


@functools.partial(jax.jit, donate_argnums=0)
def _put(share: jax.Array, corner: jax.Array, values: jax.Array) -> jax.Array:
    return lax.dynamic_update_slice(share, values, list(corner), allow_negative_indices=False)


@functools.partial(jax.jit, static_argnums=2)
def _nth(shard: jax.Array, copy: jax.Array, copies: int) -> jax.Array:
    return jnp.pad(shard.ravel(), (0, -shard.size % copies)).reshape(copies, -1)[copy]


@functools.cache
def _spreader(
    sharding: NamedSharding, axes: tuple[str, ...], shard: Shape
) -> Callable[[jax.Array], jax.Array]:
    """Makes each copy of a shard whole again, over the slice's own interconnect."""

    def spread(share: jax.Array) -> jax.Array:
        return lax.all_gather(share, axes, tiled=True)[: math.prod(shard)].reshape(shard)  # type: ignore[no-any-return]

    mesh = sharding.mesh
    apart = PartitionSpec(mesh.axis_names)
    mapped = jax.shard_map(
        spread, mesh=mesh, in_specs=apart, out_specs=sharding.spec, check_vma=False
    )
    return jax.jit(mapped, out_shardings=sharding)
