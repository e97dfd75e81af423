"""What the Aggregator and the local-step methods share."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from ringlet._core import Communicator
from ringlet._core import aggregation as _native
from ringlet.team import Team


class _Counts(NamedTuple):
    rounds: int
    gradients: int
    mean_seconds: float
    waited_seconds: float
    bytes_sent: int
    bytes_received: int


class Statistics(_Counts):
    """One rank's counters, as a tuple of six numbers.

    `gradients` counts the tensors submitted, or the local steps taken. `mean_seconds` is a round's
    mean time. The attribute `codec`, which is not in the tuple, is what the codec "auto" has
    chosen.
    """

    codec = ""
    """What the codec auto stands for on the present links."""


class Synchroniser:
    """The base of Aggregator and the local-step methods.

    All ranks or members make one, with the same tensors and options. It works on its own duplicate
    of a communicator, which fails when the original does, so `comm.abort` ends its waits.
    """

    _core: _native.Synchroniser
    _seat = 0, 1  # The rank and the number of ranks. Not updated on a team, where they change.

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
        """This rank's rounds, times and bytes so far."""
        statistics = Statistics(*self._core.statistics())
        statistics.codec = self._core.chosen_codec()
        return statistics

    def join(self, comm: Communicator) -> None:
        """Collective. Moves to a shrunk or grown communicator; new ranks call the constructor."""
        self._core.join(comm)
        self._seat = comm.rank, comm.size

    def state_dict(self) -> dict[str, Any]:
        """Returns NumPy copies of the state, without the parameters.

        Entries under "shared/" are the same on all ranks. Those under "own/" differ between ranks.
        """
        return self._core.state_dict()

    def load_state_dict(self, state: Mapping[str, Any] | None) -> None:
        """Collective. Restore the parameters first. A rank with None gets the others' state."""
        self._core.load_state_dict(dict(state or {}))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes this rank's state, with its parameters, and replaces the file atomically.

        With `overlap`, all ranks must call this, or state_dict, at the same step. Save an
        Aggregator between wait and the next submit.
        """
        self._core.save(os.fspath(path))

    def load(self, path: str | os.PathLike[str] | None) -> None:
        """Collective. Reads a file from save. A rank that passes None gets the others' state.

        If any rank's file is refused, all ranks raise and keep their state.
        """
        self._core.load(os.fspath(path or ""))
