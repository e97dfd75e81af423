"""Averages and copies pytrees between slices, a few pieces at a time."""

import collections
import itertools
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from ringlet._core import Communicator, Request
from ringlet._errors import InvalidArgument
from ringlet.aggregation import Codecs
from ringlet.compression import ErrorFeedback
from ringlet.jax import _layout
from ringlet.jax._layout import Layout, Piece, Tree, agreed_layout, confirm
from ringlet.jax._slices import Slices
from ringlet.jax._staging import HostStaging, Values, empty, pieces_from, tree_from
from ringlet.jax._votes import attempt, decide, text_from

_IN_FLIGHT = 3
_STATE_VERSION = 1


@dataclass
class _Bundle:
    """Pieces that travel in one call."""

    dtype: np.dtype[Any]
    codec: str
    pieces: list[Piece] = field(default_factory=list)
    size: int = 0
    feedback: ErrorFeedback | None = None

    def split(self, values: Values) -> list[tuple[Piece, Values]]:
        ends = itertools.accumulate(piece.size for piece in self.pieces)
        return [(p, values[end - p.size : end]) for p, end in zip(self.pieces, ends, strict=True)]


def _bundles(layout: Layout) -> list[_Bundle]:
    bundles = []
    filling: dict[tuple[np.dtype[Any], str], _Bundle] = {}
    for piece in layout.pieces:
        kind = layout.leaves[piece.leaf].dtype, layout.codecs[piece.leaf]
        if kind not in filling or filling[kind].size + piece.size > _layout.PIECE:
            filling[kind] = _Bundle(*kind)
            bundles.append(filling[kind])
        filling[kind].pieces.append(piece)
        filling[kind].size += piece.size
    return bundles


def _stream(
    comm: Communicator,
    staging: HostStaging,
    bundles: list[_Bundle],
    start: Callable[[int, Values], Request],
    arrived: Callable[[_Bundle, Values], object] = lambda *_: None,
) -> None:
    """While a bundle is on the links, the next ones are read and the last one is written."""
    flights: collections.deque[tuple[_Bundle, Values, Request]] = collections.deque()

    def land() -> None:
        bundle, values, request = flights.popleft()
        request.wait()
        arrived(bundle, values)
        for piece, part in bundle.split(values):
            staging.write(piece, part)

    try:
        for number, bundle in enumerate(bundles):
            values = empty(bundle.size, bundle.dtype)
            for piece, part in bundle.split(values):
                part[:] = staging.read(piece)
            flights.append((bundle, values, start(number, values)))
            if len(flights) == _IN_FLIGHT:
                land()
        while flights:
            land()
    except BaseException as error:
        comm.abort(str(error))  # The others would wait for calls that will not come.
        for bundle, values, request in flights:
            if not attempt(request.wait):
                arrived(bundle, values)
        raise


def _placed_as_on(root: int, tree: Tree, slices: Slices) -> Tree:
    """A new optimizer's counter is on one device, and after a jitted step on the whole mesh."""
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
    """Collective, outside jit. The tree of the slice of that rank, whose leaves have any types."""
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

    def start(_: int, values: Values) -> Request:
        return comm.start.broadcast(values.view(np.uint8), root)

    decide(slices._world, attempt(lambda: _stream(comm, staging, _bundles(layout), start)))
    return jax.tree.map(restore, tree, staging.tree())


@dataclass
class _Round:
    staging: HostStaging
    thread: threading.Thread | None = None
    error: Exception | None = None
    finite: bool = True
    fed_back: list[ErrorFeedback] = field(default_factory=list)


class Averager:
    """Averages trees such as gradients between slices. `like` gives their form and shardings.

    A round succeeds on all hosts that go on, or raises on all and changes no residual.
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
        self._bundles = _bundles(self._layout)
        self._seed, self._donate, self._rounds = seed, donate, 0
        self._round: _Round | None = None
        for bundle in self._bundles:
            if feedback and bundle.codec not in ("", "none"):
                bundle.feedback = ErrorFeedback()
        self._feeds_back = any(bundle.feedback for bundle in self._bundles)
        self._meet(slices)

    def average(self, tree: Tree) -> Tree:
        self._exchange(this := self._begin(tree))
        return self._end(this)

    def start(self, tree: Tree) -> None:
        """Returns at once, and a thread carries the round on. The tree is free to be donated."""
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
        """
        if this := self._round:
            assert this.thread
            this.thread.join()
            self._round = None
            self._take_back(this)
        confirm(slices, self._layout)
        self._meet(slices)

    def state_dict(self) -> dict[str, Any]:
        """A pytree. With error feedback, "own" has this slice's residual, sharded like the tree."""
        self._expect_idle()
        shared = {"version": np.array(_STATE_VERSION), "rounds": np.array(self._rounds)}
        residuals = (
            pair
            for bundle in self._bundles
            if bundle.feedback and bundle.feedback.size
            for pair in bundle.split(bundle.feedback.residual())
        )
        own = {"residual": tree_from(self._layout, residuals)} if self._feeds_back else {}
        return {"shared": shared, "own": own}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Collective. If any host's is refused, nothing changes on any."""
        self._expect_idle()
        residuals: dict[Piece, Values] = {}

        def read() -> None:
            shared, own = state.get("shared", {}), state.get("own", {})
            if shared.keys() != {"version", "rounds"} or shared["version"] != _STATE_VERSION:
                raise InvalidArgument(f"this is no Averager's state of version {_STATE_VERSION}")
            if ("residual" in own) != self._feeds_back:
                raise InvalidArgument("the state and the Averager differ in error feedback")
            residuals.update(pieces_from(self._layout, own["residual"]) if own else {})
            for piece, values in residuals.items():
                if not np.isfinite(values).all():
                    name = self._layout.leaves[piece.leaf].name
                    raise InvalidArgument(f'the residual of "{name}" is not finite')

        decide(self._slices._world, attempt(read))
        self._rounds = int(state["shared"]["rounds"])
        for bundle in self._bundles:
            if bundle.feedback:
                parts = [residuals.pop(piece) for piece in bundle.pieces]
                bundle.feedback.set_residual(np.concatenate(parts, dtype=np.float32))

    def _meet(self, slices: Slices) -> None:
        comm = slices._across.duplicate()
        rounds = np.array([self._rounds])

        def meet() -> None:
            comm.allreduce(rounds, "max")
            for codec in sorted(set(self._layout.codecs)):  # Refused now, not in mid-round.
                comm.allreduce(np.zeros(1, np.float32), codec=codec)

        decide(slices._world, attempt(meet))
        self._slices, self._comm, self._rounds = slices, comm, int(rounds[0])

    def _expect_idle(self) -> None:
        if self._round:
            raise InvalidArgument("a round has been started; wait for it first")

    def _begin(self, tree: Tree) -> _Round:
        self._expect_idle()
        return _Round(HostStaging(self._layout, self._layout.arrays_of(tree), self._donate))

    def _exchange(self, this: _Round) -> None:
        def start(number: int, values: Values) -> Request:
            bundle = self._bundles[number]
            draw = (self._seed << 40) + self._rounds * len(self._bundles) + number
            seed = draw % (2**64 - 1) + 1 if bundle.codec else 0
            return self._comm.start.allreduce(
                values, "avg", codec=bundle.codec, feedback=bundle.feedback, seed=seed
            )

        def arrived(bundle: _Bundle, values: Values) -> None:
            if bundle.feedback:
                this.fed_back.append(bundle.feedback)
            if self._feeds_back:
                this.finite &= bool(np.isfinite(values).all())

        this.error = attempt(
            lambda: _stream(self._comm, this.staging, self._bundles, start, arrived)
        )

    def _end(self, this: _Round) -> Tree:
        world = self._slices._world
        try:
            decide(world, this.error)
            # The caller will skip a step that is not finite, so the next is as if it had not been.
            counts = not self._feeds_back or world.agree(this.finite)
        except BaseException:
            self._take_back(this)
            raise
        if counts:
            self._rounds += 1
        else:
            self._take_back(this)
        return this.staging.tree()

    @staticmethod
    def _take_back(this: _Round) -> None:
        for feedback in this.fed_back:
            feedback.undo()
