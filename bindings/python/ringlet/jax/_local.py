"""Local SGD and its variants, for parameters that stay on their devices.

The core does the maths. It treats each piece as a tensor, and borrows the piece when it needs it.
"""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import jax
import numpy as np

from ringlet import aggregation
from ringlet._core.consensus import decide, share
from ringlet._errors import InvalidArgument, attempt
from ringlet.aggregation import _OVERWRITE, _READ, Codecs, Statistics, _is_lossy
from ringlet.jax._layout import Layout, Piece, Tree, agreed_layout, confirm
from ringlet.jax._slices import Slices
from ringlet.jax._staging import HostStaging, Values, empty, pieces_from, tree_from
from ringlet.jax._team import CarriedState
from ringlet.team import Team


class _Lender:
    """Lends the core a host copy of one piece of the parameters at a time."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._pieces = {piece.name: piece for piece in layout.pieces}
        self._lent: tuple[Piece, Values] | None = None
        self._written = False
        self.lands_at_once = False
        self.staging: HostStaging | None = None
        """Kept after a failed round, with the results that this host has written so far."""

    def lend(self, name: str, access: int) -> Values:
        assert self.staging
        piece = self._pieces[name]
        if self._lent and self._lent[0] is piece and (access == _READ or self._written):
            return self._lent[1]
        self.take_back()
        if access == _READ:
            if self.lands_at_once:  # The copy that landing needs is made while the links are busy.
                self.staging.claim(piece)
            values = self.staging.read(piece)
        else:
            values = empty(piece.form, self._layout.leaves[piece.leaf].dtype)
            if access != _OVERWRITE:
                values[:] = self.staging.read(piece)
        self._lent, self._written = (piece, values), access != _READ
        return values

    def take_back(self) -> None:
        lent, self._lent = self._lent, None
        if lent and self._written and self.staging:
            self.staging.write(*lent)


class LocalSGD:
    """Averages the slices' parameters after every `local_steps` steps, outside jit.

    It takes ringlet.LocalSGD's options, and keeps its state in host memory. The leaves of the
    parameters are as for an Averager. With `donate`, the leaves that a call changes are donated to
    it, as to a jitted function.

    On a team, `state` is any other tree that a newcomer needs, such as the optimizer's. If you pass
    one to `init`, pass it to each `step` and `synchronise` too. All three then return the
    parameters and the state.
    """

    _method: ClassVar[type[aggregation.LocalSGD]] = aggregation.LocalSGD

    def __init__(
        self,
        slices: Slices | Team,
        local_steps: int,
        *,
        codec: Codecs = None,
        donate: bool = False,
        **options: Any,
    ) -> None:
        self._slices, self._codec, self._donate = slices, codec, donate
        self._options = {"local_steps": local_steps, **options}
        self._made: aggregation.LocalSGD | None = None
        self._correction: Tree = None
        self._carried: CarriedState | None = None

    def init(self, params: Tree, *, state: Tree = None) -> Tree:
        """Collective. Returns the parameters to start from.

        They are the first slice's, or for a slice that joins late, those of the running slices.
        """
        if self._made:
            raise InvalidArgument("init has been called already")
        slices = self._slices
        if isinstance(slices, Team):
            layout = Layout(params, self._codec)
            layout.require_of(slices)
            self._carried = None if state is None else CarriedState(slices, state)
        else:
            layout = agreed_layout(slices, params, self._codec)
        self._layout = layout
        layout.expect_reals()
        self._lender = _Lender(layout)
        forms, codecs = layout.for_core()
        made = []

        def make() -> None:
            across, lend = slices if isinstance(slices, Team) else slices._across, self._lender.lend
            made.append(self._method(across, forms, codec=codecs, _borrow=lend, **self._options))

        params = self._carry(params, state, make)
        self._made = made[0]
        self._lender.lands_at_once = not self._options.get("overlap")
        return params

    def correct(self, grads: Tree) -> Tree:
        """Adds SCAFFOLD's correction. Other methods return the gradients as they are."""
        return grads

    def step(
        self,
        params: Tree,
        lr: float | None = None,
        *,
        state: Tree = None,
        weight: float | None = None,
    ) -> Tree:
        """Call it after each local step. Returns the parameters, changed only if a round ended.

        `lr` and `weight` are as for ringlet.LocalSGD.step.
        """
        core = self._running()
        return self._carry(params, state, lambda: core.step(lr, weight=weight))

    def synchronise(self, params: Tree, *, state: Tree = None) -> Tree:
        """Collective. Runs a round now, after which all slices hold the same parameters."""
        return self._carry(params, state, self._running().synchronise)

    def join(self, slices: Slices, params: Tree) -> Tree:
        """Collective. Moves to shrunk or grown slices; a new slice calls `init`.

        After a call that failed, it repeats the round on that call's parameters, even if donated.
        """
        core = self._core
        if isinstance(self._slices, Team):
            raise InvalidArgument("a team takes in and leaves out members by itself")
        confirm(slices, self._layout)
        self._slices = slices
        return self._run(params, lambda: core.join(slices._across))

    def state_dict(self) -> dict[str, Any]:
        """Collective. A pytree of counters and of trees that are sharded like the parameters.

        "shared" is the same in all slices, and "own" is not. The parameters are not in it.
        """
        flat: dict[str, Values] = {}
        core = self._running()
        self._share(attempt(lambda: flat.update(core.state_dict())))
        state: dict[str, Any] = {"shared": {}, "own": {}}
        for side, kind, *piece in sorted({tuple(name.split("/", 2)) for name in flat}):
            prefix = f"{side}/{kind}"
            if not piece:
                state[side][kind] = flat[prefix]
            elif kind not in state[side]:
                names = ((p, f"{prefix}/{p.name}") for p in self._layout.pieces)
                found = ((p, flat.pop(name)) for p, name in names if name in flat)
                state[side][kind] = tree_from(self._layout, found)
        return state

    def load_state_dict(self, state: Mapping[str, Any] | None, params: Tree) -> Tree:
        """Collective. Takes a state and the parameters saved with it, and returns parameters.

        A slice that passes None gets the others' state. If any host's state is refused, all raise.
        Some may have loaded theirs by then, so load another state before you go on.
        """
        flat: dict[str, Values] = {}
        core, layout = self._running(), self._layout

        def read() -> None:
            layout.arrays_of(params)
            for side, kinds in (state or {}).items():
                for kind, tree in kinds.items():
                    if kind in ("counters", "seat"):
                        flat[f"{side}/{kind}"] = np.asarray(tree)
                        continue
                    for piece, values in pieces_from(layout, tree).items():
                        if kind != "residual" or core._keep or _is_lossy(layout.codecs[piece.leaf]):
                            flat[f"{side}/{kind}/{piece.name}"] = values

        if isinstance(self._slices, Team):
            if self._carried:
                raise InvalidArgument("with a state, use the checkpoints of ringlet.jax.join")
            read()
        else:
            decide(self._slices._world, attempt(read))

        def load() -> None:  # The core hears only from this host's counterparts in other slices.
            self._share(attempt(lambda: core.load_state_dict(flat)))

        return self._run(params, load)

    @property
    def rounds(self) -> int:
        """The rounds so far, including those before a restore or before this slice joined."""
        return self._core.rounds

    @property
    def finished(self) -> bool:
        """True after max_rounds rounds. step is then refused."""
        return self._core.finished

    @property
    def statistics(self) -> Statistics:
        """This host's rounds, times and bytes so far."""
        return self._core.statistics

    @property
    def _core(self) -> aggregation.LocalSGD:
        if not self._made:
            raise InvalidArgument("call init(params) first")
        return self._made

    def _running(self) -> aggregation.LocalSGD:
        core = self._core
        if self._lender.staging:
            raise InvalidArgument("a round has failed; call join first")
        return core

    def _share(self, error: Exception | None) -> None:
        """On a team, the core gives all hosts of a slice one outcome."""
        if not isinstance(self._slices, Team):
            share(self._slices._mates, error)
        elif error:
            self._lender.staging = None
            raise error

    def _carry(self, params: Tree, state: Tree, call: Callable[[], bool | None]) -> Tree:
        if not self._carried:
            if state is not None:
                raise InvalidArgument("a state is for a team, and must be given to init first")
            return self._run(params, call)
        self._carried.lend(state)
        return self._run(params, call), self._carried.take_back()

    def _run(self, params: Tree, call: Callable[[], bool | None]) -> Tree:
        """Runs `call` with the parameters lent to the core, and returns the new parameters.

        `call` returns False if it made no exchange. It then does so on all hosts of the slice.
        """
        lender = self._lender
        mates = None if isinstance(self._slices, Team) else self._slices._mates
        held = lender.staging
        staging = held or HostStaging(self._layout, self._layout.arrays_of(params), self._donate)
        lender.staging = staging
        exchanged = []
        try:
            error = attempt(lambda: exchanged.append(call() is not False))
            lender.take_back()
        except BaseException as interruption:
            if mates:
                mates.abort(repr(interruption))
            else:
                lender.staging = None
            raise
        if isinstance(error, InvalidArgument):
            lender.staging = held
            raise error
        if error or exchanged[0]:
            self._correction = None
            # Each host has agreed with its counterparts in other slices. All must have succeeded.
            self._share(error)
            if mates:
                mates.allreduce(staging.changed, "logical_or")
        lender.staging = None
        return staging.tree() if held or staging.changed.any() else params


class Scaffold(LocalSGD):
    """LocalSGD with control variates, for slices whose data differ.

    Use `grads = sync.correct(grads)` before each update, and `sync.step(params, lr)` after it. The
    correction takes one more tree on the devices, in f32. The options are ringlet.Scaffold's.
    """

    _method = aggregation.Scaffold
    _has_first_gradient = False

    @property
    def correction(self) -> Tree:
        """The tree that `correct` adds in this round.

        A step that is jitted as a whole can take it as an argument, and add it to the gradients.
        With option=1, also call set_control once a round.
        """
        core, layout = self._running(), self._layout
        if self._correction is None:

            def of(piece: Piece) -> Values:
                wide = layout.leaves[piece.leaf].dtype == np.float64
                zeros = np.zeros(piece.form, np.float64 if wide else np.float32)
                core.correct({piece.name: zeros})
                return zeros

            self._correction = tree_from(layout, ((piece, of(piece)) for piece in layout.pieces))
            self._has_first_gradient = False
        return self._correction

    def correct(self, grads: Tree) -> Tree:
        """Adds the control variates, on the devices."""
        correction = self.correction
        arrays = self._layout.arrays_of(grads, any_type=True)
        if self._options.get("option") == 1 and not self._has_first_gradient:
            self._show(arrays, self._core.correct)
            self._has_first_gradient = True
        return _add(jax.tree.unflatten(self._layout.structure, arrays), correction)

    def set_control(self, grads: Tree) -> None:
        """For option 1: the gradient at the shared model, in place of the round's first."""
        core = self._running()
        assert isinstance(core, aggregation.Scaffold)
        self._show(self._layout.arrays_of(grads, any_type=True), core.set_control)

    def _show(self, grads: list[jax.Array], take: Callable[[Tree], None]) -> None:
        staging = HostStaging(self._layout, grads)
        for piece in self._layout.pieces:
            take({piece.name: staging.read(piece).copy()})


class DiLoCo(LocalSGD):
    """LocalSGD with Nesterov's momentum between rounds. It has ringlet.DiLoCo's options."""

    _method = aggregation.DiLoCo


class SparseLoCo(LocalSGD):
    """Local SGD that sends the largest changes only. It has ringlet.SparseLoCo's options."""

    _method = aggregation.SparseLoCo


def _add(grads: Tree, correction: Tree) -> Tree:
    return jax.tree.map(_add_leaf, grads, correction)


@jax.jit
def _add_leaf(grad: jax.Array, correction: jax.Array) -> jax.Array:
    return (grad + correction).astype(grad.dtype)
