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
    """Of the members that take part in rounds, by their names."""

    members: list[str]
    joined: list[str]
    left: list[str]
    """Or were lost, or are late."""


class Team:
    """This process's place in a job whose members come and go. It serves one synchroniser."""

    def __init__(self, core: _native.Team, on_change: object) -> None:
        self._core = core
        self._callbacks = [on_change]
        self._registered: dict[str, Any] = {}

    @property
    def name(self) -> str:
        """This member's. It is the same after a restart."""
        return self._core.name()

    @property
    def members(self) -> list[str]:
        """The names of this member and those of the latest round, in alphabetical order."""
        return self._core.members()

    @property
    def rank(self) -> int:
        return self._core.rank()

    @property
    def size(self) -> int:
        return len(self.members)

    def __repr__(self) -> str:
        return f"<{self.name} in a team of {self.size}>"

    def register(self, name: str, state: Any, load: Callable[[Any], object] | None = None) -> None:
        """More state for newcomers and checkpoints, such as an optimizer or a scheduler.

        `state` has state_dict and load_state_dict, or is an array, dict or list, which is then
        changed in place. With `load`, it is a function that gives what `load` takes.
        """
        if self._registered.get(name, state) is not state:
            raise InvalidArgument(f'another state is registered as "{name}" already')
        registered = Registered(name, state, load)
        callbacks = registered.save, registered.load
        self._core.register(name, *callbacks)
        self._callbacks.append(callbacks)
        self._registered[name] = state

    def require(self, name: str, value: object) -> None:
        """Before the synchroniser is made: a member for which str(value) differs is refused."""
        self._core.require(name, str(value))

    def leave(self) -> None:
        """The others go on at once. A signal handler may call it."""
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
    """Returns once this process is in the team at the addresses, or at RINGLET_RENDEZVOUS.

    Times are in seconds. The processes of `slice` all call it, and make one member together.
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
