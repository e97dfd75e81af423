"""Leads torch.distributed's calls on XLA tensors to the backend.

torch has no kernels for them. XLA's fallback makes the call on copies, and throws the result away.
"""

import functools
from typing import Any, NoReturn

import torch
from torch.utils._pytree import tree_leaves

from ringlet.torch._devices import settle

_COLLECTIVES = """
    allreduce_ allreduce_coalesced_ broadcast_ reduce_ gather_ scatter_ alltoall_ alltoall_base_
    allgather_ _allgather_base_ allgather_coalesced_ allgather_into_tensor_coalesced_
    reduce_scatter_ _reduce_scatter_base_ reduce_scatter_tensor_coalesced_ barrier
""".split()  # noqa: SIM905
# A receive ends on another thread, and XLA's tensors may not be written from there.
_MESSAGES = ["send", "recv_", "recv_any_source_"]


@functools.cache
def register() -> torch.library.Library:
    """The kernels last as long as the result, which the cache keeps."""
    library = torch.library.Library("c10d", "IMPL")  # type: ignore[no-untyped-call]

    def add(name: str, key: str, kernel: Any, *fixed: str) -> None:
        if not torch._C._dispatch_has_kernel_for_dispatch_key(f"c10d::{name}", key):
            library.impl(name, functools.partial(kernel, name, *fixed), key)  # type: ignore[no-untyped-call]

    for name in _COLLECTIVES:
        # Below autograd, a tensor has lost the wrapper through which its views learn of a change.
        add(name, "AutogradXLA", _to_backend)
        add(name, "XLA", _refuse, "XLA tensors in inference mode; use torch.no_grad()")
    for name in _MESSAGES:
        add(name, "XLA", _refuse, "XLA tensors; pass a tensor on the CPU")
    for name in _COLLECTIVES + _MESSAGES:
        for device in "Lazy", "MPS":  # They have the same fallback.
            add(name, device, _refuse, f"{device} tensors; pass tensors on the CPU")
    return library


def _to_backend(name: str, *arguments: Any) -> Any:
    """The CPU's kernel only passes its tensors on to the group's backend."""
    settle(_tensors(arguments))
    keys = torch.DispatchKeySet(torch.DispatchKey.CPU)  # type: ignore[attr-defined]
    return getattr(torch.ops.c10d, name).default.redispatch(keys, *arguments)


def _refuse(name: str, case: str, *_arguments: Any) -> NoReturn:
    raise NotImplementedError(f"ringlet: {name.strip('_')} does not take {case}")


def _tensors(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]
