"""Combines gradients at every step, and balances the ranks' shares of a batch."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from ringlet._core import Communicator
from ringlet._core import aggregation as _native
from ringlet.aggregation._arguments import Codecs, Tree, _choice, _codecs, _named
from ringlet.aggregation._synchroniser import Synchroniser
from ringlet.team import Team

# In the order of the C++ enumerations.
_MODES = ("synchronous", "bulk", "asynchronous", "adaptive")
_EXCHANGES = ("allreduce", "ring", "all_gather", "all_to_all", "reduce_broadcast")
_FILLS = ("empty", "partial", "full")
_POLICIES = ("static", "dynamic", "adaptive")


class Bucket(NamedTuple):
    """Gradients that travel in one call. `fill` is "empty", "partial" or "full"."""

    id: int
    bytes: int
    fill: str
    tensors: list[str]


class Aggregator(Synchroniser):
    """Combines the ranks' gradients at every step, in buckets.

    `like` gives only the gradients' names, shapes, types and order; list the earliest first. It is
    an array, or nested dicts, lists and tuples of arrays. An array's name is its path, such as
    "layers/0/w". Give a tied weight only once.

    - `op`: "avg" for the weighted mean, or "sum" for the weighted sum.
    - `mode`: in "synchronous" and "bulk", wait delivers this round's result. In "bulk", no array
      changes before then. In "asynchronous", wait delivers the round of `staleness` steps ago.
      "adaptive" varies that delay from 0 to `staleness`, by how long the ranks wait.
    - `exchange`: "allreduce" picks the cheapest algorithm. "ring", "all_gather" (which takes no
      codec), "all_to_all" and "reduce_broadcast" force one.
    - `bucket_bytes`: the size of a bucket, which holds tensors of one type and codec.
    - `agree`: if true, wait fails on all survivors or on none. A failure leaves the gradients and
      residuals unchanged, to be submitted again after join.
    - `codec`: a codec's text, or a dict of them by name. What it drops is sent later, unless
      `feedback` is false. `seed` drives its random choices.
    - `name`: the label in messages and metrics.
    - `weighted`: if false, all ranks count equally, and 16-bit tensors are sent as they are instead
      of in f32. False needs the synchronous or bulk mode, on a communicator.

    On a team, register the model and the optimizer first; wait may replace their values. A round
    then begins only at wait, and wait_for and the two delayed modes are refused.
    """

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
        """Runs a whole round in place: set_weight, submit for each array, and wait."""
        named = _named(grads)
        self._core.check_round(named, bool(weight > 0))
        self.set_weight(weight)
        for name, grad in named.items():
            self.submit(name, grad)
        return self.wait()

    def set_weight(self, weight: float) -> None:
        """Sets this rank's weight from the next round on. With 0 it adds nothing, not even NaN."""
        self._core.set_weight(weight)

    def submit(self, name: str, grad: Any) -> None:
        """Hands over one gradient. The result will replace `grad`; leave it alone until then."""
        self._core.submit(name, grad)

    def wait(self) -> int:
        """Ends the round, and returns the number of rounds whose gradients it delivered.

        That is usually 1. It is 0, with zeros in the arrays, during the first `staleness` steps of
        a delayed mode, and 2 when the delay has just shrunk. Even a rank of weight 0 must have
        submitted each array once, so that the results have somewhere to go.
        """
        return self._core.wait()

    def wait_for(self, name: str) -> None:
        """Returns once this array holds its result. For the synchronous mode, before wait."""
        self._core.wait_for(name)

    def drain(self) -> int:
        """Like wait, but delivers the sum of all rounds that a delayed mode still holds back."""
        return self._core.drain()

    def undo(self) -> None:
        """After wait, restores the codecs' residuals, for a step that the program will skip."""
        self._core.undo()

    def _release(self, names: Iterable[str]) -> None:
        """Like wait_for, but also drops the arrays, which are host copies of a device's."""
        for name in names:
            self._core.wait_for(name)
            self._core.release(name)

    def rebuild(self) -> None:
        """Collective. Forms the buckets anew, in the order that rank 0 last submitted in."""
        self._core.rebuild()

    @property
    def buckets(self) -> list[Bucket]:
        """The buckets, in the order that they start in."""
        return [
            Bucket(i, size, _FILLS[fill], names) for i, size, fill, names in self._core.buckets()
        ]

    @property
    def rounds(self) -> int:
        """The rounds delivered, including those before a restore or before this rank joined."""
        return self._core.rounds()

    @property
    def staleness(self) -> int:
        """The most rounds that are held back at present."""
        return self._core.staleness()


class Balancer:
    """Splits a global batch so that the ranks take equally long.

    The policy "static" gives equal shares, "dynamic" follows the last speeds, and "adaptive" their
    moving averages. Compute the mean gradient of `share`, give `len(share)` to the Aggregator as
    the weight, and pass the computing time to update. The result is the whole batch's gradient.
    """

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
