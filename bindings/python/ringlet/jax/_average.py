"""Averages and copies pytrees between slices, a few pieces at a time."""

import collections
import itertools
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from ringlet._core import Communicator
from ringlet._core.consensus import decide, text_from
from ringlet._errors import InvalidArgument, attempt
from ringlet.aggregation import Aggregator, Codecs, Statistics, _is_lossy
from ringlet.jax import _layout
from ringlet.jax._layout import Piece, Tree, agreed_layout, confirm
from ringlet.jax._slices import Slices
from ringlet.jax._staging import HostStaging, Values, pieces_from, tree_from

_IN_FLIGHT = 3
_STATE_VERSION = 1
_NOTHING = {"nothing": np.zeros(0, np.float32)}  # The core needs a tensor.


def _stream(
    comm: Communicator,
    staging: HostStaging,
    groups: Iterable[list[Piece]],
    start: Callable[[Values, dict[Piece, Values]], Callable[[], object]],
) -> None:
    """While a group is on the links, the next ones are read and the last one is written.

    `start` gets a group's bytes, and its pieces within them. It returns the wait for them.
    """
    flights: collections.deque[tuple[dict[Piece, Values], Callable[[], object]]] = (
        collections.deque()
    )

    def land() -> None:
        parts, wait = flights.popleft()
        wait()
        for piece, values in parts.items():
            staging.write(piece, values)

    try:
        for group in groups:
            memory, parts = staging.read_together(group)
            flights.append((parts, start(memory, parts)))
            if len(flights) == _IN_FLIGHT:
                land()
        while flights:
            land()
    except BaseException as error:
        comm.abort(str(error))  # The others would wait for calls that will not come.
        raise


def _placed_as_on(root: int, tree: Tree, slices: Slices) -> Tree:
    """Replicates over the mesh any uncommitted leaves that the root has on its mesh.

    A new optimizer's counter is on one device, but after a jitted step it is on the whole mesh.
    """
    leaves, structure = jax.tree.flatten(tree)
    meshes = [getattr(getattr(leaf, "sharding", None), "mesh", None) for leaf in leaves]
    marks = ["".join("m" if mesh else "-" for mesh in meshes)]
    decide(slices._world, attempt(lambda: marks.append(text_from(slices._across, root, marks[0]))))
    mesh = next(filter(None, meshes), None)
    for number, (leaf, mark) in enumerate(zip(leaves, marks[1], strict=False)):
        if mesh and mark == "m" and not getattr(leaf, "committed", True) and not leaf.is_deleted():
            everywhere = NamedSharding(mesh, PartitionSpec())
            values = np.asarray(leaf)
            leaves[number] = jax.make_array_from_callback(
                leaf.shape, everywhere, values.__getitem__
            )
    return jax.tree.unflatten(structure, leaves)


def broadcast(tree: Tree, slices: Slices, root: int = 0) -> Tree:
    """Collective, outside jit. Returns the tree of the slice whose rank is `root`.

    The leaves may have any type, including random keys.
    """
    if not 0 <= root < slices.size:
        raise InvalidArgument(f"the root must be a rank from 0 to {slices.size - 1}, not {root}")

    def is_key(leaf: Any) -> bool:
        return isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(
            leaf.dtype, jax.dtypes.prng_key
        )

    def restore(old: Any, new: jax.Array) -> jax.Array:
        return jax.random.wrap_key_data(new, impl=jax.random.key_impl(old)) if is_key(old) else new

    plain = jax.tree.map(lambda leaf: jax.random.key_data(leaf) if is_key(leaf) else leaf, tree)
    plain = _placed_as_on(root, plain, slices)
    layout = agreed_layout(slices, plain)
    staging = HostStaging(layout, layout.arrays_of(plain))
    comm = slices._across.duplicate()

    def start(memory: Values, _: object) -> Callable[[], object]:
        return comm.start.broadcast(memory, root).wait

    ends = itertools.accumulate(piece.size for piece in layout.pieces)
    runs = itertools.groupby(layout.pieces, lambda _: (next(ends) - 1) // _layout.PIECE)
    groups = ([*run] for _, run in runs)
    decide(slices._world, attempt(lambda: _stream(comm, staging, groups, start)))
    return jax.tree.map(restore, tree, staging.tree())


@dataclass
class _Round:
    staging: HostStaging
    thread: threading.Thread | None = None
    error: Exception | None = None
    finite: bool = True


class Averager:
    """Averages trees such as gradients between slices, outside jit.

    `like` gives the shapes, types and shardings. Each leaf is an f16, bf16, f32 or f64 array, with
    a NamedSharding or on one device. Its name is its path, such as "layers/0/w". Slices that differ
    in a leaf all get a Mismatch that names it. A result has the shardings of `like`.

    - `codec`: a codec's text, or a dict of them by name. What it drops is sent later, unless
      `feedback` is false. "powersgd" sees each piece of a shard as a matrix, whose columns are the
      last axis.
    - `donate`: changes each tree in place, as jit does. The tree must not be used again.

    One round is under way at a time. It succeeds on all hosts that go on, or raises on all. A round
    that fails, or whose result is not finite, changes no residual.
    """

    def __init__(
        self,
        slices: Slices,
        like: Tree,
        *,
        codec: Codecs = None,
        feedback: bool = True,
        seed: int = 0,
        donate: bool = False,
    ) -> None:
        self._layout = agreed_layout(slices, like, codec)
        self._layout.expect_reals()
        self._donate = donate
        self._round: _Round | None = None
        forms, codecs = self._layout.for_core()
        self._is_lossy = any(map(_is_lossy, codecs.values()))
        self._feeds_back = feedback and self._is_lossy

        def make(comm: Communicator) -> None:
            options: Any = {"codec": codecs, "feedback": feedback, "seed": seed % 2**64}
            self._core = Aggregator(comm, forms or _NOTHING, weighted=False, **options)

        self._meet(slices, make)

    def average(self, tree: Tree) -> Tree:
        """Collective. Returns the mean of the slices' trees."""
        self._exchange(this := self._begin(tree))
        return self._end(this)

    def start(self, tree: Tree) -> None:
        """Starts a round in the background. The caller may donate the tree at once."""
        this = self._begin(tree)
        this.staging.detach()
        this.thread = threading.Thread(target=self._exchange, args=[this], daemon=True)
        this.thread.start()
        self._round = this

    def wait(self) -> Tree:
        """The average of the trees that were given to `start`."""
        this = self._round
        if not this or not this.thread:
            raise InvalidArgument("no round has been started")
        this.thread.join()
        self._round = None
        return self._end(this)

    def join(self, slices: Slices) -> None:
        """Collective. Moves to shrunk or grown slices; a new slice calls the constructor.

        A round that has been started is dropped.

        After a failed round, compute the tree again and repeat the call.
        """
        if this := self._round:
            assert this.thread
            this.thread.join()
            self._round = None
            self._take_back(this)
        confirm(slices, self._layout)
        self._meet(slices, self._core.join)

    @property
    def statistics(self) -> Statistics:
        """This host's rounds, times and bytes so far."""
        return self._core.statistics

    def state_dict(self) -> dict[str, Any]:
        """Collective. A pytree, whose "own" has the residual, sharded like the tree."""
        self._expect_idle()
        flat = self._core.state_dict()
        shared = {"version": np.array(_STATE_VERSION), "rounds": np.array(int(_rounds_in(flat)[1]))}
        names = ((piece, f"own/residual/{piece.name}") for piece in self._layout.pieces)
        residuals = ((piece, flat.pop(name)) for piece, name in names if name in flat)
        own = {"residual": tree_from(self._layout, residuals)} if self._feeds_back else {}
        if states := _codec_states_in(flat):  # Each host has a row.
            mates, ours = self._slices._mates, np.concatenate(states)
            own["codec"] = np.empty((mates.size, ours.size), np.float32)
            mates.all_gather(ours, own["codec"])
        return {"shared": shared, "own": own}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Collective. If any host's state is refused, nothing changes on any host."""
        self._expect_idle()
        flat = self._core.state_dict()

        def read() -> None:
            shared, own = state.get("shared", {}), state.get("own", {})
            if shared.keys() != {"version", "rounds"} or shared["version"] != _STATE_VERSION:
                raise InvalidArgument(f"this is no Averager's state of version {_STATE_VERSION}")
            if ("residual" in own) != self._feeds_back:
                raise InvalidArgument("the state and the Averager differ in error feedback")
            states, mates = _codec_states_in(flat), self._slices._mates
            saved = np.asarray(own.get("codec", np.empty((mates.size, 0))))
            if saved.shape != (mates.size, sum(map(len, states))):
                raise InvalidArgument("the state is of another codec, or another number of hosts")
            rest = saved[mates.rank]
            for values in states:
                values[:], rest = rest[: len(values)], rest[len(values) :]
            _rounds_in(flat)[:] = int(shared["rounds"])
            residuals = pieces_from(self._layout, own["residual"]) if self._feeds_back else {}
            for piece, values in residuals.items():
                if not np.isfinite(values).all():
                    name = self._layout.leaves[piece.leaf].name
                    raise InvalidArgument(f'the residual of "{name}" is not finite')
                if (path := f"own/residual/{piece.name}") in flat:
                    flat[path][:] = values

        decide(self._slices._world, attempt(read))
        decide(self._slices._world, attempt(lambda: self._core.load_state_dict(flat)))

    def _meet(self, slices: Slices, move: Callable[[Communicator], None]) -> None:
        comm = slices._across.duplicate()
        decide(slices._world, attempt(lambda: move(comm)))
        self._slices, self._comm = slices, comm

    def _expect_idle(self) -> None:
        if self._round:
            raise InvalidArgument("a round has been started; wait for it first")

    def _begin(self, tree: Tree) -> _Round:
        self._expect_idle()
        return _Round(HostStaging(self._layout, self._layout.arrays_of(tree), self._donate))

    def _exchange(self, this: _Round) -> None:
        def start(_: Values, parts: dict[Piece, Values]) -> Callable[[], None]:
            def wait() -> None:
                self._core._release(piece.name for piece in parts)
                if self._is_lossy:
                    this.finite &= all(np.isfinite(values).all() for values in parts.values())

            for piece, values in parts.items():
                self._core.submit(piece.name, values)
            return wait

        def exchange() -> None:
            if pieces := {piece.name: piece for piece in self._layout.pieces}:
                groups = ([pieces[name] for name in x.tensors] for x in self._core.buckets)
                _stream(self._comm, this.staging, groups, start)
                self._core.wait()

        this.error = attempt(exchange)

    def _end(self, this: _Round) -> Tree:
        """Votes among all hosts, since the core hears only from counterparts in other slices."""
        world = self._slices._world
        try:
            decide(world, this.error)
            # The caller will skip a step that is not finite, so undo its effect on the residuals.
            if self._is_lossy and not world.agree(this.finite):
                self._take_back(this)
        except BaseException:
            self._take_back(this)
            raise
        return this.staging.tree()

    def _take_back(self, this: _Round) -> None:
        if not this.error or self._core.state != "idle":  # Else the core has had no round.
            attempt(self._core.undo)


def _rounds_in(state: Mapping[str, Values]) -> Values:
    """A view of the core's first two counters: its rounds, and those that were not undone."""
    return state["shared/counters"].view(np.uint64)[:2]


def _codec_states_in(state: Mapping[str, Values]) -> list[Values]:
    return [values for name, values in state.items() if name.startswith("own/codec/")]
