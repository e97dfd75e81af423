"""Shares the sending among a slice's replicas, so that each tensor leaves the slice once."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
import torch.distributed as dist

from ringlet import aggregation
from ringlet._errors import InvalidArgument, attempt
from ringlet.torch._devices import to_host

Tensors = Mapping[str, torch.Tensor]

_BROADCAST_BYTES = 8 << 20


class Replicas:
    """Gives each parameter that all ranks of `group` hold alike to one of them, its sender."""

    def __init__(self, parameters: Tensors, group: dist.ProcessGroup) -> None:
        if not isinstance(group, dist.ProcessGroup):
            raise InvalidArgument(f"replicas must be a process group, not {group!r}")
        self.group = group
        ranks = set(dist.get_process_group_ranks(group))
        common = [name for name, x in parameters.items() if _is_alike_on(ranks, x)]
        loads = [0] * group.size()
        self._senders: dict[str, int] = {}
        if len(common) < len(loads):  # A rank would be left with nothing, and so with no rounds.
            return
        for name in sorted(common, key=lambda name: -parameters[name].nbytes):
            self._senders[name] = sender = loads.index(min(loads))
            loads[sender] += parameters[name].nbytes + 1

    def is_own(self, name: str) -> bool:
        return self._senders.get(name, self.group.rank()) == self.group.rank()

    def own(self, named: Mapping[str, Any]) -> dict[str, Any]:
        return {name: x for name, x in named.items() if self.is_own(name)}

    def spread(self, tensors: Tensors) -> None:
        """Collective. Broadcasts each tensor from its sender to the other replicas."""
        for rank in range(self.group.size()):
            sent = [x.detach() for name, x in tensors.items() if self._senders.get(name) == rank]
            if sent:
                dist._broadcast_coalesced(self.group, sent, _BROADCAST_BYTES, rank)  # type: ignore[attr-defined]

    def expect_alike(self, tensors: Tensors) -> None:
        """Collective. Refuses tensors that differ between replicas.

        spread would otherwise overwrite a tensor that was sharded by hand with another rank's
        shard.
        """
        sums = {name: str(tensors[name].detach().float().sum().item()) for name in self._senders}
        for theirs in self.gather(sums):
            for name in (name for name in sums if theirs.get(name) != sums[name]):
                raise InvalidArgument(f'the replicas differ in "{name}"; a shard must be a DTensor')

    def share(self, error: Exception | None) -> None:
        """Collective. If any replica has an error, all raise."""
        errors = [*filter(None, self.gather(error))]
        if errors:
            raise error or errors[0]

    def gather(self, own: Any) -> list[Any]:
        everybodys: list[Any] = [None] * self.group.size()
        dist.all_gather_object(everybodys, own, self.group)
        return everybodys


class ReplicatedSteps:
    """Wraps a local-step method, such as ringlet.LocalSGD, whose sending the replicas share."""

    def __init__(
        self,
        make: Callable[..., aggregation.LocalSGD],
        replicas: Replicas,
        comm: Any,
        tensors: Tensors,
        local_steps: int,
        codec: aggregation.Codecs = None,
        **options: Any,
    ) -> None:
        self._replicas, self._tensors = replicas, tensors
        codecs = replicas.own(aggregation._codecs(codec, dict(tensors)))
        replicas.expect_alike(tensors)

        def make_core() -> None:
            self._core = make(comm, replicas.own(tensors), local_steps, codec=codecs, **options)

        replicas.share(attempt(make_core))
        replicas.spread(tensors)

    def __getattr__(self, name: str) -> Any:
        if name in ("save", "load", "set_control"):
            raise InvalidArgument(f"with replicas, there is no sync.{name}")
        found = getattr(self._core, name)

        def spreading(*arguments: Any, **options: Any) -> Any:
            results: list[Any] = []
            error = attempt(lambda: results.append(found(*arguments, **options)))
            if error or results[0] is not False:  # Only a step without a round returns False.
                self._replicas.share(error)
                self._replicas.spread(self._tensors)
            return results[0]

        return spreading if name in ("step", "synchronise", "join") else found

    def correct(self, grads: Tensors) -> None:
        self._core.correct(self._replicas.own(grads))
        self._replicas.spread(grads)

    def state_dict(self) -> dict[str, Any]:
        """Collective. Each replica gets the whole state, as if it sent all tensors itself."""
        own = self._core.state_dict()
        return {
            path: x for state in [*self._replicas.gather(own), own] for path, x in state.items()
        }

    def load_state_dict(self, state: Mapping[str, Any] | None) -> None:
        own = {
            path: x
            for path, x in (state or {}).items()
            if self._replicas.is_own("".join(path.split("/", 2)[2:]))
        }
        parameters = self._replicas.own(self._tensors)
        copies = to_host([x.detach().clone() for x in parameters.values()])
        before = self._core.state_dict()
        before |= {f"own/parameters/{name}": x for name, x in zip(parameters, copies, strict=True)}
        error = attempt(lambda: self._core.load_state_dict(own))
        try:
            self._replicas.share(error)
        except InvalidArgument:
            if not error:
                self._core.load_state_dict(before)
            raise
        self._replicas.spread(self._tensors)


def _is_alike_on(ranks: set[int], parameter: Any) -> bool:
    return not any(
        len(ranks.intersection(dist.get_process_group_ranks(parameter.device_mesh.get_group(axis))))
        > 1
        for axis, placement in enumerate(getattr(parameter, "placements", ()))
        if not placement.is_replicate()
    )
