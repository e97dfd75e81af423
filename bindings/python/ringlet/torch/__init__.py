"""The "ringlet" backend of torch.distributed. Programs need not import it."""

import functools
import importlib.util
from datetime import timedelta
from types import ModuleType
from typing import Any

import torch.distributed as dist

from ringlet.torch._build import MODULE, build
from ringlet.torch._keys import unused_part


def create_backend(store: dist.Store, rank: int, size: int, timeout: timedelta) -> Any:
    """Called by torch, on the members of each new process group."""
    return _extension().create_backend(unused_part(store, rank, size), rank, size, timeout)


@functools.cache
def _extension() -> ModuleType:
    spec = importlib.util.spec_from_file_location(MODULE, build())
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
