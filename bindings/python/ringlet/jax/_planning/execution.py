"""Runs a fused program, with each step's operands and result in their planned layouts."""

import math
from collections.abc import Sequence
from typing import Any

import jax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ringlet.jax._planning.fusion import Loop, Program, Step, Use
from ringlet.jax._planning.graph import Graph, axes_in
from ringlet.jax._planning.rules import Role
from ringlet.jax._planning.solver import Solution
from ringlet.jax._planning.trace import Node, Value


def _bind(node: Node, inputs: Sequence[Any]) -> list[Any]:
    primitive = node.equation.primitive
    with node.equation.ctx.manager:
        results = primitive.bind(*inputs, **primitive.get_bind_params(node.params))
    return list(results) if primitive.multiple_results else [results]


def _scatters(partial: list[str], wanted: PartitionSpec) -> dict[int, tuple[str, ...]]:
    """For each dimension, the summed axes that are to split it further."""
    summed = (tuple(axis for axis in axes_in(entry) if axis in partial) for entry in wanted)
    return {d: axes for d, axes in enumerate(summed) if axes}


class Execution:
    def __init__(self, graph: Graph, solution: Solution, mesh: Mesh) -> None:
        self._graph = graph
        self._solution = solution
        self._mesh = mesh
        self._arrays: dict[Value, Any] = {}

    def read(self, value: Value) -> Any:
        return value.constant if value.is_constant else self._arrays[value]

    def store(self, values: Sequence[Value], arrays: Sequence[Any]) -> None:
        for value, array in zip(values, arrays, strict=True):
            self._arrays[value] = self._placed(value, array)

    def run(self, program: Program) -> None:
        for item in program:
            if isinstance(item, Step):
                self._run_step(item)
            elif isinstance(item, Loop):
                self._run_loop(item)
            else:
                arrays = [self.read(value) for value in item.inputs]
                is_pin = item.kind == "pin"
                self.store(item.outputs, arrays if is_pin else jax.lax.optimization_barrier(arrays))

    def _in(self, spec: PartitionSpec, array: Any) -> Any:
        return jax.lax.with_sharding_constraint(array, NamedSharding(self._mesh, spec))

    def _placed(self, value: Value, array: Any) -> Any:
        if not value.is_planned or not value.origin.name:
            return array
        return self._in(self._solution.spec_of(value.origin.name), array)

    def _run_step(self, step: Step) -> None:
        name = self._graph.operation_for.get(step)
        arrays = {use: self.read(use[0]) for use in step.operands}
        planned = [use for use in step.operands if use[0].is_planned]
        specs = {use: PartitionSpec() for use in step.operands}
        if name in self._solution.fenced:
            arrays.update(
                zip(
                    planned,
                    jax.lax.optimization_barrier([arrays[use] for use in planned]),
                    strict=True,
                )
            )
        for argument, use in enumerate(planned):
            moved = self._solution.moved_to(name or "", argument)
            specs[use] = self._solution.spec_of(use[0].origin.name) if moved is None else moved
            if moved is not None:
                arrays[use] = self._in(moved, arrays[use])

        result = step.node.outputs[0] if step.node.outputs else None
        if step.rule.role is Role.PRODUCT and result and result.is_planned:
            made, partial = self._solution.as_made(result.name)
            scatters = _scatters(partial, self._solution.spec_of(result.name))
            if scatters and all(
                result.shape[d] % math.prod(self._mesh.shape[x] for x in axes_in(made[d]) + axes)
                == 0
                for d, axes in scatters.items()
            ):
                product = self._multiply_and_scatter(step, arrays, specs, made, partial, scatters)
                self.store([result], [product])
                return
        results = self._compute(step, arrays)
        for i, output in enumerate(step.node.outputs):
            if output.is_planned:
                results[i] = self._in(self._solution.as_made(output.name)[0], results[i])
        self.store(step.node.outputs, results)

    @staticmethod
    def _compute(step: Step, arrays: dict[Use, Any]) -> list[Any]:
        for node, uses, made in step.parts:
            results = _bind(node, [arrays[use] for use in uses])
            if made:
                arrays[made] = results[0]
        return results

    def _multiply_and_scatter(
        self, step: Step, arrays: dict[Use, Any], specs: dict[Use, PartitionSpec],
        made: PartitionSpec, partial: list[str], scatters: dict[int, tuple[str, ...]],
    ) -> Any:  # fmt: skip
        """Computes a product and reduce-scatters it explicitly.

        Left alone, XLA may allreduce the whole product and then keep a part, at twice the bytes.
        """
        *views, (product, uses, _) = step.parts
        axes_of = {
            label: axes for use in specs for label, axes in zip(use[1], specs[use], strict=False)
        }
        for node, inputs, view in views:
            if view:
                arrays[view] = _bind(node, [arrays[use] for use in inputs])[0]
        rest = tuple(
            axis for axis in partial if all(axis not in axes for axes in scatters.values())
        )

        def on_each_device(*operands: Any) -> Any:
            result = product.equation.primitive.bind(*operands, **product.params)
            for d, axes in scatters.items():
                result = jax.lax.psum_scatter(result, axes, scatter_dimension=d, tiled=True)
            return jax.lax.psum(result, rest) if rest else result

        return jax.shard_map(
            on_each_device,
            mesh=self._mesh,
            in_specs=tuple(
                PartitionSpec(*(axes_of.get(label) for label in use[1])) for use in uses
            ),
            out_specs=PartitionSpec(
                *((*axes_in(x), *scatters.get(d, ())) or None for d, x in enumerate(made))
            ),
            check_vma=False,
        )(*(arrays[use] for use in uses))

    def _run_loop(self, loop: Loop) -> None:
        node, body = loop.node, loop.body
        carries = node.params["num_carry"]

        def one_round(carried: list[Any], slices: list[Any]) -> tuple[list[Any], list[Any]]:
            self.store(body.inputs, carried + slices)
            self.run(loop.program)
            results = [self.read(value) for value in body.outputs]
            for i, (whole, part) in enumerate(zip(node.outputs, body.outputs, strict=True)):
                if part.is_planned and whole.is_planned:
                    spec = self._solution.spec_of(whole.origin.name)
                    results[i] = self._in(
                        spec if i < carries else PartitionSpec(*spec[1:]), results[i]
                    )
            return results[:carries], results[carries:]

        arrays = [self.read(value) for value in node.inputs]
        first = [
            self._placed(value, array)
            for value, array in zip(body.inputs[:carries], arrays, strict=False)
        ]
        options = {name: node.params[name] for name in ("length", "reverse", "unroll")}
        last, stacked = jax.lax.scan(one_round, first, arrays[carries:], **options)
        self.store(node.outputs, last + stacked)
