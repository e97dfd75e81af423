"""Lets the ranks of a slice that hold the same tensors take turns, so that each leaves it once."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
import torch.distributed as dist

from ringlet import aggregation
from ringlet._errors import InvalidArgument

Tensors = Mapping[str, torch.Tensor]

_BROADCAST_BYTES = 8 << 20


class Replicas:
    """Gives each parameter that all ranks of `group` hold alike to one of them, its sender."""

    def __init__(self, parameters: Tensors, group: dist.ProcessGroup) -> None:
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
        """Collective. Each tensor becomes its sender's."""
        for rank in range(self.group.size()):
            if sent := [
                x.detach() for name, x in tensors.items() if self._senders.get(name) == rank
            ]:
                dist._broadcast_coalesced(self.group, sent, _BROADCAST_BYTES, rank)  # type: ignore[attr-defined]


class ReplicatedSteps:
    """Stands for a ringlet.LocalSGD, or one of its kind, whose work the replicas share."""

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
        self._core = make(comm, replicas.own(tensors), local_steps, codec=codecs, **options)
        replicas.spread(tensors)

    def __getattr__(self, name: str) -> Any:
        if name in ("save", "load", "set_control"):
            raise InvalidArgument(f"with replicas, there is no sync.{name}")
        found = getattr(self._core, name)

        def spreading(*arguments: Any, **options: Any) -> Any:
            if (result := found(*arguments, **options)) is not False:
                self._replicas.spread(self._tensors)
            return result

        return spreading if name in ("step", "synchronise", "join") else found

    def correct(self, grads: Tensors) -> None:
        self._core.correct(self._replicas.own(grads))
        self._replicas.spread(grads)

    def state_dict(self) -> dict[str, Any]:
        """Collective. It is whole on each replica, as if there were no others."""
        own = self._core.state_dict()
        states: list[Any] = [None] * self._replicas.group.size()
        dist.all_gather_object(states, own, self._replicas.group)
        return {path: x for state in [*states, own] for path, x in state.items()}

    def load_state_dict(self, state: Mapping[str, Any] | None) -> None:
        is_own = self._replicas.is_own
        own = {
            path: x for path, x in (state or {}).items() if is_own("".join(path.split("/", 2)[2:]))
        }
        self._core.load_state_dict(own)
        self._replicas.spread(self._tensors)


def _is_alike_on(ranks: set[int], parameter: Any) -> bool:
    return not any(
        len(ranks.intersection(dist.get_process_group_ranks(parameter.device_mesh.get_group(axis))))
        > 1
        for axis, placement in enumerate(getattr(parameter, "placements", ()))
        if not placement.is_replicate()
    )
