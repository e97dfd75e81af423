"""Who the slices are, and how that changes."""

import contextlib
import queue
import threading
import time
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from ringlet import _core
from ringlet._core import Communicator
from ringlet._core.consensus import decide, text_from
from ringlet._errors import Error, InvalidArgument, Mismatch, OutcomeUnknown, attempt
from ringlet.jax._peers import Peers
from ringlet.team import _free_address

Seat = tuple[int, int]  # A slice's index, and a process's in that slice.


class Slices:
    """The slices that train together. Process i of each exchanges with process i of the others.

    `index` is this slice's own number, which never changes. `members` has the indices of all
    slices, `size` their number, and `rank` this slice's place among them.
    """

    index: int
    """This slice's own number, which it keeps."""
    members: tuple[int, ...]
    """The index of each slice. One that returns goes last."""

    def __init__(self, world: Communicator, index: int) -> None:
        """Collective. `world` holds all processes of all slices, and JAX has been started."""
        seats = _gather_seats(world, index)
        self._seat(world, seats, sorted({member for member, _ in seats}))

    @property
    def size(self) -> int:
        return len(self.members)

    @property
    def rank(self) -> int:
        """This slice's place among the members."""
        return self.members.index(self.index)

    def __repr__(self) -> str:
        return f"<slice {self.index} of {self.members}>"

    def agree(self, yes: object) -> bool:
        """Collective, also after a failure: whether all processes that go on passed true."""
        return self._world.agree(yes)

    def shrink(self) -> "Slices":
        """Collective, also after a failure. Returns the slices that have all their processes.

        The other processes of a slice that has lost one get OutcomeUnknown. If they are stuck in a
        JAX program, or the loss came as a round was ending, the other slices wait until JAX ends
        them, after its heartbeat_timeout_seconds. Programs compiled for the old Slices then fail.
        """
        self._peers.close()
        world = self._world.shrink()
        seats = [self._seats[rank] for rank in world.parent_ranks]
        left = Counter(member for member, _ in seats)
        members = [member for member in self.members if left[member] == self._mates.size]
        if self.index not in members:
            raise OutcomeUnknown(f"slice {self.index} has lost a process, and is left out")
        return _seated(world, seats, members)

    def admit(self, address: str) -> "Slices":
        """Collective. Returns grown Slices if one waits in `rejoin` at "host:port", else self.

        It does not wait for a slice: the first call starts a thread that keeps trying the address.
        The new slice goes last, so a broadcast from rank 0 can give it the optimizer's state. After
        a change, call `join` on your objects in the order in which the new slice makes its own.

        If the new slice dies during this call, the others may wait for RINGLET_TIMEOUT, and then go
        on with a warning.
        """
        world, hosts = self._world, self._mates.size
        door = _Door.to(address, hosts) if world.rank == 0 else None
        waiting = np.array([door is not None and door.has_caller()])
        decide(world, attempt(lambda: world.broadcast(waiting)))
        if not waiting[0]:
            return self

        grown: list[Slices] = []

        def grow() -> None:
            if door:
                door.open(world.size)
            grown.append(_grow(hosts + world.rank, hosts + world.size, address, self.index))

        error = attempt(grow)
        if not world.agree(error is None):
            reason = error or "it failed on another host"
            warnings.warn(f"the slice at {address} was not taken in: {reason}", stacklevel=2)
            return self
        self._peers.close()
        return grown[0]

    def _seat(self, world: Communicator, seats: list[Seat], members: Sequence[int]) -> None:
        self.index, host = seats[world.rank]
        self.members = tuple(members)
        hosts = range(jax.process_count())
        ranks = {seat: rank for rank, seat in enumerate(seats)}
        self._seats = [(member, other) for member in members for other in hosts]
        self._world = world.subset([ranks[seat] for seat in self._seats])
        self._mates = world.subset([ranks[self.index, other] for other in hosts], tag=1)
        self._across = world.subset([ranks[member, host] for member in members], tag=2)
        self._peers = Peers(self._across.duplicate())


def init(count: int, **options: Any) -> Slices:
    """Divides the launcher's ranks, in order, into `count` slices, and starts JAX in each.

    It replaces `jax.distributed.initialize`, which gets the options.
    """
    world = _core.init(name="slices")
    if count < 1 or world.size % count:
        raise InvalidArgument(f"{world.size} processes do not make {count} equal slices")
    hosts = world.size // count
    index, host = divmod(world.rank, hosts)
    if hosts > 1:
        mates = world.subset(range(index * hosts, (index + 1) * hosts))
        address = text_from(mates, 0, _free_address() if host == 0 else "")
        jax.distributed.initialize(
            address, hosts, host, cluster_detection_method="deactivate", **options
        )
    return Slices(world, index)


def rejoin(address: str, index: int) -> Slices:
    """Waits until running slices `admit` this one, whose process 0 listens at "host:port".

    Start the returning slice as a job of its own first, as with `init(1)`. `index` is its number.
    """
    host, hosts = jax.process_index(), jax.process_count()
    others = np.zeros(1, np.int64)
    with _core.init(rank=host, size=hosts + 1, rendezvous=address, name="rejoining") as door:
        while not others[0]:
            door.allreduce(others)
    return _grow(host, hosts + int(others[0]), address, index)


class _Door:
    """Connects the running slices' first process to all processes of a returning slice."""

    _by_address: "dict[str, _Door]" = {}  # noqa: RUF012

    def __init__(self, address: str, hosts: int) -> None:
        self._address = address
        self._arrivals: queue.SimpleQueue[Communicator] = queue.SimpleQueue()
        self._caller: Communicator | None = None
        threading.Thread(target=self._keep_trying, args=[hosts], daemon=True).start()

    @classmethod
    def to(cls, address: str, hosts: int) -> "_Door":
        if address not in cls._by_address:
            cls._by_address[address] = cls(address, hosts)
        return cls._by_address[address]

    def has_caller(self) -> bool:
        """Whether a returning slice has connected and is still alive."""
        if not self._caller and not self._arrivals.empty():
            self._caller = self._arrivals.get()
        if self._caller and attempt(lambda: self._tell(0)):
            del self._by_address[self._address]
            return False
        return self._caller is not None

    def open(self, processes: int) -> None:
        del self._by_address[self._address]
        with contextlib.suppress(Error):  # The others are on their way to the rendezvous.
            self._tell(processes)
        self._caller = None

    def _tell(self, processes: int) -> None:
        assert self._caller
        self._caller.allreduce(np.array([processes], np.int64))

    def _keep_trying(self, hosts: int) -> None:
        def call() -> None:
            self._arrivals.put(
                _core.init(rank=hosts, size=hosts + 1, rendezvous=self._address, name="rejoining")
            )

        while error := attempt(call):
            warnings.warn(f"no slice has come from {self._address}: {error}", stacklevel=1)
            time.sleep(1)


def _gather_seats(world: Communicator, index: int) -> list[Seat]:
    table = np.empty((world.size, 3), np.int64)
    world.all_gather(np.array([index, jax.process_index(), jax.process_count()], np.int64), table)
    first, _, hosts = table[0]
    for member, _, count in table:
        if count != hosts:
            raise Mismatch(f"slice {first} has {hosts} processes, but slice {member} has {count}")
    for member in np.unique(table[:, 0]):
        found = sorted(table[table[:, 0] == member, 1].tolist())
        if found != list(range(hosts)):
            raise Mismatch(
                f"slice {member} should be one JAX job of {hosts} processes, but those that give "
                f"its index are numbered {found}"
            )
    return [(member, host) for member, host, _ in table.tolist()]


def _seated(world: Communicator, seats: list[Seat], members: Sequence[int]) -> Slices:
    slices = Slices.__new__(Slices)
    slices._seat(world, seats, members)
    return slices


def _grow(rank: int, size: int, address: str, index: int) -> Slices:
    """The slice that returns has the first ranks here, since it is the one that listens."""
    world = _core.init(rank=rank, size=size, rendezvous=address, name="slices")
    seats = _gather_seats(world, index)
    new, *old = dict.fromkeys(member for member, _ in seats)
    return _seated(world, seats, [*old, new])
