"""Collective communication for multi-host training.

>>> comm = ringlet.init()
>>> comm.allreduce(x, op="avg")
"""

from ringlet import _runtime, metrics  # noqa: F401

# isort: split
from ringlet import _core, _exit
from ringlet._core import (
    Communicator,
    Persistent,
    Request,
    Status,
    algorithms,
    allocate,
    init,
    trim_memory,
)
from ringlet._core import version as _version
from ringlet._core.cluster import Cluster, Estimate
from ringlet._errors import (
    Aborted,
    Error,
    InvalidArgument,
    Mismatch,
    OutcomeUnknown,
    PeerLost,
    StartupError,
    SystemFailure,
    Timeout,
)
from ringlet._logging import set_log_sink
from ringlet._paths import include_dir, library_dir
from ringlet.aggregation import Aggregator, Balancer, DiLoCo, LocalSGD, Scaffold, SparseLoCo
from ringlet.compression import ErrorFeedback
from ringlet.sharding import (
    Mesh,
    Reshard,
    Sharding,
    hybrid_mesh,
    normalise_hlo,
    parallelize,
    plan_reshard,
    reshard,
)
from ringlet.team import Team, TeamChange, join

__version__ = _version()

_exit.watch(_core._abort_started, _core._python_ends)

__all__ = [
    "Aborted",
    "Aggregator",
    "Balancer",
    "Cluster",
    "Communicator",
    "DiLoCo",
    "Error",
    "ErrorFeedback",
    "Estimate",
    "InvalidArgument",
    "LocalSGD",
    "Mesh",
    "Mismatch",
    "OutcomeUnknown",
    "PeerLost",
    "Persistent",
    "Request",
    "Reshard",
    "Scaffold",
    "Sharding",
    "SparseLoCo",
    "StartupError",
    "Status",
    "SystemFailure",
    "Team",
    "TeamChange",
    "Timeout",
    "algorithms",
    "allocate",
    "hybrid_mesh",
    "include_dir",
    "init",
    "join",
    "library_dir",
    "metrics",
    "normalise_hlo",
    "parallelize",
    "plan_reshard",
    "reshard",
    "set_log_sink",
    "trim_memory",
]
