"""For training loops: gradient buckets, local SGD, SCAFFOLD, DiLoCo and SparseLoCo.

A tree is an array, or dicts, lists and tuples of trees. None is left out. An array's name is its
path, such as "layers/0/w", or "tensor" if it is the whole tree.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from ringlet._core import Communicator
from ringlet._core import aggregation as _native
from ringlet._errors import InvalidArgument
from ringlet.team import Team

__all__ = ["Aggregator", "Balancer", "DiLoCo", "LocalSGD", "Scaffold", "SparseLoCo"]

Tree = Any
Codecs = str | Mapping[str, str] | None

# In the order of the C++ enumerations.
_READ, _OVERWRITE = 0, 1  # Of a borrowed tensor.
_MODES = ("synchronous", "bulk", "asynchronous", "adaptive")
_EXCHANGES = ("allreduce", "ring", "all_gather", "all_to_all", "reduce_broadcast")
_FILLS = ("empty", "partial", "full")
_POLICIES = ("static", "dynamic", "adaptive")


def _leaves(tree: Tree, path: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    if isinstance(tree, Mapping | list | tuple):
        for key, branch in tree.items() if isinstance(tree, Mapping) else enumerate(tree):
            yield from _leaves(branch, (*path, str(key)))
    elif tree is not None:
        yield "/".join(path) or "tensor", tree


def _named(tree: Tree) -> dict[str, Any]:
    named = {}
    for name, leaf in _leaves(tree, ()):
        if name in named:
            raise InvalidArgument(f'two tensors are named "{name}"')
        named[name] = leaf
    return named


def _codecs(codec: Codecs, named: dict[str, Any]) -> dict[str, str]:
    if not isinstance(codec, Mapping):
        return dict.fromkeys(named, codec or "")
    for name in codec.keys() - named.keys():
        raise InvalidArgument(f'a codec is given for "{name}", but no tensor has that name')
    return {name: text or "" for name, text in codec.items()}


def _is_lossy(codec: str) -> bool:
    return codec not in ("", "none") and codec.partition(":")[0].strip() != "lossless"


def _choice(what: str, text: str, choices: tuple[str, ...]) -> int:
    if text not in choices:
        raise InvalidArgument(f"the {what} must be one of {', '.join(choices)}, not {text!r}")
    return choices.index(text)


class _Counts(NamedTuple):
    rounds: int
    gradients: int
    mean_seconds: float
    waited_seconds: float
    bytes_sent: int
    bytes_received: int


class Statistics(_Counts):
    """A tuple of six numbers, with a name beside them."""

    codec = ""
    """What the codec auto stands for on the present links."""


class Bucket(NamedTuple):
    id: int
    bytes: int
    fill: str
    tensors: list[str]


class Synchroniser:
    """What all methods share. All ranks or members make one, with the same tensors."""

    _core: _native.Synchroniser
    _seat = 0, 1  # This rank, and how many there are. On a team they change, and are not told.

    def _place(self, comm: Communicator | Team) -> object:
        if isinstance(comm, Communicator):
            self._seat = comm.rank, comm.size
        if not isinstance(comm, Team):
            return comm
        self._team = comm  # It holds the callbacks that the core calls.
        return comm._core

    @property
    def state(self) -> str:
        """One of idle, collecting, aggregating, broadcasting and failed."""
        return self._core.state()

    @property
    def statistics(self) -> Statistics:
        statistics = Statistics(*self._core.statistics())
        statistics.codec = self._core.chosen_codec()
        return statistics

    def join(self, comm: Communicator) -> None:
        """Collective. Moves to a shrunk or grown communicator; new ranks call the constructor."""
        self._core.join(comm)
        self._seat = comm.rank, comm.size

    def state_dict(self) -> dict[str, Any]:
        """NumPy copies of all but the parameters. Those under "own/" differ between ranks."""
        return self._core.state_dict()

    def load_state_dict(self, state: Mapping[str, Any] | None) -> None:
        """Collective, once the parameters are back. A rank with None gets the others' state."""
        self._core.load_state_dict(dict(state or {}))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Replaces this rank's own file, atomically. It holds the parameters too.

        With `overlap`, all ranks call this, or state_dict, at the same step.
        """
        self._core.save(os.fspath(path))

    def load(self, path: str | os.PathLike[str] | None) -> None:
        """Collective. A rank with None gets the others' state."""
        self._core.load(os.fspath(path or ""))


class Aggregator(Synchroniser):
    """Combines gradients in buckets. `like` gives only their names, shapes, types and order."""

    _core: _native.Aggregator

    def __init__(
        self,
        comm: Communicator | Team,
        like: Tree,
        *,
        op: str = "avg",
        mode: str = "synchronous",
        staleness: int = 1,
        exchange: str = "allreduce",
        bucket_bytes: int = 4 << 20,
        agree: bool = False,
        codec: Codecs = None,
        feedback: bool = True,
        seed: int = 0,
        name: str = "gradients",
        weighted: bool = True,
    ) -> None:
        named = _named(like)
        self._core = _native.Aggregator.make(
            self._place(comm),
            named,
            _codecs(codec, named),
            op=op,
            mode=_choice("mode", mode, _MODES),
            staleness=staleness,
            exchange=_choice("exchange", exchange, _EXCHANGES),
            bucket_bytes=bucket_bytes,
            agree=agree,
            feedback=feedback,
            seed=seed,
            name=name,
            weights=0 if weighted else 1,
        )

    def aggregate(self, grads: Tree, weight: float = 1.0) -> int:
        """A whole round, in place: set_weight, submit for each array, and wait."""
        named = _named(grads)
        self._core.check_round(named, bool(weight > 0))
        self.set_weight(weight)
        for name, grad in named.items():
            self.submit(name, grad)
        return self.wait()

    def set_weight(self, weight: float) -> None:
        """From the next round on. With 0 this rank adds nothing, not even NaN."""
        self._core.set_weight(weight)

    def submit(self, name: str, grad: Any) -> None:
        """The result will replace `grad`. Leave it alone until then."""
        self._core.submit(name, grad)

    def wait(self) -> int:
        """Ends the round. Returns how many rounds' results the arrays now hold the sum of."""
        return self._core.wait()

    def wait_for(self, name: str) -> None:
        """Before wait, in the synchronous mode: returns once this array holds its result."""
        self._core.wait_for(name)

    def drain(self) -> int:
        """As wait, for all the rounds that are still held back."""
        return self._core.drain()

    def undo(self) -> None:
        """After wait: puts the codecs' state back, for a step that will be skipped."""
        self._core.undo()

    def _release(self, names: Iterable[str]) -> None:
        """As wait_for, for copies of a device's arrays, which are then free to go."""
        for name in names:
            self._core.wait_for(name)
            self._core.release(name)

    def rebuild(self) -> None:
        """Collective. Forms the buckets anew, in the order that rank 0 last submitted in."""
        self._core.rebuild()

    @property
    def buckets(self) -> list[Bucket]:
        return [
            Bucket(i, size, _FILLS[fill], names) for i, size, fill, names in self._core.buckets()
        ]

    @property
    def rounds(self) -> int:
        """Those handed over, also before a restore or to the ranks that this one joined."""
        return self._core.rounds()

    @property
    def staleness(self) -> int:
        """How many rounds are held back at most, for now."""
        return self._core.staleness()


class LocalSGD(Synchroniser):
    """Averages `params` in place after every `local_steps` steps. All start from rank 0's."""

    _core: _native.LocalSteps
    _controls = 0
    _keep, _error_decay = 0, 0.95

    def __init__(
        self,
        comm: Communicator | Team,
        params: Tree,
        local_steps: int,
        *,
        outer_lr: float = 1.0,
        outer_momentum: float = 0.0,
        warmup_steps: int = 0,
        max_rounds: int = 0,
        participation: float = 1.0,
        fragments: int = 1,
        overlap: int = 0,
        blend: float = 0.5,
        part_bytes: int = 8 << 20,
        codec: Codecs = None,
        feedback: bool = True,
        seed: int = 0,
        name: str = "parameters",
        _borrow: Callable[[str, int], Any] | None = None,
    ) -> None:
        named = _named(params)
        self._core = _native.LocalSteps.make(
            self._place(comm),
            named,
            _codecs(codec, named),
            local_steps=local_steps,
            outer_lr=outer_lr,
            outer_momentum=outer_momentum,
            controls=self._controls,
            warmup_steps=warmup_steps,
            max_rounds=max_rounds,
            participation=participation,
            fragments=fragments,
            overlap=overlap,
            blend=blend,
            part_bytes=part_bytes,
            borrow=_borrow,
            keep=self._keep,
            error_decay=self._error_decay,
            feedback=feedback,
            seed=seed,
            name=name,
        )

    def correct(self, grads: Tree) -> None:
        """Adds the control variates, in place. Without them it leaves the gradients alone."""
        if self._controls:
            self._core.correct(_named(grads))

    def step(self, lr: float | None = None, *, weight: float | None = None) -> bool:
        """Follows each local step. True if it changed the parameters.

        On a team, a member counts in a round by the sum of its steps' weights, such as tokens.
        """
        if lr is None and self._controls:
            raise InvalidArgument("SCAFFOLD needs the size of each step: step(lr)")
        return self._core.step(float(lr or 0), None if weight is None else float(weight))

    def synchronise(self) -> None:
        """Has a round now. A rank that has taken no step since the last one sits it out."""
        self._core.synchronise()

    @property
    def takes_part(self) -> bool:
        """Whether this rank was drawn for the round. If not, it need only call step."""
        return self._core.takes_part()

    @property
    def rounds(self) -> int:
        return self._core.rounds()

    @property
    def finished(self) -> bool:
        """After max_rounds, when step is refused."""
        return self._core.finished()


class Scaffold(LocalSGD):
    """Local SGD with control variates, for ranks whose data differ."""

    def __init__(
        self,
        comm: Communicator | Team,
        params: Tree,
        local_steps: int,
        *,
        option: int = 2,
        control_variates: bool = True,
        **options: Any,
    ) -> None:
        if option not in (1, 2):
            raise InvalidArgument(f"SCAFFOLD's options are 1 and 2, not {option!r}")
        self._controls = option if control_variates else 0
        super().__init__(comm, params, local_steps, **options)

    def set_control(self, grads: Tree) -> None:
        """For option 1: this rank's gradient at the shared model, in place of the round's first."""
        self._core.set_control(_named(grads))


class DiLoCo(LocalSGD):
    """Local SGD with Nesterov's method outside. `fragments` and `overlap` make it stream."""

    def __init__(
        self,
        comm: Communicator | Team,
        params: Tree,
        local_steps: int,
        *,
        outer_lr: float = 0.7,
        outer_momentum: float = 0.9,
        **options: Any,
    ) -> None:
        super().__init__(
            comm, params, local_steps, outer_lr=outer_lr, outer_momentum=outer_momentum, **options
        )


class SparseLoCo(LocalSGD):
    """Local SGD that sends `keep` of every 4096 values in two bits each, and the rest later."""

    def __init__(
        self,
        comm: Communicator | Team,
        params: Tree,
        local_steps: int,
        *,
        keep: int = 64,
        error_decay: float = 0.95,
        **options: Any,
    ) -> None:
        if not 1 <= keep <= 1024:
            raise InvalidArgument(f"keep must be from 1 to 1024, not {keep}")
        self._keep, self._error_decay = keep, error_decay
        super().__init__(comm, params, local_steps, **options)


class Balancer:
    """Splits a global batch so that the ranks take equally long."""

    def __init__(self, comm: Communicator, batch: int, policy: str = "adaptive") -> None:
        self._core = _native.Balancer(comm, batch, _choice("policy", policy, _POLICIES))

    @property
    def share(self) -> range:
        """This rank's samples. Their number is its weight in the Aggregator."""
        first, count = self._core.share()
        return range(first, first + count)

    def update(self, seconds: float) -> None:
        """Collective. Takes the time that this rank computed on its share, without its waits."""
        self._core.update(seconds)
