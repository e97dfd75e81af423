"""Moves tensors between a device and host memory."""

import sys
from collections.abc import Sequence

import torch

from ringlet._errors import InvalidArgument


def form_of(tensor: torch.Tensor) -> torch.Tensor:
    """Its shape and type on the host, without memory."""
    if tensor.is_meta:
        raise InvalidArgument("a tensor on the meta device has no values to send")
    return torch.empty((), dtype=tensor.dtype, device="cpu").expand(tensor.shape)


def is_xla(tensor: torch.Tensor) -> bool:
    return tensor.device.type == "xla"


def xla_sharding_of(tensor: torch.Tensor) -> str:
    """Empty unless SPMD has cut it."""
    if not is_xla(tensor):
        return ""
    sharding: str = sys.modules["torch_xla"]._XLAC._get_xla_sharding_spec(tensor)
    return sharding if "devices" in sharding else ""


def settle(tensors: Sequence[torch.Tensor]) -> None:
    """Runs what XLA has only recorded so far. Else each read would run all of that again."""
    if any(map(is_xla, tensors)):
        sys.modules["torch_xla"].sync()  # Whoever has such a tensor has imported it.


def to_host(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """In one transfer, where the device can. Those on the host stay where they are."""
    if all(tensor.is_cpu for tensor in tensors):
        return list(tensors)
    with torch.no_grad():
        return [copy.detach() for copy in torch.ops.aten._to_cpu(tensors)]


def to_device(tensors: Sequence[torch.Tensor], copies: Sequence[torch.Tensor]) -> None:
    """The way back."""
    with torch.no_grad():
        for tensor, copy in zip(tensors, copies, strict=True):
            if tensor is not copy:
                tensor.copy_(copy)
