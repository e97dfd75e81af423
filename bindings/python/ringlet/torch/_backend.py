"""The "ringlet" backend of torch.distributed, and the way from its groups to communicators."""

import functools
import importlib.util
import weakref
from types import ModuleType
from typing import Any

import torch
import torch.distributed as dist

from ringlet import _exit
from ringlet._core import Communicator, _adopt
from ringlet._errors import InvalidArgument
from ringlet.torch import _xla
from ringlet.torch._build import MODULE, build
from ringlet.torch._keys import unused_part

# For each communicator, the global ranks of the process group that it was made from.
job_ranks: weakref.WeakKeyDictionary[Communicator, list[int]] = weakref.WeakKeyDictionary()


def create_backend(options: Any) -> Any:
    """Called by torch, on the members of each new process group."""
    _xla.register()
    store, rank, size = options.store, options.group_rank, options.group_size
    own_keys = (
        None if getattr(options, "enable_reconfigure", False) else unused_part(store, rank, size)
    )
    return _extension().create_backend(store, own_keys, rank, size, options.timeout)


def communicator(group: dist.ProcessGroup | None = None) -> Communicator:
    """Returns a new communicator with a "ringlet" process group's ranks and timeout.

    All members of the group call it. The default group is the whole job.
    """
    if dist.get_rank(group) < 0:
        raise InvalidArgument("this rank is not a member of the process group")
    if "cpu:ringlet" not in dist.get_backend_config(group).split(","):
        raise InvalidArgument(
            f'the process group\'s backend is "{dist.get_backend(group)}"; '
            'pass one from new_group(backend="ringlet")'
        )
    backend: Any = (group or dist.group.WORLD)._get_backend(torch.device("cpu"))  # type: ignore[union-attr]
    # TORCH_DISTRIBUTED_DEBUG=DETAIL puts a wrapper around it.
    comm = _adopt(_extension().duplicate(getattr(backend, "wrapped_pg", backend)))
    job_ranks[comm] = dist.get_process_group_ranks(group)
    return comm


@functools.cache
def _extension() -> ModuleType:
    spec = importlib.util.spec_from_file_location(MODULE, build())
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    _exit.watch(module.abort_started, module.python_ends)
    return module
