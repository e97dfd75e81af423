"""Turns a jaxpr into one flat list of nodes, in which only scans nest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
from jax.extend import core
from jax.sharding import NamedSharding

_CALLS = {"jit", "closed_call", "core_call", "custom_jvp_call", "custom_vjp_call", "remat2"}
_NO_CONSTANT = object()


@dataclass(eq=False)
class Value:
    aval: Any
    constant: Any = _NO_CONSTANT
    name: str = ""
    same_as: "Value | None" = None
    """For a barrier's result, the value whose memory it shares."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(getattr(self.aval, "shape", ()))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_constant(self) -> bool:
        return self.constant is not _NO_CONSTANT

    @property
    def is_planned(self) -> bool:
        """Scalars and random keys are replicated, and stay out of the graph."""
        if self.size <= 1 or self.aval.dtype == jax.dtypes.float0:
            return False
        return not jax.dtypes.issubdtype(self.aval.dtype, jax.dtypes.extended)

    @property
    def origin(self) -> "Value":
        return self.same_as.origin if self.same_as else self


@dataclass(eq=False)
class Body:
    inputs: list[Value]
    nodes: list["Node"] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)


@dataclass(eq=False)
class Node:
    """A primitive, or one of "pin", "barrier" and "scan"."""

    kind: str
    inputs: list[Value]
    outputs: list[Value]
    params: dict[str, Any] = field(default_factory=dict)
    equation: Any = None
    body: Body | None = None


def flatten(closed: core.ClosedJaxpr) -> Body:
    body = Body([Value(var.aval) for var in closed.jaxpr.invars])
    body.outputs = _inline(closed, body.inputs, body.nodes)
    _drop_unused(body)
    return body


def _inline(called: Any, inputs: Sequence[Value], nodes: list[Node]) -> list[Value]:
    jaxpr = getattr(called, "jaxpr", called)
    values = dict(zip(jaxpr.invars, inputs, strict=True))
    for var, constant in zip(jaxpr.constvars, getattr(called, "consts", ()), strict=True):
        values[var] = Value(var.aval, constant)

    def read(var: Any) -> Value:
        return Value(var.aval, var.val) if isinstance(var, core.Literal) else values[var]

    for equation in jaxpr.eqns:
        outputs = _add(equation, [read(var) for var in equation.invars], nodes)
        values.update(zip(equation.outvars, outputs, strict=True))
    return [read(var) for var in jaxpr.outvars]


def _add(equation: Any, inputs: list[Value], nodes: list[Node]) -> list[Value]:
    kind, params = equation.primitive.name, equation.params
    if kind == "sharding_constraint":
        return _pinned(inputs, [params["sharding"]], nodes)
    if kind == "optimization_barrier":
        return _behind_barrier(inputs, nodes)
    if kind in _CALLS:
        # The barrier keeps XLA from taking the forward pass's values for those computed again.
        if params.get("differentiated") and params["prevent_cse"]:
            inputs = _behind_barrier(inputs, nodes)
        inputs = _pinned(inputs, params.get("in_shardings"), nodes)
        outputs = _inline(params.get("jaxpr") or params["call_jaxpr"], inputs, nodes)
        return _pinned(outputs, params.get("out_shardings"), nodes)

    node = Node(kind, inputs, [Value(var.aval) for var in equation.outvars], params, equation)
    if kind == "scan":
        # The body reads its constants from outside, so it has only carries and slices as inputs.
        constants, node.inputs = inputs[: params["num_consts"]], inputs[params["num_consts"] :]
        node.body = Body([Value(aval) for aval in params["jaxpr"].in_avals[len(constants) :]])
        node.body.outputs = _inline(params["jaxpr"], constants + node.body.inputs, node.body.nodes)
        node.params = params | {"constants": constants}
    nodes.append(node)
    return node.outputs


def _pinned(values: list[Value], shardings: Sequence[Any] | None, nodes: list[Node]) -> list[Value]:
    values = list(values)
    for i, sharding in enumerate(shardings or ()):
        if isinstance(sharding, NamedSharding) and values[i].is_planned:
            nodes.append(Node("pin", [values[i]], [Value(values[i].aval)], {"sharding": sharding}))
            values[i] = nodes[-1].outputs[0]
    return values


def _behind_barrier(values: list[Value], nodes: list[Node]) -> list[Value]:
    nodes.append(Node("barrier", values, [Value(one.aval, same_as=one) for one in values]))
    return nodes[-1].outputs


def _has_effects(node: Node) -> bool:
    return bool(node.equation and node.equation.effects)


def _drop_unused(body: Body) -> None:
    needed, kept = set(body.outputs), []
    for node in reversed(body.nodes):
        if _has_effects(node) or not needed.isdisjoint(node.outputs):
            kept.append(node)
            needed.update(node.inputs, node.params.get("constants", ()))
            if node.body:
                _drop_unused(node.body)
    body.nodes = kept[::-1]
