"""Writes a fused program as the tensors and operations of the planner's graph file."""

import math
import string
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from ringlet._errors import InvalidArgument
from ringlet.jax._planning.fusion import Loop, Program, Step, Use
from ringlet.jax._planning.rules import Labels, Role
from ringlet.jax._planning.trace import Node, Value

_FLOATS = {"float16": "f16", "bfloat16": "bf16", "float32": "f32", "float64": "f64"}
_BY_SIZE = {1: "u8", 2: "u16", 4: "u32", 8: "u64", 16: "c128"}


def _each(value: Value) -> Labels:
    return tuple(range(len(value.shape)))


def axes_in(entry: Any) -> tuple[str, ...]:
    """The mesh axes in one entry of a PartitionSpec."""
    return () if entry is None else entry if isinstance(entry, tuple) else (entry,)


class Graph:
    def __init__(self, axes: dict[str, int]) -> None:
        self.tensors: dict[str, dict[str, Any]] = {}
        self.operations: list[dict[str, Any]] = []
        self.ties: list[list[str]] = []
        self.operation_for: dict[object, str] = {}
        """Maps a step to its first result's name, and a scan's result to its write operation."""
        self._axes = axes
        self._made: set[Value] = set()
        self._inputs_of: dict[str, list[str]] = {}
        self._products: Counter[str] = Counter()

    def add_input(self, value: Value, name: str, pin: Any = None) -> None:
        if value.is_planned:
            self._add_tensor(value, name)["role"] = "input"
            self._pin(value, pin)

    def add_output(self, value: Value, like: Value | None, is_donated: bool) -> Value:
        """Gives the value that holds the output's layout."""
        if not value.is_planned:
            return value
        entry = self.tensors[self._name_of(value)]
        pin = entry.get("spec")
        if pin and not self._is_even(value, pin):  # JAX allows that only within a function.
            pin = None
        if "role" in entry or pin != entry.get("spec"):
            value = self._copy_of(value, Value(value.aval), 1)
            entry = self.tensors[value.name]
        entry["role"] = "output"
        tied = [entry]
        if like:
            given = self.tensors[like.name]
            # XLA sets the output's memory aside from the start, so it counts with the input's.
            entry["copies"], given["copies"] = 0, 1 if is_donated else 2
            if not is_donated:
                self._lend_memory(value.origin.name)
            if not pin or given.get("spec", pin) == pin:
                self.ties.append([like.name, value.origin.name])
                pin, tied = pin or given.get("spec"), [entry, given]
        for tensor in tied if pin else ():
            tensor["spec"] = pin
        return value

    def _is_even(self, value: Value, spec: Sequence[Any]) -> bool:
        parts = (math.prod(self._axes[axis] for axis in axes_in(entry)) for entry in spec)
        return all(length % n == 0 for length, n in zip(value.shape, parts, strict=True))

    def _lend_memory(self, output: str) -> None:
        """XLA keeps an operand of the same size, such as a gradient, where the output will be."""
        size = sorted(self.tensors[output]["shape"]), self.tensors[output]["dtype"]
        for operand in (self.tensors[name] for name in self._inputs_of[output]):
            if (sorted(operand["shape"]), operand["dtype"]) == size and not {
                "role",
                "copies",
            } & set(operand):
                operand["copies"] = 0
                return

    def add_program(self, program: Program, times: int = 1) -> None:
        for item in program:
            if isinstance(item, Step):
                self._add_step(item, times)
            elif isinstance(item, Loop):
                self._add_loop(item, times)
            elif item.kind == "pin":
                self._add_pin(item, times)

    def _add_tensor(self, value: Value, name: str) -> dict[str, Any]:
        kind = np.dtype(value.aval.dtype) if value.is_planned else np.dtype("float32")
        value.name = name if name not in self.tensors else f"{name}#{len(self.tensors)}"
        self.tensors[value.name] = {
            "shape": list(value.shape) if value.is_planned else [],
            "dtype": _FLOATS.get(kind.name) or _BY_SIZE[kind.itemsize],
        }
        self._made.add(value)
        return self.tensors[value.name]

    def _name_of(self, value: Value) -> str:
        if value.origin not in self._made:
            self.add_input(value.origin, "constant")
        return value.origin.name

    def _pin(self, value: Value, sharding: NamedSharding | None) -> None:
        if sharding is None:
            return
        if dict(sharding.mesh.shape) != self._axes:
            raise InvalidArgument(
                f"plan: {value.name} is pinned on a mesh of {dict(sharding.mesh.shape)}, "
                f"but the plan's is {self._axes}"
            )
        if sharding.memory_kind == "pinned_host":
            raise InvalidArgument(
                f"plan: {value.name} is in the host's memory, which is not planned"
            )
        spec = [*sharding.spec, *[None] * (len(value.shape) - len(sharding.spec))]
        spec = [None if axes is PartitionSpec.UNCONSTRAINED else axes for axes in spec]
        self.tensors[value.name]["spec"] = spec

    def _add_operation(
        self, name: str, operands: Sequence[Use], result: Use, times: int,
        lengths: dict[Hashable, int] | None = None, **more: Any,
    ) -> dict[str, Any]:  # fmt: skip
        letters: dict[Hashable, str] = {}

        def term(value: Value, labels: Labels) -> str:
            is_split = [x is not None and (lengths is None or lengths[x] > 1) for x in labels]
            return "".join(
                letters.setdefault(label, string.ascii_letters[len(letters)]) if split else "_"
                for label, split in zip(labels, is_split, strict=True)
                if value.is_planned
            )

        equation = ",".join(term(*use) for use in operands) + "->" + term(*result)
        inputs = [self._name_of(value) for value, _ in operands]
        entry = self._add_tensor(result[0], name)
        self._inputs_of[result[0].name] = inputs
        operation: dict[str, Any] = {
            "kind": "map",
            "equation": equation,
            "inputs": inputs,
            "output": result[0].name,
        }
        if lengths:
            operation["lengths"] = {letter: lengths[label] for label, letter in letters.items()}
        self.operations.append(operation | more | ({"times": times} if times > 1 else {}))
        return entry

    def _add_step(self, step: Step, times: int) -> None:
        operands = [use for use in step.operands if use[0].is_planned]
        more: dict[str, Any] = {}
        if step.rule.role is Role.PRODUCT and operands:
            more = {"kind": "einsum", "flops": step.rule.flops}
            for name in {self._name_of(value) for value, _ in operands}:
                self._products[name] += 1
                # Such as the input of three projections, which XLA gathers once.
                if self._products[name] > 2 and "role" not in self.tensors[name]:
                    self.tensors[name]["settled"] = True
        for output in step.node.outputs:
            if not operands and not output.is_planned:
                continue
            labels = step.labels_of(output)
            entry = self._add_operation(
                step.node.kind, operands, (output, labels), times, step.lengths, **more
            )
            self.operation_for.setdefault(step, output.name)
            # JAX cannot pass a partial sum on.
            if output.is_planned and any(
                n > 1 and x not in labels for x, n in step.lengths.items()
            ):
                entry["settled"] = True

    def _copy_of(self, value: Value, copy: Value, times: int) -> Value:
        self._add_operation("copy", [(value, _each(value))], (copy, _each(copy)), times)
        return copy

    def _add_pin(self, node: Node, times: int) -> None:
        self._pin(self._copy_of(node.inputs[0], node.outputs[0], times), node.params["sharding"])

    def _add_loop(self, loop: Loop, times: int) -> None:
        """Adds a scan's body once, with its cost counted for all iterations.

        A stacked result exists from the start. An operation with a dummy result stands for each
        iteration's write to it.
        """
        node, body = loop.node, loop.body
        carries, rounds = node.params["num_carry"], times * max(node.params["length"], 1)

        def stacked(value: Value) -> Use:
            return value, (None, *_each(value)[:-1])

        for i, (outer, inner) in enumerate(zip(node.inputs, body.inputs, strict=True)):
            if inner.is_planned and i < carries:
                node.outputs[i].same_as = self._copy_of(outer, inner, times)
            elif inner.is_planned and not outer.is_planned:  # There are no rounds.
                self._add_operation("slice", [], (inner, _each(inner)), times)
            elif inner.is_planned:
                self._add_operation("slice", [stacked(outer)], (inner, _each(inner)), times)
        for result in node.outputs[carries:]:
            if result.is_planned:
                labels = (
                    stacked(result)[1]
                    if result.size > result.shape[0]
                    else (None,) * len(result.shape)
                )
                self._add_operation("stack", [], (result, labels), times)
        self.add_program(loop.program, rounds)

        for i, (result, part) in enumerate(zip(node.outputs, body.outputs, strict=True)):
            if part.is_planned and result.is_planned:
                target = (result, _each(result)) if i < carries else stacked(result)
                written = Value(np.float32(0))
                fetches = [rounds if i < carries else times, rounds]
                self._add_operation(
                    "write", [target, (part, _each(part))], (written, ()), times, fetches=fetches
                )
                self.operation_for[result] = written.name
        for value in [*node.inputs[carries:], *node.params["constants"], *node.outputs]:
            if value.is_planned and self.operations:
                self.tensors[self._name_of(value)]["until"] = self.operations[-1]["output"]
