"""The form of a state_dict: {"version": 1, "shared": {key: {...}}, "own": {key: {...}}}.

torch.distributed.checkpoint saves one copy of each key. So a group's shared state is keyed by its
lowest rank in the job, and per-rank state by that rank. After a loss, the survivors take the keys
of the group's first ranks, because a smaller job will ask for those.

The shared entry "ranks" is a tuple of the group's ranks. It may end in a dict that says where the
shards lie. If that dict had a key of its own, checkpoints that lack it would not load.
"""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

import torch
import torch.distributed as dist

from ringlet._core import Communicator
from ringlet._errors import InvalidArgument
from ringlet.aggregation import Synchroniser
from ringlet.team import Team
from ringlet.torch._backend import communicator, job_ranks

VERSION = 1

Group = dist.ProcessGroup | Communicator | Team | None
Part = dict[str, Any]


class Member:
    """This rank's place in a group, and so in a checkpoint."""

    def __init__(self, group: Group) -> None:
        # A communicator's other ranks may be of other jobs, with checkpoints of their own.
        self._is_apart = isinstance(group, Communicator | Team)
        self.comm = group if isinstance(group, Communicator | Team) else communicator(group)
        own = 0 if isinstance(self.comm, Team) else self.comm.rank  # A team's ranks change.
        self._rank = dist.get_rank() if dist.is_initialized() else own
        self._ranks = [] if isinstance(self.comm, Team) else job_ranks.get(self.comm, [])

    def state_dict(self, sync: Synchroniser, own: Part, shards: Part | None = None) -> Part:
        """Builds a state_dict from the arrays of `sync` and this rank's further entries, `own`."""
        seat, size = sync._seat
        key, ranks = self._rank, self._ranks
        if size < len(ranks):
            key, ranks = ranks[seat], ranks[:size]
        if self._is_apart:
            ranks = [key]
        place = {"first_slice": seat if self._is_apart else 0, "shards": shards}
        shared: Part = {"ranks": (*ranks, place) if shards else tuple(ranks)}
        for path, array in sync.state_dict().items():
            kind, name = path.split("/", 1)
            (own if kind == "own" else shared)[name] = torch.as_tensor(array)
        return {"version": VERSION, "shared": {str(min(ranks)): shared}, "own": {str(key): own}}


def load(
    sync: Synchroniser, state: Mapping[str, Any] | None, extra: str, take: Callable[[Any], None]
) -> None:
    """Collective. Gives the entry `extra` of any rank's state to `take`, and the rest to `sync`."""
    try:
        arrays = {} if state is None else _entries(state)
        if arrays:
            if f"own/{extra}" not in arrays:
                raise InvalidArgument(f'the state is of another method: it has no "{extra}"')
            take(arrays.pop(f"own/{extra}"))
        for name, array in arrays.items():
            if not isinstance(array, torch.Tensor) or not array.is_cpu:
                raise InvalidArgument(f'the state\'s "{name}" is not a tensor in host memory')
    except Exception:
        with contextlib.suppress(InvalidArgument):  # The others wait there, and must refuse too.
            sync.load_state_dict({"unreadable": b"?"})
        raise
    sync.load_state_dict(arrays)


def _entries(state: Any) -> Part:
    """Flattens a state to the core's names. Empty for a rank that the checkpoint lacks."""
    match state:
        case {"version": version} if version != VERSION:
            raise InvalidArgument(f"the state's format is {version}; this Ringlet reads {VERSION}")
        case {"version": _, "shared": {**shared}, "own": {**own}}:
            match [*shared.values()], [*own.items()]:
                case [{"ranks": [*ranks], **common}], [(rank, {**mine})]:
                    if rank not in [*map(str, ranks)]:  # A partial load left its part as it was.
                        return {}
                    parts = {"shared": common, "own": mine}
                    return {f"{k}/{name}": x for k in parts for name, x in parts[k].items()}
    raise InvalidArgument("the state is not from the state_dict of a Ringlet hook or optimizer")
