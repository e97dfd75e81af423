from collections.abc import Iterable, Sequence
from typing import Literal, TypeAlias

from ringlet._core import Communicator
from ringlet._core.calls import _Array
from ringlet._core.cluster import Cluster

_Axis: TypeAlias = str | int
_Axes: TypeAlias = _Axis | Sequence[_Axis]

class Mesh:
    """Distinct device ids, row-major over `shape`. With a communicator, they are ranks."""

    def __init__(
        self,
        shape: Sequence[int],
        axis_names: Sequence[str] | None = None,
        device_ids: Sequence[int] | None = None,
    ) -> None: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def axis_names(self) -> tuple[str, ...]: ...
    @property
    def device_ids(self) -> list[int]: ...
    @property
    def size(self) -> int: ...
    def coordinates(self, device: int) -> list[int]: ...
    def groups(self, axes: _Axes) -> list[list[int]]:
        """The sets of devices that differ only along these axes."""

    def communicator(self, comm: Communicator, axes: _Axes) -> Communicator | None:
        """This rank's one of those groups, or None outside the mesh. It sends nothing."""

def hybrid_mesh(
    devices: Communicator | Cluster | Iterable[tuple[int, int, Sequence[int]]],
    ici: Sequence[int],
    dcn: Sequence[int] | None = None,
    axis_names: Sequence[str] | None = None,
) -> Mesh:
    """In PyTorch/XLA's order: axis k spans dcn[k] slices, and ici[k] devices within each.

    The devices are a communicator's or a cluster's ranks, or (id, slice, (x, y, z)) for each.
    """

class Sharding:
    """A spec has an entry for each dimension: None, an axis, or a list of axes.

    Along the `partial` axes, devices hold terms whose sum is the tensor. Unused axes replicate.
    """

    def __init__(
        self,
        mesh: Mesh,
        spec: Sequence[_Axes | None],
        *,
        partial: _Axes | None = None,
        uneven: Literal["xla", "dtensor"] = "xla",
    ) -> None: ...
    @staticmethod
    def from_hlo(text: str, mesh: Mesh, ndim: int | None = None, *, ids: bool = False) -> Sharding:
        """Text without tiles needs `ndim`. If no spec on `mesh` fits, it gets its own mesh."""

    def hlo(self, *, ids: bool = False) -> str:
        """XLA's text. Its numbers are positions in the mesh as in JAX, or else device ids."""

    def shardy(self) -> str:
        """Shardy's text, as JAX prints it. `from_hlo` reads it."""

    @property
    def mesh(self) -> Mesh: ...
    @property
    def spec(self) -> tuple[_Axes | None, ...]: ...
    @property
    def partial(self) -> tuple[_Axis, ...]: ...
    @property
    def uneven(self) -> Literal["xla", "dtensor"]: ...
    def slices(self, shape: Sequence[int]) -> dict[int, list[tuple[int, int]]]:
        """By device id, the start and stop in each dimension."""

    def local_shape(self, shape: Sequence[int], device: int) -> tuple[int, ...]:
        """It is (0,) outside the mesh."""

    def replication_groups(self) -> list[list[int]]:
        """The sets of devices that hold the same data."""

    def replicas(self, comm: Communicator) -> Communicator | None:
        """This rank's replication group, over which its shard's gradient is reduced."""

def normalise_hlo(text: str) -> str:
    """Checks any of XLA's sharding texts, tuples too, and gives its normal form."""

class Move:
    @property
    def kind(self) -> str:
        """slice, all_gather, all_to_all, reduce_scatter, allreduce, permute or exchange."""

    @property
    def axes(self) -> tuple[_Axis, ...]: ...
    @property
    def result(self) -> Sharding: ...
    @property
    def seconds(self) -> float:
        """A prediction."""

def plan_reshard(
    comm: Communicator | Cluster,
    source: Sharding,
    target: Sharding,
    shape: Sequence[int],
    dtype: str,
) -> list[Move]:
    """The moves that a Reshard would make. It sends nothing."""

class Reshard:
    """A change of layout, planned once and run many times. All of `comm`'s ranks take part.

    `shape` is the whole tensor's. `dtype` is a name such as "f32", or an array of that type.
    """

    def __init__(
        self,
        comm: Communicator,
        source: Sharding,
        target: Sharding,
        shape: Sequence[int],
        dtype: str | _Array,
    ) -> None: ...
    @property
    def moves(self) -> list[Move]: ...
    @property
    def input_shape(self) -> tuple[int, ...]: ...
    @property
    def output_shape(self) -> tuple[int, ...]: ...
    def run(self, x: _Array, out: _Array) -> None:
        """A rank outside a mesh passes an empty array."""

class Parallelism:
    @property
    def mesh(self) -> Mesh:
        """Its axes are "data", "pipeline" and "model"."""

    @property
    def seconds(self) -> float: ...
    @property
    def memory_bytes(self) -> int: ...

def parallelize(
    comm: Communicator | Cluster,
    scheme: Literal["data", "model", "pipeline", "hybrid", "adaptive"],
    *,
    data: int = 0,
    pipeline: int = 0,
    model: int = 0,
    parameter_bytes: int = 0,
    optimizer_bytes: int = 0,
    activation_bytes: int = 0,
    saved_bytes: int = 0,
    layers: int = 0,
    batch: int = 0,
    microbatches: int = 1,
    allreduces_per_layer: int = 4,
    compute_seconds: float = 0.0,
    memory_limit: int = 0,
) -> Parallelism:
    """Divides the ranks by a scheme. Zero leaves a degree open; help() has the rest."""
