from collections.abc import Sequence
from typing import Any, Generic, Literal, Protocol, TypeAlias, TypeVar

from typing_extensions import Buffer

from ringlet._core.compression import ErrorFeedback

class _DLPack(Protocol):
    def __dlpack__(self) -> Any: ...

_Array: TypeAlias = Buffer | _DLPack
_Counts: TypeAlias = Sequence[int] | None
_Op: TypeAlias = Literal[
    "sum", "product", "min", "max", "avg", "scaled_sum",
    "logical_and", "logical_or", "logical_xor", "bit_and", "bit_or", "bit_xor",
]  # fmt: skip
_Done = TypeVar("_Done")
_Received = TypeVar("_Received")

class Calls(Generic[_Done, _Received]):
    """Arrays count as flat, in row-major order. `counts` are elements for each rank.

    All ranks pass the same `seed` and `codec`, a text such as "int8" or "topk:ratio=0.01".
    """

    def barrier(self, *, algorithm: str = "") -> _Done: ...
    def allreduce(
        self,
        x: _Array,
        op: _Op = "sum",
        *,
        out: _Array | None = None,
        scale: float = 1.0,
        algorithm: str = "",
        codec: str | None = None,
        feedback: ErrorFeedback | None = None,
        seed: int = 0,
    ) -> _Done:
        """Combines all ranks' arrays, in place unless there is an `out`."""

    def reduce(
        self,
        x: _Array,
        root: int = 0,
        op: _Op = "sum",
        *,
        out: _Array | None = None,
        scale: float = 1.0,
        algorithm: str = "",
    ) -> _Done:
        """As allreduce, with a result on the root alone."""

    def reduce_scatter(
        self,
        x: _Array,
        out: _Array,
        op: _Op = "sum",
        *,
        counts: _Counts = None,
        scale: float = 1.0,
        algorithm: str = "",
        codec: str | None = None,
        feedback: ErrorFeedback | None = None,
        seed: int = 0,
    ) -> _Done:
        """Rank r gets the reduction of all ranks' blocks r."""

    def broadcast(
        self,
        x: _Array,
        root: int = 0,
        *,
        algorithm: str = "",
        codec: str | None = None,
        seed: int = 0,
    ) -> _Done:
        """Copies the root's array into the others'. A codec rounds the root's too."""

    def all_gather(
        self,
        x: _Array,
        out: _Array,
        *,
        counts: _Counts = None,
        algorithm: str = "",
        codec: str | None = None,
        seed: int = 0,
    ) -> _Done:
        """Rank r's array becomes block r of every `out`."""

    def all_to_all(
        self,
        x: _Array,
        out: _Array | None = None,
        *,
        send_counts: _Counts = None,
        receive_counts: _Counts = None,
        algorithm: str = "",
        codec: str | None = None,
        seed: int = 0,
    ) -> _Done:
        """Block s of rank r becomes block r of rank s, in place unless there is an `out`."""

    def gather(
        self,
        x: _Array,
        out: _Array | None,
        root: int = 0,
        *,
        counts: _Counts = None,
        algorithm: str = "",
    ) -> _Done:
        """Rank r's array becomes block r of the root's `out`."""

    def scatter(
        self,
        x: _Array | None,
        out: _Array,
        root: int = 0,
        *,
        counts: _Counts = None,
        algorithm: str = "",
    ) -> _Done:
        """Block r of the root's array becomes rank r's `out`."""

    def permute(
        self,
        x: _Array,
        destinations: Sequence[int | None],
        *,
        out: _Array | None = None,
        algorithm: str = "",
    ) -> _Done:
        """Rank r's array goes to destinations[r]. A rank that nobody sends to gets zeros."""

    def send(self, x: _Array, to: int, tag: int = 0) -> _Done:
        """May wait for its receive."""

    def receive(self, out: _Array, source: int | None = None, tag: int | None = 0) -> _Received:
        """None matches any source or tag. The message may be shorter than `out`."""
