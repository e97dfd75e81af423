"""Moves tensors between a device and host memory."""

import sys
from collections.abc import Sequence
from typing import Any

import torch

from ringlet._errors import InvalidArgument


def form_of(tensor: torch.Tensor) -> torch.Tensor:
    """Its shape and type on the host, without memory."""
    if tensor.is_meta:
        raise InvalidArgument("a tensor on the meta device has no values to send")
    return torch.empty((), dtype=tensor.dtype, device="cpu").expand(tensor.shape)


def settle(tensors: Sequence[torch.Tensor]) -> None:
    """Runs what XLA has only recorded so far. Else each read would run all of that again."""
    if any(tensor.is_xla for tensor in tensors):
        _xla().sync()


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
            if not tensor.is_cpu:
                tensor.copy_(copy)


def _xla() -> Any:
    return sys.modules["torch_xla"]  # Whoever has such a tensor has imported it.
