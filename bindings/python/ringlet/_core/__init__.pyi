from collections.abc import Sequence
from typing import Any, Protocol

from numpy import uint8
from numpy.typing import NDArray
from typing_extensions import Self

from ringlet._core.calls import Calls

class _Store(Protocol):
    def set(self, key: str, value: Any, /) -> object: ...
    def get(self, key: str, /) -> bytes: ...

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

class Persistent:
    """A call that is checked and planned once. Each run uses the arrays as they are then."""

    def run(self) -> Status | None: ...
    def start(self) -> Request: ...

class Communicator(Calls[None, Status]):
    """A numbered set of processes, which all issue its collectives in the same order."""

    @property
    def rank(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def start(self) -> Calls[Request, Request]:
        """The same calls, returning at once: `request = comm.start.allreduce(x)`."""

    @property
    def prepare(self) -> Calls[Persistent, Persistent]:
        """The same calls, to be made many times: `call = comm.prepare.allreduce(x); call.run()`."""

    def host_of(self, rank: int) -> int:
        """Ranks with the same host number share memory."""

    def split(self, colour: int | None, key: int = 0) -> Communicator | None:
        """Collective. Ranks of one colour form a communicator, ordered by key and then by rank."""

    def duplicate(self) -> Communicator: ...
    def _address(self) -> int: ...
    def subset(self, members: Sequence[int], tag: int = 0) -> Communicator:
        """Called by the members alone, with the same list; members[i] becomes rank i."""

    @property
    def parent_ranks(self) -> list[int]:
        """For each rank, its rank in the communicator that this one was made from."""

    def agree(self, yes: object) -> bool:
        """Collective, also after a failure: whether all ranks that go on passed a true value."""

    def shrink(self) -> Communicator:
        """Collective, also after a failure: the ranks that go on, in their old order."""

    def abort(self, reason: str) -> None:
        """Fails the communicator on all ranks."""

    def close(self) -> None:
        """Finishes the calls under way, and raises a failure that no call has reported."""

    def __enter__(self) -> Self: ...
    def __exit__(self, kind: object, error: object, traceback: object, /) -> None:
        """Closes, and aborts first if the block raised anything but sys.exit(0)."""

def init(
    *,
    rank: int | None = None,
    size: int | None = None,
    store: _Store | None = None,
    rendezvous: str | None = None,
    name: str = "world",
    timeout: float = 1800.0,
    peer_timeout: float = 30.0,
    sums: str = "fastest",
) -> Communicator:
    """Joins the launcher's job, or with rank and size, those who share the store or "host:port"."""

def _abort_started() -> None: ...
def _python_ends() -> None: ...
def _log_to(socket: int, /) -> None: ...
def _adopt(capsule: object, /) -> Communicator: ...
def algorithms(collective: str) -> list[str]:
    """The names that `algorithm` accepts for a collective."""

def allocate(bytes: int) -> NDArray[uint8]:
    """Memory that the host's other ranks read in place. It needs NumPy, and is not cleared."""

def trim_memory() -> int:
    """Gives back idle staging and scratch memory, and returns the bytes still held."""

def version() -> str: ...
