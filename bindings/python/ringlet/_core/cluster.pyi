from collections.abc import Sequence
from os import PathLike
from typing import overload

from ringlet._core import Communicator

class Estimate:
    """A prediction. The last three overlap, so they do not add up to `seconds`."""

    @property
    def algorithm(self) -> str: ...
    @property
    def seconds(self) -> float: ...
    @property
    def path_seconds(self) -> float: ...
    @property
    def cpu_seconds(self) -> float: ...
    @property
    def wire_seconds(self) -> float: ...

class Cluster:
    """The cost model of a communicator's cluster, or of an imagined one. Times are in seconds."""

    @overload
    def __init__(self, comm: Communicator) -> None: ...
    @overload
    def __init__(
        self,
        *,
        hosts: int = 0,
        ranks_per_host: int = 1,
        slices: int = 1,
        pod: str = "",
        topology: str | PathLike[str] | None = None,
        profile: str | PathLike[str] | None = None,
        machine: str = "",
    ) -> None: ...
    @property
    def size(self) -> int: ...
    def host_of(self, rank: int) -> int: ...
    def slice_of(self, rank: int) -> int: ...
    def subset(self, ranks: Sequence[int], alongside: bool = False) -> Cluster:
        """With `alongside`, the other ranks take their share of the links."""

    def estimate(
        self,
        collective: str,
        count: int = 0,
        dtype: str = "f32",
        *,
        op: str = "sum",
        codec: str | None = None,
    ) -> list[Estimate]:
        """The cheapest first. `count` is of a rank's block, where there is one for each rank."""

    def lower_bound(
        self,
        collective: str,
        count: int = 0,
        dtype: str = "f32",
        *,
        op: str = "sum",
        codec: str | None = None,
    ) -> float: ...
    def exchange_time(self, transfers: Sequence[tuple[int, int, int]]) -> float:
        """Each transfer is (from, to, bytes), and all start together."""

    def copy_time(self, bytes: int, run_bytes: int) -> float:
        """A local copy of bytes that lie in contiguous runs."""
