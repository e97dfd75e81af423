"""Has `ringlet plan` solve a graph. Only that command links the solver."""

import json
import math
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from jax.sharding import PartitionSpec

from ringlet._errors import InvalidArgument, SystemFailure, Timeout
from ringlet._paths import PACKAGE
from ringlet.jax._planning.graph import axes_in


def _spec(layout: dict[str, Any]) -> PartitionSpec:
    return PartitionSpec(*(tuple(x) if isinstance(x, list) else x for x in layout["spec"]))


def save(graph: dict[str, Any], profile: Any, path: Path) -> None:
    """Writes a graph file. A profile that is a dict is written to a file beside it."""
    if isinstance(profile, dict):
        path.with_suffix(".profile.json").write_text(json.dumps(profile))
        profile = path.with_suffix(".profile.json").name
    path.write_text(json.dumps(graph | ({"profile": str(profile)} if profile else {}), indent=1))


class Solution:
    def __init__(self, graph: dict[str, Any], profile: Any, time_limit: float) -> None:
        with tempfile.TemporaryDirectory() as folder:
            save(graph, profile, Path(folder, "graph.json"))
            options = "--json", "--table", "table", "--time-limit", f"{time_limit:.3f}s"
            command = [str(PACKAGE / "bin/ringlet"), "plan", "graph.json", *options]
            run = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
            if not run.stdout:
                problem = run.stderr.removeprefix("ringlet: ").strip()
                is_input = problem.startswith(("graph.json", str(profile))) or "limit" in problem
                raise (InvalidArgument if is_input else SystemFailure)(f"plan: {problem}")
            self.table = Path(folder, "table").read_text()
        self.result = json.loads(run.stdout)
        if self.result["status"] == "unknown":
            raise Timeout(f"plan: there is no plan after {time_limit:g} s; raise time_limit")
        if self.result["status"] == "infeasible":
            raise InvalidArgument(f"plan: {self.result['reason']}")
        self._edges = {(one["operation"], one["argument"]): one for one in self.result["edges"]}
        self.fenced = self._fences(graph)
        """The operations whose moves XLA must neither make early nor keep for a later use."""

    def _fences(self, graph: dict[str, Any]) -> set[str]:
        """Chooses the operations whose gathers need a barrier to stay within the memory bound.

        XLA gathers a tensor early, and once for all its uses. That is quicker, so it is allowed
        while there is memory to spare.
        """
        spare = graph["device"].get("memory_bytes", math.inf) - self.result["memory"]["peak_bytes"]
        sizes = dict(zip(graph["mesh"]["axes"], graph["mesh"]["shape"], strict=True))
        inputs = {operation["output"]: operation["inputs"] for operation in graph["ops"]}
        kept, fenced = set(), set()
        for (operation, argument), edge in self._edges.items():
            before, after = (
                math.prod(sizes[axis] for entry in _spec(edge[end]) for axis in axes_in(entry))
                for end in ("from", "to")
            )
            if argument is None or after >= before:
                continue
            name = inputs[operation][argument]
            tensor = graph["tensors"][name]
            size = math.prod(tensor["shape"]) * int(tensor["dtype"].lstrip("bcfu")) / 8 / after
            if (name, after) not in kept and size <= spare:
                kept.add((name, after))
                spare -= size
            if (name, after) not in kept:
                fenced.add(operation)
        return fenced

    def spec_of(self, name: str) -> PartitionSpec:
        return _spec(self.result["tensors"][name])

    def as_made(self, name: str) -> tuple[PartitionSpec, list[str]]:
        """A result's layout as its operation makes it, and the axes still to be summed over."""
        settling = self._edges.get((name, None))
        return (
            (_spec(settling["from"]), settling["from"]["partial"])
            if settling
            else (self.spec_of(name), [])
        )

    def moved_to(self, operation: str, argument: int) -> PartitionSpec | None:
        edge = self._edges.get((operation, argument))
        return _spec(edge["to"]) if edge else None
