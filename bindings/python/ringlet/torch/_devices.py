"""Moves tensors between a device and host memory."""

import sys
from collections.abc import Sequence

import torch

from ringlet._errors import InvalidArgument


def form_of(tensor: torch.Tensor) -> torch.Tensor:
    """Returns a CPU tensor of the same shape and type, which takes no memory for its values."""
    if tensor.is_meta:
        raise InvalidArgument("a tensor on the meta device has no values to send")
    return torch.empty((), dtype=tensor.dtype, device="cpu").expand(tensor.shape)


def is_xla(tensor: torch.Tensor) -> bool:
    return tensor.device.type == "xla"


def xla_sharding_of(tensor: torch.Tensor) -> str:
    """Returns XLA's sharding text, or "" unless SPMD has sharded the tensor."""
    if not is_xla(tensor):
        return ""
    sharding: str = sys.modules["torch_xla"]._XLAC._get_xla_sharding_spec(tensor)
    return sharding if "devices" in sharding else ""


def settle(tensors: Sequence[torch.Tensor]) -> None:
    """Runs XLA's pending lazy operations. Otherwise each read would run all of them again."""
    if any(map(is_xla, tensors)):
        sys.modules["torch_xla"].sync()  # Whoever has such a tensor has imported it.


def to_host(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Copies tensors to host memory. Those that are there already are not copied."""
    with torch.no_grad():
        if any(map(is_xla, tensors)):  # One transfer, unless torch's upper layers split the list.
            keys = torch.DispatchKeySet(torch.DispatchKey.XLA)  # type: ignore[attr-defined]
            return [x.detach() for x in torch.ops.aten._to_cpu.default.redispatch(keys, tensors)]
        return [x if x.is_cpu else _room_for(x).copy_(x) for x in tensors]


def _room_for(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu", pin_memory=tensor.is_cuda)


def to_device(tensors: Sequence[torch.Tensor], copies: Sequence[torch.Tensor]) -> None:
    """Writes host `copies` back into their `tensors`."""
    with torch.no_grad():
        for tensor, copy in zip(tensors, copies, strict=True):
            if tensor is not copy:
                tensor.copy_(copy)
