"""A torch job as a member of a team, and its gradients there."""

from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from ringlet._errors import InvalidArgument
from ringlet.aggregation import Aggregator
from ringlet.team import Team, _join_as_slice
from ringlet.torch._tensor_state import local


def join(*args: Any, group: dist.ProcessGroup | None = None, **options: Any) -> Team:
    """As ringlet.join. The ranks of the group, or of the whole job, make one member together."""
    if not dist.is_initialized():
        return _join_as_slice(0, 1, str, *args, **options)

    def broadcast(text: str) -> str:
        texts = [text]
        dist.broadcast_object_list(texts, group=group, group_src=0)
        return texts[0]

    rank, size = dist.get_rank(group), dist.get_world_size(group)
    return _join_as_slice(rank, size, broadcast, *args, **options)


class TeamGradients:
    """Averages a model's gradients over a team, at the end of each backward pass."""

    def __init__(
        self, model: nn.Module, team: Team, scaler: torch.amp.GradScaler | None, **options: Any
    ) -> None:
        if not isinstance(model, nn.Module):
            raise InvalidArgument(f"expected a module, not {type(model).__name__}")
        self._model, self._scaler = model, scaler
        module = model.module if isinstance(model, DistributedDataParallel) else model
        self._parameters = {name: x for name, x in module.named_parameters() if x.requires_grad}
        team.register("model", module)
        if scaler is not None:
            team.register("scaler", scaler)
        like = {name: local(parameter) for name, parameter in self._parameters.items()}
        self.aggregator = Aggregator(team, like, **options)
        self._is_queued = False
        # A pass that raises runs no callbacks.
        model.register_forward_pre_hook(lambda *_: setattr(self, "_is_queued", False))
        for parameter in self._parameters.values():
            parameter.register_post_accumulate_grad_hook(self._note_pass)  # type: ignore[no-untyped-call]

    def _note_pass(self, _parameter: torch.Tensor) -> None:
        """DDP finishes in a callback too. One that a callback queues comes after it."""
        if not self._is_queued and getattr(self._model, "require_backward_grad_sync", True):
            queue = torch.autograd.Variable._execution_engine.queue_callback
            queue(lambda: queue(self._average))
            self._is_queued = True

    def _average(self) -> None:
        self._is_queued = False
        gradients = {}
        for name, parameter in self._parameters.items():
            grad = parameter.grad
            if grad is None or grad.is_sparse:
                parameter.grad = torch.zeros_like(parameter) if grad is None else grad.to_dense()
            gradients[name] = local(parameter.grad)
        self._rescale(gradients, -1)
        self.aggregator.aggregate(gradients)
        self._rescale(gradients, 1)

    def _rescale(self, gradients: dict[str, torch.Tensor], power: int) -> None:
        """The codec sees unscaled gradients. A newcomer's scale changes in between."""
        if self._scaler is not None:
            torch._foreach_mul_(list(gradients.values()), self._scaler.get_scale() ** power)
