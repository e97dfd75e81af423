"""Which part of a pytree each device sends, and in what pieces.

A device's *share* of a leaf is its shard, or one nth of it if n devices hold that shard. So each
element leaves a slice once, and all hosts send equally much. A share crosses the host in *pieces*.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding, SingleDeviceSharding

from ringlet._core import Communicator
from ringlet._core.consensus import decide, expect_same
from ringlet._errors import InvalidArgument, attempt
from ringlet.aggregation import Codecs, _codecs, _is_lossy
from ringlet.jax._slices import Slices
from ringlet.team import Team

Tree = Any
Shape = tuple[int, ...]

PIECE = 1 << 20  # The most elements in a piece.

_REALS = ("float16", "bfloat16", "float32", "float64")


class Leaf:
    def __init__(self, name: str, array: jax.Array) -> None:
        self.name, self.shape, self.dtype = name, array.shape, array.dtype
        self.sharding, self.committed = array.sharding, array.committed
        self.shard = self.sharding.shard_shape(self.shape)
        self.copy_axes: tuple[str, ...] = ()
        """The axes of the mesh along which a shard repeats."""
        self.copies = 1
        if isinstance(self.sharding, NamedSharding):
            mesh = self.sharding.mesh
            used = jax.tree.leaves(tuple(self.sharding.spec))
            self.copy_axes = tuple(axis for axis in mesh.axis_names if axis not in used)
            self.copies = math.prod(mesh.shape[axis] for axis in self.copy_axes)
            devices = list(mesh.devices.flat)
        elif isinstance(self.sharding, SingleDeviceSharding):
            devices = list(self.sharding.device_set)
        else:
            raise InvalidArgument(f'the leaf "{name}" has {self.sharding}, not a NamedSharding')
        self.share = self.shard if self.copies == 1 else (-(-math.prod(self.shard) // self.copies),)

        boxes = self.sharding.devices_indices_map(self.shape)
        counters: dict[Shape, Iterator[int]] = {}
        places = {}
        for device in devices:
            corner = tuple(part.start or 0 for part in boxes[device])
            places[corner, next(counters.setdefault(corner, itertools.count()))] = device
        local = self.sharding.addressable_devices
        self.places = {place: places[place] for place in sorted(places) if places[place] in local}
        """This host's devices, by the corner of their shard and the number of their copy."""

    def form(self) -> str:
        return (
            f"{self.dtype}{list(self.shape)} in shards of {list(self.shard)} with {self.copies} "
            f"of each, on {len(self.places)} devices a host"
        )

    def holding(self) -> str:
        return "held as " + ", ".join(f"copy {copy} at {list(at)}" for at, copy in self.places)

    def boxes(self) -> Iterator[tuple[Shape, Shape]]:
        """The corner and shape of each piece. Each shape is compiled, so we use two at most."""
        share = self.share
        if math.prod(share) <= PIECE:
            yield from [((0,) * len(share), share)] if all(share) else []
            return
        axis = next(a for a in range(len(share)) if math.prod(share[a + 1 :]) <= PIECE)
        inner = share[axis + 1 :]
        rows = PIECE // math.prod(inner)
        for *outer, row in itertools.product(
            *map(range, share[:axis]), range(0, share[axis], rows)
        ):
            shape = (*(1,) * axis, min(rows, share[axis] - row), *inner)
            yield (*outer, row, *(0,) * len(inner)), shape

    def form_of(self, shape: Shape) -> Shape:
        size, width = math.prod(shape), self.shard[-1] if len(self.shard) > 1 else 0
        return (size // width, width) if width and size % width == 0 else (size,)


class Piece(NamedTuple):
    name: str
    leaf: int
    device: Any
    copy: int
    corner: Shape
    shape: Shape
    form: Shape
    """The shape that a codec sees: a matrix if the piece has whole rows, else flat."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Layout:
    def __init__(self, tree: Tree, codec: Codecs = None) -> None:
        named, self.structure = _flatten(tree)
        self.leaves = [Leaf(name, array) for name, array in named.items()]
        codecs = _codecs(codec, named)
        self.codecs = [codecs.get(name, "") for name in named]
        self.pieces = []
        for number, leaf in enumerate(self.leaves):
            cuts = itertools.product(leaf.places.items(), leaf.boxes())
            for count, (((_, copy), device), (corner, shape)) in enumerate(cuts):
                name = f"{leaf.name}#{count:06}"
                self.pieces.append(
                    Piece(name, number, device, copy, corner, shape, leaf.form_of(shape))
                )

    def expect_reals(self) -> None:
        for leaf, codec in zip(self.leaves, self.codecs, strict=True):
            if leaf.dtype.name not in _REALS:
                raise InvalidArgument(
                    f'the leaf "{leaf.name}" is {leaf.dtype}, not one of {", ".join(_REALS)}'
                )
            if leaf.dtype == np.float64 and _is_lossy(codec):
                raise InvalidArgument(
                    f'the leaf "{leaf.name}" is float64, which takes only lossless'
                )

    def require_of(self, team: Team) -> None:
        for leaf in self.leaves:
            team.require(f'the leaf "{leaf.name}"', f"{leaf.form()}, {leaf.holding()}")

    def expect_same(self, slices: Slices) -> None:
        """Collective. Raises on all hosts if a leaf differs between any two."""
        forms = {
            leaf.name: leaf.form() + (f", by {codec}" if codec else "")
            for leaf, codec in zip(self.leaves, self.codecs, strict=True)
        }
        forms_order = {name: f"leaf number {number}" for number, name in enumerate(forms)}
        holdings = {leaf.name: leaf.holding() for leaf in self.leaves}
        names = [f"host {host} of slice {member}" for member, host in slices._seats]
        column = names[slices._mates.rank :: slices._mates.size]

        def compare(comm: Communicator, ours: Mapping[str, str], names: list[str]) -> None:
            terms = {f'the leaf "{name}"': text for name, text in ours.items()}
            decide(
                slices._world, attempt(lambda: expect_same(comm, "the trees differ", terms, names))
            )

        compare(slices._world, forms, names)
        compare(slices._world, forms_order, names)
        compare(slices._across, holdings, column)

    def for_core(self) -> tuple[dict[str, Any], dict[str, str]]:
        """Each piece as a tensor without memory, and its codec."""
        forms = {
            p.name: np.broadcast_to(np.zeros((), self.leaves[p.leaf].dtype), p.form)
            for p in self.pieces
        }
        return forms, {piece.name: self.codecs[piece.leaf] for piece in self.pieces}

    def arrays_of(self, tree: Tree, any_type: bool = False) -> list[jax.Array]:
        """The leaves of a tree with this layout. Any that jit has resharded are moved back."""
        arrays, structure = jax.tree.flatten(tree)
        if structure != self.structure:
            odd = _flatten(tree)[0].keys() ^ {leaf.name for leaf in self.leaves}
            how = f'in the leaf "{min(odd)}"' if odd else f"from {self.structure}"
            raise InvalidArgument(f"the tree differs from the first one {how}")
        return [_fit(*pair, any_type) for pair in zip(self.leaves, arrays, strict=True)]

    def zeros(self) -> list[jax.Array]:
        """Arrays for a state, which is kept in f32 or f64."""
        return [
            jnp.zeros(
                leaf.shape,
                jnp.promote_types(leaf.dtype, np.float32),
                device=leaf.sharding if leaf.committed else None,
            )
            for leaf in self.leaves
        ]


def agreed_layout(slices: Slices, tree: Tree, codec: Codecs = None) -> Layout:
    """Collective. The hosts that join with a layout of their own call `confirm` instead."""
    if isinstance(slices, Team):
        raise InvalidArgument("only local steps take a team; this needs Slices")
    made: list[Layout] = []
    decide(slices._world, attempt(lambda: made.append(Layout(tree, codec))))
    made[0].expect_same(slices)
    return made[0]


def confirm(slices: Slices, layout: Layout) -> None:
    decide(slices._world, None)
    layout.expect_same(slices)


def _flatten(tree: Tree) -> tuple[dict[str, jax.Array], Any]:
    leaves, structure = jax.tree.flatten_with_path(tree)
    named = {}
    for path, leaf in leaves:
        name = jax.tree_util.keystr(path, simple=True, separator="/") or "tensor"
        if name in named:
            raise InvalidArgument(f'two leaves are named "{name}"')
        named[name] = _as_array(name, leaf)
    return named, structure


def _as_array(name: str, leaf: Any) -> jax.Array:
    if isinstance(leaf, jax.core.Tracer):
        raise InvalidArgument(f'the leaf "{name}" is being traced; make this call outside jit')
    if not isinstance(leaf, jax.Array):
        try:
            return jnp.asarray(leaf)
        except (TypeError, ValueError) as error:
            raise InvalidArgument(f'the leaf "{name}" is no array: {error}') from None
    if leaf.is_deleted():
        raise InvalidArgument(f'the leaf "{name}" has been donated or deleted')
    return leaf


def _fit(leaf: Leaf, given: Any, any_type: bool) -> jax.Array:
    array = _as_array(leaf.name, given)
    if array.shape != leaf.shape or not (any_type or array.dtype == leaf.dtype):
        raise InvalidArgument(
            f'the leaf "{leaf.name}" is {array.dtype}{list(array.shape)}, '
            f"but was {leaf.dtype}{list(leaf.shape)} at first"
        )
    if array.sharding == leaf.sharding or array.sharding.is_equivalent_to(
        leaf.sharding, array.ndim
    ):
        return array
    if array.sharding.device_set == leaf.sharding.device_set:
        return jax.device_put(array, leaf.sharding)  # type: ignore[no-any-return]
    if not array.committed:
        return jax.make_array_from_callback(
            leaf.shape, leaf.sharding, np.asarray(array).__getitem__
        )
    raise InvalidArgument(
        f'the leaf "{leaf.name}" is on other devices than at first: {array.sharding}, '
        f"not {leaf.sharding}"
    )
