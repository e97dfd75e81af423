"""Collective communication for multi-host training.

>>> comm = ringlet.init()
>>> comm.allreduce(x, op="avg")
"""

from ringlet import _runtime, metrics  # noqa: F401
from ringlet._core import Communicator, Request, Status, algorithms, allocate, init, trim_memory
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
from ringlet._paths import include_dir, library_dir
from ringlet.aggregation import *  # noqa: F403
from ringlet.compression import *  # noqa: F403
from ringlet.sharding import *  # noqa: F403

__version__ = _version()

__all__ = [
    "Aborted",
    "Cluster",
    "Communicator",
    "Error",
    "Estimate",
    "InvalidArgument",
    "Mismatch",
    "OutcomeUnknown",
    "PeerLost",
    "Request",
    "StartupError",
    "Status",
    "SystemFailure",
    "Timeout",
    "algorithms",
    "allocate",
    "include_dir",
    "init",
    "library_dir",
    "metrics",
    "trim_memory",
]
