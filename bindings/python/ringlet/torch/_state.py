"""The form of a state_dict: {"version": 1, "shared": {key: {...}}, "own": {key: {...}}}.

torch.distributed.checkpoint keeps one rank's value of each key. So what a group shares is under its
lowest rank in the job, and what a rank has alone is under that rank.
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
from ringlet.torch._backend import communicator

VERSION = 1

Group = dist.ProcessGroup | Communicator | Team | None
Part = dict[str, Any]


class Member:
    """This rank's place in a group, and so in a checkpoint."""

    def __init__(self, group: Group) -> None:
        self.comm: Communicator | Team
        if isinstance(group, Communicator | Team):
            self.comm = group
            own = group.rank if isinstance(group, Communicator) else 0  # A team's ranks change.
            self._rank = dist.get_rank() if dist.is_initialized() else own
            # Its other ranks may be of other jobs, with checkpoints of their own.
            self._ranks = [self._rank]
        else:
            self.comm = communicator(group)
            self._rank = dist.get_rank()
            self._ranks = dist.get_process_group_ranks(group)

    def state_dict(self, sync: Synchroniser, own: Part) -> dict[str, Any]:
        """The arrays of `sync`, and more of this rank's."""
        shared: Part = {"ranks": tuple(self._ranks)}
        for path, array in sync.state_dict().items():
            kind, name = path.split("/", 1)
            (own if kind == "own" else shared)[name] = torch.from_numpy(array)
        return {
            "version": VERSION,
            "shared": {str(min(self._ranks)): shared},
            "own": {str(self._rank): own},
        }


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
    """By the core's names. A rank that the checkpoint does not know has none."""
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
