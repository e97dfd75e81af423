"""Plans the shardings of a function, and runs it with them."""

import math
import os
import warnings
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import jax
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec
from jax.tree_util import PyTreeDef

from ringlet._errors import InvalidArgument
from ringlet.jax._planning import machine, solver
from ringlet.jax._planning.execution import Execution
from ringlet.jax._planning.fusion import Fuser
from ringlet.jax._planning.graph import Graph
from ringlet.jax._planning.layers import tie_repeated_layers
from ringlet.jax._planning.trace import Value, flatten


def _shape_of(leaf: Any) -> jax.ShapeDtypeStruct:
    aval = leaf if isinstance(leaf, jax.ShapeDtypeStruct) else jax.typeof(leaf)
    return jax.ShapeDtypeStruct(aval.shape, aval.dtype, weak_type=aval.weak_type)


def _pin_of(leaf: Any) -> NamedSharding | None:
    sharding = getattr(leaf, "sharding", None)
    return sharding if isinstance(sharding, NamedSharding) and sharding.mesh.size > 1 else None


def _children(
    tree: PyTreeDef, values: Sequence[Value]
) -> Iterator[tuple[PyTreeDef, Sequence[Value]]]:
    for child in tree.children():
        yield child, values[: child.num_leaves]
        values = values[child.num_leaves :]


def _returning(
    given: PyTreeDef,
    inputs: Sequence[Value],
    returned: PyTreeDef,
    outputs: Sequence[Value],
    donated: set[Value],
) -> list[Value | None]:
    """For each output, the input that it replaces in the next step. Those are the leaves of the
    largest subtrees that have the same structure, shapes and types: donated ones first, and then
    in their order."""

    def key_of(tree: PyTreeDef, values: Sequence[Value]) -> Hashable:
        return tree, tuple((value.shape, getattr(value.aval, "dtype", None)) for value in values)

    candidates = defaultdict(list)
    queue = deque([(given, inputs)])
    while queue:
        candidates[key_of(*queue[0])].append(queue[0][1])
        queue.extend(_children(*queue.popleft()))
    taken: set[Value] = set()

    def match(tree: PyTreeDef, values: Sequence[Value]) -> list[Value | None]:
        for found in sorted(candidates[key_of(tree, values)], key=donated.isdisjoint):
            if taken.isdisjoint(found):
                taken.update(found)
                return list(found)
        return [one for child in _children(tree, values) for one in match(*child)] or [None] * len(
            values
        )

    return match(returned, outputs)


def peak_of(compiled: Any) -> int:
    """The most bytes that a device holds, by XLA's own analysis."""
    memory = compiled.memory_analysis()
    held = memory.argument_size_in_bytes + memory.output_size_in_bytes + memory.temp_size_in_bytes
    return int(held - memory.alias_size_in_bytes)


def _warn_if_larger(compiled: Any, bound: float) -> None:
    peak = peak_of(compiled)
    if peak > bound:
        warnings.warn(
            f"XLA's program takes {peak} bytes on each device, and memory_bytes is {bound:.0f}",
            RuntimeWarning,
            stacklevel=3,
        )


class Plan:
    """A function with planned shardings. Call it as you would the function."""

    in_shardings: tuple[Any, ...]
    """For each argument, a pytree of NamedShardings."""
    out_shardings: Any
    seconds: float
    """The predicted time of a call."""
    memory_bytes: int
    """The predicted peak on each device."""
    table: str
    """What `ringlet plan` prints."""
    unknown: list[str]
    """The primitives that the planner has no rule for, and so replicates."""

    _given: Any
    _returned: Any

    def __init__(
        self, step: Callable[..., Any], mesh: Mesh | AbstractMesh, arguments: tuple[Any, ...],
        description: dict[str, Any], profile: Any, donated: Sequence[int], time_limit: float,
    ) -> None:  # fmt: skip
        paths, self._given = jax.tree.flatten_with_path(arguments)
        self._step = step
        self._shapes = jax.tree.map(_shape_of, arguments)
        # XLA's partitioner needs axes that are left to it.
        self._mesh: Any = mesh.update(axis_types=(jax.sharding.AxisType.Auto,) * len(mesh.shape))
        with self._on_mesh():
            jaxpr, results = jax.make_jaxpr(step, return_shape=True)(*self._shapes)
        self._returned = jax.tree.structure(results)
        self._body, fuser = flatten(jaxpr), Fuser()
        self._program = fuser.fuse(self._body)
        self.unknown = sorted(fuser.unknown)

        self._graph = graph = Graph(dict(mesh.shape))
        outputs = self._fill_graph(paths, donated)
        self._file = description | {
            "tensors": graph.tensors,
            "ops": graph.operations,
            "same_layout": graph.ties,
        }
        self._profile = profile
        self._unchecked_bound = description["device"].get("memory_bytes")
        self._solution = solver.Solution(self._file, profile, time_limit)
        self.table = self._solution.table
        self.seconds = self._solution.result["seconds"]["total"]
        self.memory_bytes = self._solution.result["memory"]["peak_bytes"]

        def shardings(tree: Any, values: Sequence[Value], mesh: Any) -> Any:
            return tree.unflatten(NamedSharding(mesh, self._spec_of(value)) for value in values)

        self.in_shardings = shardings(self._given, self._body.inputs, mesh)
        self.out_shardings = shardings(self._returned, outputs, mesh)
        self._places = shardings(self._given, self._body.inputs, self._mesh)
        self._is_users_mesh = self._mesh == mesh
        self._jitted = jax.jit(
            self._run,
            in_shardings=self._places,
            out_shardings=shardings(self._returned, outputs, self._mesh),
            donate_argnums=tuple(donated),
            compiler_options=machine.frugal_options(mesh) if self._solution.fenced else None,
        )

    def _fill_graph(self, paths: Sequence[Any], donated: Sequence[int]) -> list[Value]:
        """Adds the arguments, the program and the results. Returns the results' values."""
        graph = self._graph
        given_up = set()
        for value, (path, leaf) in zip(self._body.inputs, paths, strict=True):
            graph.add_input(
                value, "args" + jax.tree_util.keystr(path).replace("'", ""), _pin_of(leaf)
            )
            if path[0].idx in donated:
                given_up.add(value)
        graph.add_program(self._program)
        before = _returning(
            self._given, self._body.inputs, self._returned, self._body.outputs, given_up
        )
        outputs = [
            graph.add_output(value, like, like in given_up)
            for value, like in zip(self._body.outputs, before, strict=True)
        ]
        if not graph.operations:
            raise InvalidArgument("plan: the function computes nothing but scalars")
        tie_repeated_layers(graph)
        return outputs

    def _on_mesh(self) -> Any:
        return jax.sharding.use_abstract_mesh(self._mesh.abstract_mesh)

    def _spec_of(self, value: Value) -> PartitionSpec:
        return self._solution.spec_of(value.origin.name) if value.is_planned else PartitionSpec()

    def _check(self, arguments: tuple[Any, ...]) -> None:
        pairs = list(zip(self._body.inputs, jax.tree.leaves(arguments), strict=True))
        for value, leaf in pairs:
            if (leaf.shape, leaf.dtype) != (value.shape, value.aval.dtype):
                raise InvalidArgument(
                    f"the plan is for {value.aval.str_short()} as {value.name or 'a scalar'}, "
                    f"not {leaf.aval.str_short()}"
                )
        if any(value.aval.weak_type != leaf.aval.weak_type for value, leaf in pairs):
            results = jax.tree.leaves(jax.eval_shape(self._step, *arguments))
            if [x.dtype for x in results] != [value.aval.dtype for value in self._body.outputs]:
                raise InvalidArgument(
                    "a Python number in place of a planned array, or the reverse, would change "
                    "the types of the results; plan with what you pass"
                )

    def _run(self, *arguments: Any) -> Any:
        self._check(arguments)
        execution = Execution(self._graph, self._solution, self._mesh)
        execution.store(self._body.inputs, jax.tree.leaves(arguments))
        execution.run(self._program)
        return self._returned.unflatten(map(execution.read, self._body.outputs))

    def __call__(self, *arguments: Any) -> Any:
        """Runs the step. An argument with another sharding than the planned one is moved first."""
        if not isinstance(self._mesh, Mesh):
            raise InvalidArgument("a plan for an AbstractMesh has no devices to run on")
        if jax.tree.structure(arguments) != self._given:
            raise InvalidArgument(
                "the plan is for arguments of another structure. Static fields count too, such as "
                f"a TrainState's tx and apply_fn. It is for {self._given!s:.300}"
            )
        if self._unchecked_bound:
            _warn_if_larger(self.lower().compile(), self._unchecked_bound)
            self._unchecked_bound = None
        with self._on_mesh():
            results = self._jitted(*jax.device_put(arguments, self._places))
        return results if self._is_users_mesh else jax.device_put(results, self.out_shardings)

    def lower(self) -> Any:
        """A jax.stages.Lowered, for looking at the program or compiling it ahead of time."""
        platforms = None if isinstance(self._mesh, Mesh) else ("tpu",)
        with self._on_mesh():
            return self._jitted.trace(*self._shapes).lower(lowering_platforms=platforms)

    def save_graph(self, path: str | os.PathLike[str]) -> None:
        """Writes the file that `ringlet plan` reads."""
        solver.save(self._file, self._profile, Path(path))


def plan(
    step: Callable[..., Any],
    mesh: Mesh | AbstractMesh,
    *arguments: Any,
    memory_bytes: float | None = None,
    donate_argnums: int | Sequence[int] = (),
    across_slices: str | Sequence[str] = (),
    flops: float | None = None,
    memory_bandwidth: float | None = None,
    profile: str | os.PathLike[str] | None = None,
    time_limit: float = 60.0,
) -> Plan:
    """Chooses the shardings that make `step(*arguments)` quickest, within `memory_bytes` a device.

    The arguments are pytrees of arrays or of jax.ShapeDtypeStruct, whose shapes stay fixed. Bind
    anything else with functools.partial. An argument that has a NamedSharding keeps it.

    `donate_argnums` is as for jax.jit: a donated argument and its result count once in memory.
    `across_slices` names the mesh axes that cross slices; by default each device's slice_index
    tells. `flops` and `memory_bandwidth` are what one device does in a second, and `profile` is
    a file from `ringlet calibrate`. After `time_limit` seconds, the best plan so far is taken.
    """
    if not isinstance(mesh, Mesh | AbstractMesh):
        raise TypeError(
            f"plan: the second argument is a jax.sharding.Mesh, not {type(mesh).__name__}"
        )
    description = machine.describe(
        mesh, [across_slices] if isinstance(across_slices, str) else across_slices
    )
    numbers = {"memory_bytes": memory_bytes, "flops": flops, "memory_bandwidth": memory_bandwidth}
    for name, number in (numbers | {"time_limit": time_limit}).items():
        is_left_out = number is None and name != "time_limit"
        if not is_left_out and not (isinstance(number, Real) and 0 < float(number) < math.inf):
            raise InvalidArgument(f"plan: {name} must be a positive number, not {number!r}")
    description["device"] |= {name: float(x) for name, x in numbers.items() if x is not None}
    costs = (
        Path(profile).resolve()
        if profile
        else None
        if machine.is_on_cpus(mesh)
        else machine.ACCELERATOR_PROFILE
    )
    donated = [donate_argnums] if isinstance(donate_argnums, int) else donate_argnums
    if not all(-len(arguments) <= i < len(arguments) for i in donated):
        raise InvalidArgument(
            f"plan: donate_argnums is {donate_argnums}, of {len(arguments)} arguments"
        )
    return Plan(
        step, mesh, arguments, description, costs, [i % len(arguments) for i in donated], time_limit
    )
