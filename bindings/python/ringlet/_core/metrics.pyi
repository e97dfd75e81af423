from collections.abc import Mapping, Sequence
from typing import SupportsFloat

class Counter:
    """A total. What a process has added stays when the process ends."""

    def __init__(
        self, name: str, help: str, labels: Mapping[str, object] | None = None
    ) -> None: ...
    def add(self, amount: SupportsFloat = 1) -> None:
        """Raises InvalidArgument if the amount is negative or not finite."""

class Gauge:
    """A level. The host's is the sum over the processes that live."""

    def __init__(
        self, name: str, help: str, labels: Mapping[str, object] | None = None
    ) -> None: ...
    def set(self, value: SupportsFloat) -> None: ...
    def add(self, amount: SupportsFloat) -> None: ...

class Histogram:
    """Counts values by the first bound that they do not exceed. It has up to 62 rising bounds."""

    def __init__(
        self,
        name: str,
        help: str,
        bounds: Sequence[float],
        labels: Mapping[str, object] | None = None,
    ) -> None: ...
    def observe(self, value: SupportsFloat) -> None:
        """A NaN counts as a dropped update."""

def set_job(name: str) -> None:
    """Names the job, whose processes are added up. The default is the first communicator's id."""

def job() -> str: ...
def text() -> str:
    """All of this user's jobs on the host, in Prometheus's text format."""
