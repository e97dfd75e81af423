"""A torch job as a member of a team."""

from typing import Any

import torch.distributed as dist

from ringlet.team import Team, _join_as_slice


def join(*args: Any, group: dist.ProcessGroup | None = None, **options: Any) -> Team:
    """Like ringlet.join. The ranks of `group`, or of the whole job, make one member together."""
    if not dist.is_initialized():
        return _join_as_slice(0, 1, str, *args, **options)

    def broadcast(text: str) -> str:
        texts = [text]
        dist.broadcast_object_list(texts, group=group, group_src=0)
        return texts[0]

    rank, size = dist.get_rank(group), dist.get_world_size(group)
    return _join_as_slice(rank, size, broadcast, *args, **options)
