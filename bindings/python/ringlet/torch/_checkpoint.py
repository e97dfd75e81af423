"""Loads a distributed checkpoint on another number or size of slices than it was saved on."""

import collections
import contextlib
import os
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

from ringlet._errors import InvalidArgument
from ringlet.torch._hook import DDPHook
from ringlet.torch._optimizers import LocalSGD
from ringlet.torch._shards import Shard, shard_of
from ringlet.torch._state import Part
from ringlet.torch._tensor_state import local


def load(
    state: dict[str, Any],
    checkpoint_id: str | os.PathLike[str],
    *,
    process_group: dist.ProcessGroup | None = None,
) -> None:
    """Like torch.distributed.checkpoint.load, for a state with Ringlet's hooks or wrappers in it.

    The number and size of the slices may differ from the checkpoint's. A slice's number is its rank
    in the wrapper's `group`. Slice i gets the state of saved slice i, modulo their number, cut to
    its own shards. With another number of slices, residuals are dropped. With fewer, so are the
    steps that the missing slices took since the last round.

    It raises if the checkpoint has another model or method, or lacks a shard.

    torch's own load also works, on slices of the saved size. For more slices than were saved, give
    it `planner=DefaultLoadPlanner(allow_partial_load=True)`; the extra ranks join as new ones. A
    checkpoint from Ringlet 0.1.0 does not record where its shards lie, so load it once in that way
    and save it again.
    """
    import torch.distributed.checkpoint as dcp  # It takes a second.

    def load_as_it_is(entries: Part, **options: Any) -> None:
        dcp.load(entries, checkpoint_id=checkpoint_id, process_group=process_group, **options)  # type: ignore[attr-defined]

    ours = {key: x for key, x in state.items() if isinstance(x, DDPHook | LocalSGD)}
    own_states = {key: method.state_dict() for key, method in ours.items()}
    with _all_or_none(process_group):
        saved = {key: _Saved(checkpoint_id, key) for key in ours}
        filled = set()
        for key, method in ours.items():
            saved[key].expect_entries_of(own_states[key])
            if isinstance(method, LocalSGD) and (sources := saved[key].sources()):
                _fill(own_states[key], method, saved[key], sources)
                filled.add(key)

    if others := {key: x for key, x in state.items() if key not in ours}:
        load_as_it_is(others)
        state.update(others)
    for key, method in ours.items():
        if key in filled:
            method.load_state_dict(own_states[key])
        else:  # A hook has no shards, and a rank that it did not have is new.
            planner = dcp.DefaultLoadPlanner(allow_partial_load=isinstance(method, DDPHook))  # type: ignore[attr-defined]
            load_as_it_is({key: method}, planner=planner)


@contextlib.contextmanager
def _all_or_none(group: dist.ProcessGroup | None) -> Iterator[None]:
    """Collective. If any rank raises within it, all do."""

    def gather(text: str) -> list[Any]:
        if not dist.is_initialized():
            return []
        texts = [None] * dist.get_world_size(group)
        dist.all_gather_object(texts, text, group)
        return texts

    try:
        yield
    except BaseException as error:  # torch's CheckpointException is no Exception.
        gather(repr(error))
        raise
    for rank, text in enumerate(gather("")):
        if text:
            raise InvalidArgument(f"rank {rank} cannot load the checkpoint: {text}")


class _Source(NamedTuple):
    """What one rank saved."""

    slice: int
    shared: str
    own: str
    shards: dict[str, Shard]


class _Saved:
    """The entries of a checkpoint under one key of the state."""

    def __init__(self, checkpoint_id: str | os.PathLike[str], key: str) -> None:
        import torch.distributed.checkpoint as dcp

        self._id, self._prefix = checkpoint_id, f"{key}."
        entries = dcp.FileSystemReader(checkpoint_id).read_metadata().state_dict_metadata  # type: ignore[attr-defined]
        self._entries: Part = {
            path.removeprefix(self._prefix): entry
            for path, entry in entries.items()
            if path.startswith(self._prefix)
        }
        if "version" not in self._entries:
            raise InvalidArgument(f'the checkpoint has no Ringlet state under "{key}"')

    def expect_entries_of(self, state: Part) -> None:
        """Raises unless some saved rank has exactly the entries of `state`.

        The entries' names depend on the method and on its parameters.
        """
        for side in "shared", "own":
            saved = collections.defaultdict(set)
            for path in self._entries:
                if path.startswith(f"{side}."):
                    _, key, name = path.split(".", 2)
                    saved[key].add(name)
            (ours,) = state[side].values()
            if odd := min((names ^ ours.keys() for names in saved.values()), key=len):
                holder = "this job" if min(odd) in ours else "the checkpoint"
                raise InvalidArgument(
                    f'the checkpoint is of another model or method: only {holder} has "{min(odd)}"'
                )

    def sources(self) -> list[_Source]:
        """Lists the saved ranks, or none if the checkpoint does not record where shards lie."""
        paths = [path for path in self._entries if path.split(".")[::2] == ["shared", "ranks"]]
        return [
            _Source(
                place["first_slice"] + number,
                path.split(".")[1],
                str(rank),
                {name: Shard(*shard) for name, shard in place["shards"].items()},
            )
            for path, (*ranks, place) in self._read(paths).items()
            if isinstance(place, dict)
            for number, rank in enumerate(ranks)
            if f"own.{rank}.optimizer" in self._entries
        ]

    def state_of(self, source: _Source) -> Part:
        """Reads one rank's saved values, keyed by paths such as "shared/model/weight"."""
        keys = {"shared": f"shared.{source.shared}.", "own": f"own.{source.own}."}
        names = {
            path: f"{side}/{path.removeprefix(key)}"
            for side, key in keys.items()
            for path in self._entries
            if path.startswith(key)
        }
        return {names[path]: value for path, value in self._read([*names]).items()}

    def _read(self, paths: list[str]) -> Part:
        import torch.distributed.checkpoint as dcp

        def room(entry: Any) -> torch.Tensor | None:
            if not hasattr(entry, "size"):
                return None
            return torch.empty(entry.size, dtype=entry.properties.dtype, device="cpu")

        values = {self._prefix + path: room(self._entries[path]) for path in paths}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "torch.distributed is disabled")
            dcp.load(values, checkpoint_id=self._id, no_dist=True)  # type: ignore[attr-defined]
        return {path: values[self._prefix + path] for path in paths}


def _fill(state: Part, method: LocalSGD, saved: _Saved, sources: list[_Source]) -> None:
    """Overwrites the values in `state`, the method's own state_dict, with the saved ones."""
    ((key, own),), (shared,) = state["own"].items(), state["shared"].values()
    shards = {name: shard_of(x) for name, x in method._parameters().items()}
    sources = _needed(sources, method.sync._seat[0], key, shards)
    states = [saved.state_of(source) for source in sources]

    def fitted(name: str, find: Callable[[Part], Any]) -> Any:
        """A value of the parameter's shape is cut anew, and any other is taken whole."""
        values = [find(each) for each in states]
        parts = [(x.shards[name], value) for x, value in zip(sources, values, strict=True)]
        if all(torch.is_tensor(value) and local(value).shape == at.shape for at, value in parts):
            return shards[name].filled(name, [(at, local(value)) for at, value in parts])
        if hasattr(values[0], "placements") and values[0].ndim and parts[0][0] != shards[name]:
            raise InvalidArgument(f'the optimizer\'s state for "{name}" cannot be cut anew')
        return values[0]

    for side, part in ("shared", shared), ("own", own):
        for entry in part.keys() - {"ranks", "optimizer"}:
            path, name = f"{side}/{entry}", entry.partition("/")[2]
            part[entry] = fitted(name, lambda x: x[path]) if name else states[0][path]  # noqa: B023

    def inner(each: Part) -> Any:
        return each["own/optimizer"][0]

    names = [*shards]
    moments = {
        number: {
            entry: fitted(names[number], lambda x: inner(x)["state"][number][entry])  # noqa: B023
            for entry in entries
        }
        for number, entries in inner(states[0])["state"].items()
    }
    own["optimizer"] = (inner(states[0]) | {"state": moments},)


def _needed(sources: list[_Source], seat: int, key: str, shards: dict[str, Shard]) -> list[_Source]:
    """The ranks of one saved slice that have a part of these shards."""
    slices = sorted({source.slice for source in sources})
    mates = [source for source in sources if source.slice == slices[seat % len(slices)]]
    wholes = [(name, shard.whole) for name, shard in shards.items()]
    mates = [x for x in mates if [(name, at.whole) for name, at in x.shards.items()] == wholes]
    if same := [source for source in mates if (source.own, source.shards) == (key, shards)]:
        return same
    needed = [x for x in mates if any(at.overlap(x.shards[name]) for name, at in shards.items())]
    if not needed:
        raise InvalidArgument("the checkpoint's parameters have other shapes, or another order")
    return needed
