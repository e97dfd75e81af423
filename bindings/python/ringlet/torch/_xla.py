"""Takes torch.distributed's calls on XLA tensors through host memory.

torch has no kernels for them. XLA's fallback makes the call on copies, and throws the result away.
"""

import functools
from typing import Any, NoReturn

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from ringlet.torch._devices import settle, to_device, to_host

_COLLECTIVES = """
    allreduce_ allreduce_coalesced_ broadcast_ reduce_ gather_ scatter_ alltoall_ alltoall_base_
    allgather_ _allgather_base_ allgather_coalesced_ allgather_into_tensor_coalesced_
    reduce_scatter_ _reduce_scatter_base_ reduce_scatter_tensor_coalesced_ barrier
""".split()  # noqa: SIM905
# A receive that blocked until it could be copied back would hold up the send that follows it.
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
        add(name, "AutogradXLA", _through_host)
        add(name, "XLA", _refuse, "XLA tensors in inference mode; use torch.no_grad()")
    for name in _MESSAGES:
        add(name, "XLA", _refuse, "XLA tensors; pass a tensor on the CPU")
    for name in _COLLECTIVES + _MESSAGES:
        for device in "Lazy", "MPS":  # They have the same fallback.
            add(name, device, _refuse, f"{device} tensors; pass tensors on the CPU")
    return library


def _through_host(name: str, *arguments: Any) -> Any:
    operator = getattr(torch.ops.c10d, name).default
    tensors = _tensors(arguments)
    settle(tensors)
    copies = dict(zip(tensors, to_host(tensors), strict=True))
    result = operator(*tree_map_only(torch.Tensor, copies.__getitem__, arguments))
    work = result[-1] if isinstance(result, tuple) else result
    work.wait()
    named = zip(operator._schema.arguments, arguments, strict=False)
    outputs = _tensors([value for formal, value in named if not formal.name.startswith("input")])
    to_device(outputs, [copies[tensor] for tensor in outputs])
    return result


def _refuse(name: str, case: str, *_arguments: Any) -> NoReturn:
    raise NotImplementedError(f"ringlet: {name.strip('_')} does not take {case}")


def _tensors(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]
