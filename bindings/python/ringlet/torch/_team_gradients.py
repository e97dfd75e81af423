"""What DDPHook does on a team: it averages a model's gradients at the end of each backward pass."""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.optimizer import Optimizer, register_optimizer_step_post_hook
from torch.utils._pytree import tree_leaves

from ringlet._errors import InvalidArgument
from ringlet.aggregation import Aggregator, Codecs, _codecs
from ringlet.team import Team
from ringlet.torch._devices import form_of, settle, to_device, to_host
from ringlet.torch._replicas import Replicas
from ringlet.torch._tensor_state import local

_USED = ".used"  # No parameter's name begins with a dot.


class TeamGradients:
    def __init__(
        self,
        model: nn.Module,
        team: Team,
        scale: Callable[[], float] | None,
        codec: Codecs,
        **options: Any,
    ) -> None:
        if not isinstance(model, nn.Module):
            raise InvalidArgument(f"expected a module, not {type(model).__name__}")
        self._model, self._team, self._scale = model, team, scale
        module = model.module if isinstance(model, DistributedDataParallel) else model
        self._parameters = {name: x for name, x in module.named_parameters() if x.requires_grad}
        self._sparse = sparse_parameters(module)
        team.register("model", module)
        like = {name: form_of(local(x)) for name, x in self._parameters.items()}
        codecs = _codecs(codec, like)
        self._replicas = None
        if isinstance(model, DistributedDataParallel) and not model.parameters_to_ignore:
            self._replicas = Replicas(self._parameters, model.process_group)
            like, codecs = self._replicas.own(like), self._replicas.own(codecs)
        self._sent = [*like]
        like[_USED] = torch.zeros(len(self._parameters))
        self.aggregator = Aggregator(team, like, codec=codecs, **options)
        self.is_on = True
        self.weight = 1.0
        self._is_queued = False
        # Each parameter's last averaged gradient, and that tensor's version counter.
        self._versions: dict[str, tuple[weakref.ref[torch.Tensor], int]] = {}
        model.register_forward_hook(self._watch)
        for name, parameter in self._parameters.items():
            parameter.register_hook(functools.partial(_call, weakref.WeakMethod(self._reach), name))  # type: ignore[no-untyped-call]
        check = functools.partial(_call, weakref.WeakMethod(self._check_optimizer))
        self._checked: weakref.WeakSet[Optimizer] = weakref.WeakSet()
        weakref.finalize(self, register_optimizer_step_post_hook(check).remove)

    def _watch(self, _model: nn.Module, _inputs: Any, outputs: Any) -> None:
        """Hooks the model's outputs, so that the average is queued by the outermost backward pass.

        A parameter's hook may run in an inner pass, as under activation checkpointing.
        """
        self._is_queued = False  # A pass that raises runs no callbacks.
        for output in tree_leaves(outputs):
            if isinstance(output, torch.Tensor) and output.grad_fn is not None:
                output.register_hook(lambda _: self._queue())  # type: ignore[no-untyped-call]

    def _reach(self, name: str, _gradient: torch.Tensor) -> None:
        last, grad = self._versions.pop(name, None), self._parameters[name].grad
        if last and grad is not None and last[1] == grad._version and last[0]() is grad:
            raise InvalidArgument(
                "on a team, each backward pass is a round, and must be followed by a step; "
                "to accumulate gradients, put all but the last pass under hook.no_sync()"
            )
        self._queue()

    def _queue(self) -> None:
        """Queues the average from within a callback, so that it runs after DDP's own callback."""
        if (
            self.is_on
            and getattr(self._model, "require_backward_grad_sync", True)
            and not self._is_queued
        ):
            queue = torch.autograd.Variable._execution_engine.queue_callback
            queue(lambda: queue(self._average))
            self._is_queued = True

    def _average(self) -> None:
        self._is_queued = False
        used = torch.tensor([float(x.grad is not None) for x in self._parameters.values()])
        dense = {
            name: torch.zeros_like(x)
            if x.grad is None
            else x.grad.to_dense()
            if x.grad.is_sparse
            else x.grad
            for name, x in self._parameters.items()
        }
        shards = [local(dense[name]) for name in self._sent]
        settle(shards)
        gradients = dict(zip(self._sent, to_host(shards), strict=True))
        self._rescale(gradients, -1)
        self.aggregator.aggregate(gradients | {_USED: used}, self.weight)
        self._rescale(gradients, 1)
        to_device(shards, list(gradients.values()))
        if self._replicas:
            self._replicas.spread({name: local(grad) for name, grad in dense.items()})
        for (name, parameter), share in zip(self._parameters.items(), used.tolist(), strict=True):
            grad = dense[name].to_sparse(1) if parameter in self._sparse else dense[name]
            parameter.grad = grad if share > 0 else None
            self._versions[name] = weakref.ref(grad), grad._version

    def _rescale(self, gradients: dict[str, torch.Tensor], power: int) -> None:
        """Unscales or rescales the gradients. A newcomer's scale may change during the round."""
        if self._scale:
            torch._foreach_mul_(list(gradients.values()), self._scale() ** power)

    def _check_optimizer(self, optimizer: Optimizer, *_arguments: Any) -> None:
        """Refuses an unregistered optimizer with state, with which a newcomer would diverge."""
        if optimizer in self._checked:
            return
        self._checked.add(optimizer)
        stepped = {id(x) for group in optimizer.param_groups for x in group["params"]}
        if stepped.isdisjoint(map(id, self._parameters.values())):
            return
        states = self._team._registered.values()
        if any(optimizer.state.values()) and not any(
            state is optimizer or (callable(state) and not isinstance(state, nn.Module))
            for state in states
        ):
            raise InvalidArgument(
                'newcomers need the optimizer too; call team.register("optimizer", optimizer)'
            )


def sparse_parameters(model: nn.Module) -> set[torch.Tensor]:
    tables = (x for x in model.modules() if isinstance(x, nn.Embedding | nn.EmbeddingBag))
    return {table.weight for table in tables if table.sparse}


def _call(method: Callable[[], Any], *arguments: Any) -> None:
    """Calls a weak method if it is alive. A strong one would keep a dropped model in its team."""
    if living := method():
        living(*arguments)
