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

# Many NaN steps can push a scale beyond these bounds, where its inverse is unusable as a weight.
_LEAST_SCALE, _MOST_SCALE = 2.0**-96, 2.0**120

STAGED_BYTES = 64 << 20  # The most host memory for copies of a device's gradients.


class _Promise(NamedTuple):
    """One of DDP's buckets."""

    future: torch.futures.Future[torch.Tensor]
    buffer: torch.Tensor
    on_host: torch.Tensor
    names: list[str]
    cost: int
    """In bytes of host memory."""


class DDPHook:
    """Sends a DDP model's gradients through a codec, with error feedback. All ranks make one.

    The hook registers itself on `model`. Its buckets follow the order of the first backward pass,
    and travel while the pass goes on.

    - `codec`: a codec's text, or a dict of them by the names in `model.module`. Parameters that the
      dict omits are sent as they are. By default a codec compresses only links between hosts.
    - `scaler`: your GradScaler, if any. The codec then sees unscaled gradients, so the residuals
      stay right when the scale changes. An overflow on one rank shows on all, and leaves the
      residuals unchanged.
    - `group`: a "ringlet" process group with the model's ranks, if the model's own has another
      backend. Or a team; see below.
    - `feedback`, `bucket_bytes`, `seed`, `name`: as for ringlet.Aggregator.

    DDP's no_sync, join, static_graph, find_unused_parameters and gradient_as_bucket_view work, and
    join divides by the full number of ranks. skip_all_reduce_unused_params and complex parameters
    are refused. Sparse gradients are averaged without a codec. backward() raises Ringlet's errors,
    such as PeerLost; make a new model and hook after one.

    On a team, the model may be any module. The hook registers it and the scaler, and you register
    the optimizer. Gradients are averaged over the team at the end of each backward pass, after
    whatever DDP does within the slice.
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
        """On a team, makes backward passes only accumulate gradients, like DDP's own no_sync."""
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
        """The rounds so far, including those before a restore or before this member joined."""
        return self._aggregator.rounds

    @property
    def statistics(self) -> Statistics:
        """This rank's rounds, times and bytes so far."""
        return self._aggregator.statistics

    def state_dict(self) -> dict[str, Any]:
        """This rank's residuals, by parameter, and what else a run needs to go on bit for bit."""
        return self._member.state_dict(self._aggregator, {"ordered": self._ordered})

    def load_state_dict(self, state: Mapping[str, Any] | None) -> None:
        """Collective. A rank that passes None joins as a new one.

        If any rank's state is refused, all ranks raise and keep their state.
        """
        ordered: list[bool] = []
        load(self._aggregator, state, "ordered", ordered.append)
        if not isinstance(self._member.comm, Team):
            self._ordered = not self._member.comm.agree(not any(ordered))  # A new rank follows.

    def _reduce(self, bucket: dist.GradBucket) -> torch.futures.Future[torch.Tensor]:
        """DDP's hook. The aggregator has its own buckets, so DDP may rebuild its buckets freely."""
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
        """The host memory for one gradient, in bytes.

        The aggregator adds a copy in f32 or f64, unless the tensor has such a type and fills a
        bucket.
        """
        is_copied = x.itemsize < 4 or x.nbytes < self._bucket_bytes
        return x.nbytes + (x.numel() * max(x.itemsize, 4) if is_copied else 0)

    def _make_room(self, needed: int) -> None:
        """Returns the oldest buckets to the device until `needed` more bytes fit on the host.

        It stops at a bucket with a tensor that the aggregator has not started to send.
        """
        started = itertools.takewhile(lambda x: x.fill == "full", self._aggregator.buckets)
        names = {name for bucket in started for name in bucket.tensors}
        while self._promised and names.issuperset(self._promised[0].names):
            if needed + sum(promise.cost for promise in self._promised) <= STAGED_BYTES:
                return
            self._keep(self._promised.popleft())

    def _finish(self) -> None:
        """Waits here rather than in DDP, so that Ctrl-C works and errors keep their type."""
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
        """Keeps a promise: hands a bucket's result to DDP."""
        if promise.on_host is not promise.buffer:
            self._aggregator._release(promise.names)
        # Each rank restores its own scale, because that of a rank in DDP's join() lags behind.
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
    """The parameters that DDP puts in dense buckets."""
    sparse = sparse_parameters(model)
    return {
        name: parameter
        for name, parameter in model.module.named_parameters()
        if parameter.requires_grad
        and parameter not in sparse
        and name not in model.parameters_to_ignore
    }
