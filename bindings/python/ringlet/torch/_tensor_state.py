"""Tensors in registered state. ringlet/_registered.py has the interface."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch

from ringlet._errors import Mismatch
from ringlet.torch._devices import is_xla, to_device, xla_sharding_of


def local(tensor: Any) -> torch.Tensor:
    """Returns the tensor's memory outside autograd. For a DTensor, that is this rank's shard."""
    shard: torch.Tensor = getattr(tensor, "_local_tensor", tensor)
    return shard if is_xla(shard) else shard.detach()  # XLA's has no memory to share.


def placed_like(tensor: Any, like: Any) -> torch.Tensor:
    """Returns a DTensor on the mesh of `like`. A saved DTensor names the old job's groups."""
    placed: torch.Tensor = torch.distributed.tensor.DTensor.from_local(
        local(tensor), like.device_mesh, like.placements, shape=like.shape, stride=like.stride()
    )
    return placed


def describe(tensor: Any) -> Any:
    if not isinstance(tensor, torch.Tensor):
        return None
    shard = local(tensor)
    kind = str(shard.dtype).removeprefix("torch.")
    return kind, tuple(shard.shape), shard.device.type, _spread_of(tensor)


def parts_of(tensor: torch.Tensor) -> list[Any]:
    flat = local(tensor).detach().cpu().contiguous().reshape(-1)
    return [flat.view(torch.uint8).numpy() if flat.numel() else b""]


def rebuild(form: Any, parts: Iterator[memoryview], own: Iterable[Any]) -> torch.Tensor:
    kind, shape, device, spread = form
    shard = torch.empty(shape, dtype=getattr(torch, kind), device="cpu")
    part = np.frombuffer(next(parts), np.uint8)
    if shard.numel():
        shard.reshape(-1).view(torch.uint8).numpy()[:] = part
    for like in own if spread else ():
        if _spread_of(like) == spread and like.device.type == device:
            if not is_xla(like):
                return placed_like(shard.to(device), like)
            if like.dtype == shard.dtype:  # A copy from the host keeps the sharding.
                return like.detach().clone().copy_(shard)  # type: ignore[no-any-return]
    if spread is None or device == "xla":
        return shard.to(device)
    raise Mismatch(f"the team has a DTensor {spread}, and this member has none like it")


def overwrite(tensor: torch.Tensor, new: torch.Tensor) -> bool:
    if fits := bool(describe(tensor) == describe(new)):
        to_device([local(tensor)], [local(new)])
    return fits


def _spread_of(tensor: Any) -> Any:
    if isinstance(tensor, torch.Tensor) and (sharding := xla_sharding_of(tensor)):
        return tuple(tensor.shape), sharding
    if not hasattr(tensor, "placements"):
        return None
    return tuple(tensor.shape), tuple(tensor.device_mesh.shape), str(tensor.placements)
