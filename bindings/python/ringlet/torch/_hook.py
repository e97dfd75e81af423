"""Passes DDP's gradients through an Aggregator."""

import collections
import contextlib
import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from ringlet._errors import InvalidArgument
from ringlet.aggregation import Aggregator, Codecs, Statistics
from ringlet.team import Team
from ringlet.torch._devices import form_of, settle, to_device, to_host
from ringlet.torch._state import Member, load
from ringlet.torch._team_gradients import TeamGradients, sparse_parameters

# A long run of NaN can take a scale beyond these, where its inverse is too extreme for a weight.
_LEAST_SCALE, _MOST_SCALE = 2.0**-96, 2.0**120

STAGED_BYTES = 64 << 20  # Of host memory, for a device's gradients.


class _Promise(NamedTuple):
    """One of DDP's buckets."""

    future: torch.futures.Future[torch.Tensor]
    buffer: torch.Tensor
    on_host: torch.Tensor
    names: list[str]
    cost: int
    """In bytes of host memory."""


class DDPHook:
    """Registers itself on `model`, whose gradients then travel by `codec`. All ranks make one.

    `codec` is a codec's text, or a dict of them by the names in `model.module`. With a `scaler`,
    the codec and the residuals see unscaled gradients, so the scale may change. `group` replaces
    the model's process group, and must have the same ranks. If it is a team, the model may be any
    module, and is averaged over the team after whatever DDP does within its slice.
    """

    def __init__(
        self,
        model: nn.Module,
        codec: Codecs,
        *,
        group: dist.ProcessGroup | Team | None = None,
        scaler: torch.amp.GradScaler | None = None,
        feedback: bool = True,
        bucket_bytes: int = 4 << 20,
        seed: int = 0,
        name: str = "gradients",
    ) -> None:
        options: dict[str, Any] = {
            "codec": codec,
            "feedback": feedback,
            "bucket_bytes": bucket_bytes,
            "seed": seed,
            "name": name,
        }
        self._ordered = False  # Whether the buckets follow a backward pass yet.
        self._scaler, self._bucket_bytes = scaler, bucket_bytes
        self._on_team: TeamGradients | None = None
        if isinstance(group, Team):
            self._member = Member(group)
            if scaler:
                group.register("scaler", scaler)
            self._on_team = TeamGradients(model, group, self._scale if scaler else None, **options)
            self._aggregator = self._on_team.aggregator
            return
        if not isinstance(model, DistributedDataParallel):
            raise InvalidArgument(f"expected a DistributedDataParallel, not {type(model).__name__}")
        if model.skip_all_reduce_unused_params:
            raise InvalidArgument("the hook needs every bucket: no skip_all_reduce_unused_params")
        self._group = group or model.process_group
        self._member = Member(self._group)
        if _ranks(self._group) != _ranks(model.process_group):
            raise InvalidArgument("the group must have the ranks of the model's process group")
        parameters = _dense_parameters(model)
        self._names: dict[torch.Tensor, str] = {x: name for name, x in parameters.items()}
        self._aggregator = Aggregator(
            self._member.comm,
            {name: form_of(parameters[name]) for name in reversed(parameters)},
            op="avg" if scaler is None else "sum",
            **options,
        )
        self._promised: collections.deque[_Promise] = collections.deque()
        model.register_comm_hook(self, DDPHook._reduce)
        self._order = _Order(parameters)

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """On a team: backward passes within it only accumulate. DDP's own no_sync does so too."""
        gradients = self._team_gradients("no_sync")
        gradients.is_on = False
        try:
            yield
        finally:
            gradients.is_on = True

    def set_weight(self, weight: float) -> None:
        """On a team: how much this member's gradients count from now on, such as its tokens."""
        self._team_gradients("set_weight").weight = weight

    def _team_gradients(self, call: str) -> TeamGradients:
        if not self._on_team:
            raise InvalidArgument(f"the hook's {call} is for a team")
        return self._on_team

    @property
    def rounds(self) -> int:
        """Backward passes so far, also before a restore or by the members that this one joined."""
        return self._aggregator.rounds

    @property
    def statistics(self) -> Statistics:
        return self._aggregator.statistics

    def state_dict(self) -> dict[str, Any]:
        """This rank's residuals, by parameter, and what else a run needs to go on bit for bit."""
        return self._member.state_dict(self._aggregator, {"ordered": self._ordered})

    def load_state_dict(self, state: Mapping[str, Any] | None) -> None:
        """Collective. A rank with None is new. If any rank's state is refused, all keep theirs."""
        ordered: list[bool] = []
        load(self._aggregator, state, "ordered", ordered.append)
        if not isinstance(self._member.comm, Team):
            self._ordered = not self._member.comm.agree(not any(ordered))  # A new rank follows.

    def _reduce(self, bucket: dist.GradBucket) -> torch.futures.Future[torch.Tensor]:
        """The aggregator has buckets of its own, so that nothing depends on how DDP's change."""
        if bucket.index() == 0:
            self._promised.clear()  # Of a pass that failed.
            if self._scaler is not None:
                self._aggregator.set_weight(1 / self._scale())
        buffer = on_host = bucket.buffer()
        gradients, cost = {}, 0
        if buffer.is_sparse:
            dist.all_reduce(buffer.div_(self._group.size()), group=self._group)
        else:
            if not buffer.is_cpu:
                cost = sum(map(self._cost_of, bucket.parameters()))
                self._make_room(cost)
            settle([buffer])
            (on_host,) = to_host([buffer])
            parameters = bucket.parameters()
            parts = torch.split(on_host, [parameter.numel() for parameter in parameters])
            for parameter, part in zip(parameters, parts, strict=True):
                gradients[self._names[parameter]] = part.view(parameter.shape)
            for name in sorted(gradients, key=self._order.position):
                self._aggregator.submit(name, gradients[name])
        future: torch.futures.Future[torch.Tensor] = torch.futures.Future()
        self._promised.append(_Promise(future, buffer, on_host, [*gradients], cost))
        if bucket.is_last():
            self._finish()
        return future

    def _cost_of(self, x: torch.Tensor) -> int:
        """The aggregator makes a copy in f32 or f64, unless it is one and fills a bucket."""
        is_copied = x.itemsize < 4 or x.nbytes < self._bucket_bytes
        return x.nbytes + (x.numel() * max(x.itemsize, 4) if is_copied else 0)

    def _make_room(self, needed: int) -> None:
        """Hands back the oldest buckets, as far as the aggregator has started all their tensors."""
        started = itertools.takewhile(lambda x: x.fill == "full", self._aggregator.buckets)
        names = {name for bucket in started for name in bucket.tensors}
        while self._promised and names.issuperset(self._promised[0].names):
            if needed + sum(promise.cost for promise in self._promised) <= STAGED_BYTES:
                return
            self._keep(self._promised.popleft())

    def _finish(self) -> None:
        """DDP would wait next anyway. Here Ctrl-C works, and errors keep their type."""
        while self._promised and not self._promised[0].buffer.is_cpu:
            self._keep(self._promised.popleft())
        self._aggregator.wait()
        self._order.stop()
        if not self._ordered:
            self._aggregator.rebuild()
            self._ordered = True
        while self._promised:
            self._keep(self._promised.popleft())

    def _keep(self, promise: _Promise) -> None:
        if promise.on_host is not promise.buffer:
            self._aggregator._release(promise.names)
        # Each rank puts back its own scale. That of a rank that has joined falls behind.
        if self._scaler is not None and promise.names:
            promise.on_host.div_(self._group.size() / self._scale())
        to_device([promise.buffer], [promise.on_host])
        promise.future.set_result(promise.buffer)

    def _scale(self) -> float:
        assert self._scaler is not None
        return min(max(self._scaler.get_scale(), _LEAST_SCALE), _MOST_SCALE)


class _Order:
    """Watches the order in which a backward pass reaches the parameters.

    DDP learns that too, but anew in each process, so a resumed run could not rely on it.
    """

    def __init__(self, parameters: Mapping[str, nn.Parameter]) -> None:
        self._positions: dict[str, int] = {}
        self._handles = [
            parameter.register_hook(functools.partial(self._reach, name))  # type: ignore[no-untyped-call]
            for name, parameter in parameters.items()
        ]

    def position(self, name: str) -> int:
        return self._positions.get(name, -1)  # DDP has unused parameters ready first.

    def stop(self) -> None:
        while self._handles:
            self._handles.pop().remove()

    def _reach(self, name: str, _gradient: torch.Tensor) -> None:
        self._positions.setdefault(name, len(self._positions))


def _ranks(group: dist.ProcessGroup) -> set[int]:
    return set(dist.get_process_group_ranks(group))


def _dense_parameters(model: DistributedDataParallel) -> dict[str, nn.Parameter]:
    """Those that DDP puts in dense buckets."""
    sparse = sparse_parameters(model)
    return {
        name: parameter
        for name, parameter in model.module.named_parameters()
        if parameter.requires_grad
        and parameter not in sparse
        and name not in model.parameters_to_ignore
    }
