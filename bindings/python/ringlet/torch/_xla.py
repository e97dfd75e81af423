"""Routes torch.distributed's calls on XLA tensors to the backend.

torch has no kernels for them. XLA's fallback makes the call on copies, and throws the result away.
"""

import functools
import warnings
from typing import Any, NoReturn

import torch
import torch.distributed as dist
from torch.utils._pytree import tree_leaves

from ringlet.torch._devices import settle

_COLLECTIVES = """
    allreduce_ allreduce_coalesced_ broadcast_ reduce_ gather_ scatter_ alltoall_ alltoall_base_
    allgather_ _allgather_base_ allgather_coalesced_ allgather_into_tensor_coalesced_
    reduce_scatter_ _reduce_scatter_base_ reduce_scatter_tensor_coalesced_ barrier
""".split()  # noqa: SIM905
_FUNCTIONAL = """
    all_reduce all_reduce_ all_reduce_coalesced all_reduce_coalesced_ broadcast broadcast_
    all_gather_into_tensor all_gather_into_tensor_out all_gather_into_tensor_coalesced
    reduce_scatter_tensor reduce_scatter_tensor_coalesced all_to_all_single
""".split()  # noqa: SIM905
_INFERENCE = "XLA tensors in inference mode; use torch.no_grad()"
# A receive ends on another thread, and XLA's tensors may not be written from there.
_MESSAGES = ["send", "recv_", "recv_any_source_"]


@functools.cache
def register() -> list[torch.library.Library]:
    """Registers the kernels once. They last as long as the result, which the cache keeps."""
    libraries = {
        space: torch.library.Library(space, "IMPL")  # type: ignore[no-untyped-call]
        for space in ("c10d", "_c10d_functional")
    }

    def add(name: str, key: str, kernel: Any, *fixed: str, space: str = "c10d") -> None:
        if not torch._C._dispatch_has_kernel_for_dispatch_key(f"{space}::{name}", key):
            libraries[space].impl(name, functools.partial(kernel, name, *fixed), key)  # type: ignore[no-untyped-call]

    for name in _COLLECTIVES:
        # Below autograd, a tensor has lost the wrapper through which its views learn of a change.
        add(name, "AutogradXLA", _to_backend)
        add(name, "XLA", _refuse, _INFERENCE)
    for name in _FUNCTIONAL:
        add(name, "AutogradXLA", _functional, space="_c10d_functional")
        if torch._C._dispatch_has_kernel_for_dispatch_key(f"_c10d_functional::{name}", "XLA"):
            theirs = torch.library.get_kernel(f"_c10d_functional::{name}", "XLA")
            guarded = functools.partial(_guard, name, theirs)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Of replacing a kernel.
                libraries["_c10d_functional"].impl(
                    name, guarded, "XLA", with_keyset=True, allow_override=True
                )  # type: ignore[no-untyped-call]
    for name in _MESSAGES:
        add(name, "XLA", _refuse, "XLA tensors; pass a tensor on the CPU")
    for name in _COLLECTIVES + _MESSAGES:
        for device in "Lazy", "MPS":  # They have the same fallback.
            add(name, device, _refuse, f"{device} tensors; pass tensors on the CPU")
    return [*libraries.values()]


def _as_on_the_cpu(operator: Any, *arguments: Any, **options: Any) -> Any:
    """The CPU's kernels only pass their tensors on to the group's backend."""
    keys = torch.DispatchKeySet(torch.DispatchKey.CPU)  # type: ignore[attr-defined]
    return operator.default.redispatch(keys, *arguments, **options)


def _to_backend(name: str, *arguments: Any) -> Any:
    settle(_tensors(arguments))
    return _as_on_the_cpu(getattr(torch.ops.c10d, name), *arguments)


def _functional(name: str, *arguments: Any, **options: Any) -> Any:
    """torch_xla's own kernels ignore the group, and run over XLA's replicas."""
    operators = torch.ops._c10d_functional
    if not _is_ours(arguments[-1]):
        with torch._C._AutoDispatchBelowAutograd():
            return getattr(operators, name)(*arguments, **options)
    with torch.no_grad():
        result = _as_on_the_cpu(getattr(operators, name), *arguments, **options)
    for tensor in _tensors(result):
        _as_on_the_cpu(operators.wait_tensor, tensor)
    return result


def _guard(name: str, theirs: Any, keys: Any, *arguments: Any, **options: Any) -> Any:
    """Wraps torch_xla's kernel, which calls in inference mode reach directly, to refuse ours."""
    if _is_ours(arguments[-1]):
        _refuse(name, _INFERENCE)
    return theirs.call_boxed(keys, *arguments, **options)


def _is_ours(group_name: Any) -> bool:
    try:
        group = dist.distributed_c10d._resolve_process_group(group_name)
    except RuntimeError:  # torch_xla needs no group of that name.
        return False
    return "cpu:ringlet" in dist.get_backend_config(group)


def _refuse(name: str, case: str, *_arguments: Any) -> NoReturn:
    raise NotImplementedError(f"ringlet: {name.strip('_')} does not take {case}")


def _tensors(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]
