from collections.abc import Sequence
from typing import Any, Generic, Literal, Protocol, TypeAlias, TypeVar

from numpy import uint8
from numpy.typing import NDArray
from typing_extensions import Buffer, Self

class _DLPack(Protocol):
    def __dlpack__(self) -> Any: ...

class _Store(Protocol):
    def set(self, key: str, value: Any, /) -> object: ...
    def get(self, key: str, /) -> bytes: ...

_Array: TypeAlias = Buffer | _DLPack
_Counts: TypeAlias = Sequence[int] | None
_Op: TypeAlias = Literal[
    "sum", "product", "min", "max", "avg", "scaled_sum",
    "logical_and", "logical_or", "logical_xor", "bit_and", "bit_or", "bit_xor",
]  # fmt: skip
_Done = TypeVar("_Done")
_Received = TypeVar("_Received")

class Status:
    """What a receive matched."""

    @property
    def source(self) -> int: ...
    @property
    def tag(self) -> int: ...
    @property
    def bytes(self) -> int: ...

class Request:
    """A call under way. Dropping it withdraws an unmatched receive, and waits for anything else."""

    def wait(self) -> Status: ...
    def wait_for(self, seconds: float) -> bool:
        """False if the time runs out first. The call then goes on. Zero only tests."""

class Calls(Generic[_Done, _Received]):
    """Arrays count as flat, in row-major order. `counts` are elements for each rank."""

    def barrier(self, *, algorithm: str = "") -> _Done: ...
    def allreduce(
        self,
        x: _Array,
        op: _Op = "sum",
        *,
        out: _Array | None = None,
        scale: float = 1.0,
        algorithm: str = "",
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
    ) -> _Done:
        """Rank r gets the reduction of all ranks' blocks r."""

    def broadcast(self, x: _Array, root: int = 0, *, algorithm: str = "") -> _Done:
        """Copies the root's array into the others'."""

    def all_gather(
        self, x: _Array, out: _Array, *, counts: _Counts = None, algorithm: str = ""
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

class Communicator(Calls[None, Status]):
    """A numbered set of processes, which all issue its collectives in the same order."""

    @property
    def rank(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def start(self) -> Calls[Request, Request]:
        """The same calls, returning at once: `request = comm.start.allreduce(x)`."""

    def host_of(self, rank: int) -> int:
        """Ranks with the same host number share memory."""

    def split(self, colour: int | None, key: int = 0) -> Communicator | None:
        """Collective. Ranks of one colour form a communicator, ordered by key and then by rank."""

    def duplicate(self) -> Communicator: ...
    def subset(self, members: Sequence[int], tag: int = 0) -> Communicator:
        """Called by the members alone, with the same list; members[i] becomes rank i."""

    def abort(self, reason: str) -> None:
        """Fails the communicator on all ranks."""

    def close(self) -> None:
        """Finishes the calls under way, and raises a failure that no call has reported."""

    def __enter__(self) -> Self: ...
    def __exit__(self, kind: object, error: object, traceback: object, /) -> None:
        """Closes, and aborts first if the block raised."""

def init(
    *,
    rank: int | None = None,
    size: int | None = None,
    store: _Store | None = None,
    name: str = "world",
    timeout: float = 1800.0,
    peer_timeout: float = 30.0,
) -> Communicator:
    """Joins the launcher's job, or with rank, size and store, those who share the store."""

def algorithms(collective: str) -> list[str]:
    """The names that `algorithm` accepts for a collective."""

def allocate(bytes: int) -> NDArray[uint8]:
    """Memory that the host's other ranks read in place. It needs NumPy, and is not cleared."""

def version() -> str: ...
