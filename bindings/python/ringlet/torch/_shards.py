"""Where a rank's part of a parameter lies in the whole."""

from typing import Any, NamedTuple

import torch

from ringlet._errors import InvalidArgument

Shape = tuple[int, ...]


class Shard(NamedTuple):
    whole: Shape
    corner: Shape
    shape: Shape

    def overlap(self, other: "Shard") -> tuple[slice | Any, ...] | None:
        """The index, within this shard, of the elements that both have."""
        index = []
        for first, size, other_first, other_size in zip(*self[1:], *other[1:], strict=True):
            start, stop = max(first, other_first), min(first + size, other_first + other_size)
            if start >= stop:
                return None
            index.append(slice(start - first, stop - first))
        return (*index, ...)

    def filled(self, name: str, parts: list[tuple["Shard", torch.Tensor]]) -> torch.Tensor:
        """Assembles this shard's values from the overlapping `parts` of other shards."""
        values = torch.empty(self.shape, dtype=parts[0][1].dtype, device="cpu")
        known = torch.zeros(self.shape, dtype=torch.bool, device="cpu")
        for other, given in parts:
            if (here := self.overlap(other)) and (there := other.overlap(self)):
                new, seen = given[there].cpu(), known[here]
                if not torch.allclose(values[here][seen], new[seen], 0, 0, equal_nan=True):
                    raise InvalidArgument(
                        f'the ranks of a saved slice differ in "{name}"; '
                        "if they are different parameters, give them different names"
                    )
                values[here], known[here] = new, True
        if not known.all():
            raise InvalidArgument(f'the checkpoint has only a part of "{name}"')
        return values


def shard_of(parameter: Any) -> Shard:
    whole = tuple(parameter.shape)
    if not hasattr(parameter, "placements"):
        return Shard(whole, (0,) * len(whole), whole)
    (chunk,) = parameter.__create_chunk_list__()
    return Shard(whole, tuple(chunk.offsets), tuple(chunk.sizes))
