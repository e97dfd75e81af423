"""Training that outlives its machines.

>>> team = ringlet.join()  # RINGLET_RENDEZVOUS=host0:29500,host1:29500,host2:29500
>>> sync = ringlet.DiLoCo(team, params, local_steps=20)
"""

import os
import socket
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ringlet import _core
from ringlet._core import Communicator
from ringlet._core import team as _native
from ringlet._errors import InvalidArgument
from ringlet._registered import Registered

__all__ = ["Team", "TeamChange", "join"]


class TeamChange(NamedTuple):
    """The names of the members that now take part in rounds, and of those that came or went."""

    members: list[str]
    joined: list[str]
    left: list[str]
    """Members that left, were lost, or are late."""


class Team:
    """This process's place in a job whose members come and go. ringlet.join returns one.

    Pass it in place of a communicator to one Aggregator or local-step method.
    """

    def __init__(self, core: _native.Team, on_change: object) -> None:
        self._core = core
        self._callbacks = [on_change]
        self._registered: dict[str, Any] = {}

    @property
    def name(self) -> str:
        """This member's name, which stays the same after a restart."""
        return self._core.name()

    @property
    def members(self) -> list[str]:
        """The names of this member and those of the latest round, in alphabetical order."""
        return self._core.members()

    @property
    def rank(self) -> int:
        """This member's place in `members`. It changes as members come and go."""
        return self._core.rank()

    @property
    def size(self) -> int:
        """The length of `members`."""
        return len(self.members)

    def __repr__(self) -> str:
        return f"<{self.name} in a team of {self.size}>"

    def register(self, name: str, state: Any, load: Callable[[Any], object] | None = None) -> None:
        """Adds state for newcomers and checkpoints, such as an optimizer or a scheduler.

        `state` is an object with state_dict and load_state_dict, or an array, dict or list, which
        is changed in place. Or pass two functions: `state` returns the state, and `load` takes it.
        The state may hold arrays, tensors, numbers, strings and containers of them.

        All members register the same names, before they make their training method. A newcomer
        copies the state from one donor. When it joins its first round, it gets everything but
        arrays of over 1 kB afresh, so its counters and schedule match the others'.
        """
        if self._registered.get(name, state) is not state:
            raise InvalidArgument(f'another state is registered as "{name}" already')
        registered = Registered(name, state, load)
        callbacks = registered.save, registered.load
        self._core.register(name, *callbacks)
        self._callbacks.append(callbacks)
        self._registered[name] = state

    def require(self, name: str, value: object) -> None:
        """Refuses any member for which str(value) differs: it gets a Mismatch, and leaves.

        Call this before you make the training method.
        """
        self._core.require(name, str(value))

    def leave(self) -> None:
        """Leaves the team, so that the others go on at once. A signal handler may call it.

        This member's calls then raise Aborted. Exiting also leaves the team, as does any error but
        InvalidArgument.
        """
        self._core.leave()


def join(
    addresses: str | Sequence[str] | None = None,
    *,
    name: str | None = None,
    min_size: int = 1,
    slice: Communicator | None = None,
    round_deadline: float | None = None,
    checkpoints: str | os.PathLike[str] | None = None,
    checkpoint_interval: float = 0.0,
    on_change: Callable[[TeamChange], object] | None = None,
    timeout: float = 1800.0,
    peer_timeout: float = 10.0,
) -> Team:
    """Returns once this process is a member of a team. Times are in seconds.

    - `addresses`: a list of "host:port", or a string with commas. The default is
      RINGLET_RENDEZVOUS. The job begins once a majority of them have a process.
    - `name`: this member's name. The default is its listed address, or its host and a port.
    - `min_size`: the fewest members that may begin the job.
    - `slice`: a communicator whose processes all call join, and make one member together.
    - `round_deadline`: how long a round waits once half of the members have reached it. A late
      member loses that round's work. By default a round waits for all.
    - `checkpoints`, `checkpoint_interval`: a folder, and the least time between two checkpoints.
    - `on_change`: called with a TeamChange, inside step, whenever the members have changed.
    - `timeout`: the longest that any call waits. RINGLET_TIMEOUT overrides it.
    - `peer_timeout`: the silence after which a member is lost. A shorter `round_deadline` lowers
      it, but not below 1. RINGLET_PEER_TIMEOUT overrides it.
    """
    if not isinstance(slice, Communicator | None):
        raise InvalidArgument(f"a slice is a Communicator, not {type(slice).__name__}")
    if not (on_change is None or callable(on_change)):
        raise InvalidArgument(f"on_change must be a function, not {type(on_change).__name__}")

    def tell(*names: list[str]) -> None:
        if on_change:
            on_change(TeamChange(*names))

    core = _native.join(
        addresses=addresses if isinstance(addresses, str) else ",".join(addresses or ()),
        name=name or "",
        min_size=min_size,
        slice=slice,
        round_deadline=round_deadline or 0.0,
        checkpoints=os.fspath(checkpoints or ""),
        checkpoint_interval=checkpoint_interval,
        on_change=tell,
        timeout=timeout,
        peer_timeout=peer_timeout,
    )
    return Team(core, tell)


def _join_as_slice(
    rank: int, size: int, broadcast: Callable[[str], str], *args: Any, **options: Any
) -> Team:
    """For the processes of a framework's job. `broadcast` gives all of them rank 0's text."""
    if size == 1:
        return join(*args, **options)
    address = broadcast(_free_address() if rank == 0 else "")
    with _core.init(rank=rank, size=size, rendezvous=address, name="slice") as mates:
        return join(*args, slice=mates, **options)


def _free_address() -> str:
    with socket.socket() as probe:
        probe.bind(("", 0))
        return f"{socket.gethostname()}:{probe.getsockname()[1]}"
