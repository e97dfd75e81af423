"""Joins nodes into steps, each of which has one strategy and stores only its result.

It follows XLA's own fusion roughly, so that the graph is small and holds what XLA holds in memory.
"""

import math
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field

from ringlet.jax._planning.rules import Labels, Role, Rule, replicated, rule_for
from ringlet.jax._planning.trace import Body, Node, Value

_MOST_OPERANDS = 6
_MOST_REPEATED = 16  # Nodes that are computed again for each consumer.
_MOST_NODES = 200

Use = tuple[Value, Labels]
"""A step may use one value in several ways, as in x + x.T."""


@dataclass(eq=False)
class Step:
    node: Node
    rule: Rule
    operands: list[Use] = field(default_factory=list)
    parts: list[tuple[Node, list[Use], Use | None]] = field(default_factory=list)
    """The nodes as they run, with their inputs and result. The last is `node`."""
    lengths: dict[Hashable, int] = field(default_factory=dict)
    """A label's number of parts must divide this."""

    def labels_of(self, output: Value) -> Labels:
        is_whole = len(self.rule.output) != len(output.shape)
        return (None,) * len(output.shape) if is_whole else self.rule.output


@dataclass(eq=False)
class Loop:
    node: Node
    body: Body
    program: "Program"


Program = list[Step | Loop | Node]
"""Its plain nodes are pins and barriers."""


@dataclass
class _Chain:
    """A summary of a node and its fused producers, which would all be fused into its consumers."""

    operands: set[Value]
    nodes: int = 1
    is_costly: bool = False
    is_view: bool = True


class Fuser:
    def __init__(self) -> None:
        self.unknown: set[str] = set()
        self._rules: dict[Node, Rule] = {}
        self._joined: dict[Value, tuple[Node, _Chain]] = {}

    def fuse(self, body: Body) -> Program:
        consumers: dict[Value, list[Node]] = defaultdict(list)
        stored = set(body.outputs)
        for node in body.nodes:
            if node.kind in ("pin", "barrier", "scan"):
                stored.update(node.inputs, node.params.get("constants", ()))
                continue
            self._rules[node] = self._rule_for(node)
            for value in set(node.inputs):
                consumers[value].append(node)

        program: Program = []
        for node in body.nodes:
            if node.body:
                program.append(Loop(node, node.body, self.fuse(node.body)))
            elif node not in self._rules:
                program.append(node)
            elif not stored.isdisjoint(node.outputs) or not self._join(node, consumers):
                program.append(self._step_for(node))
        return program

    def _rule_for(self, node: Node) -> Rule:
        rule = rule_for(node)
        if rule is None and any(value.is_planned for value in node.inputs + node.outputs):
            self.unknown.add(node.kind)
        return rule or replicated(node)

    def _join(self, node: Node, consumers: dict[Value, list[Node]]) -> bool:
        role = self._rules[node].role
        if role not in (Role.VIEW, Role.CHEAP, Role.COSTLY) or len(node.outputs) != 1:
            return False
        (result,) = node.outputs
        chain = _Chain(set(), 1, role is Role.COSTLY, role is Role.VIEW)
        for value in node.inputs:
            before = self._joined[value][1] if value in self._joined else _Chain({value}, 0)
            chain.operands |= {one for one in before.operands if one.is_planned}
            chain.nodes += before.nodes
            chain.is_costly |= before.is_costly and value.size >= result.size
            chain.is_view &= before.is_view

        roles = {self._rules[consumer].role for consumer in consumers[result]}
        large = [one for one in chain.operands if one.size >= result.size]
        may_repeat = len(large) <= 1 and not chain.is_costly and chain.nodes <= _MOST_REPEATED
        joins = (
            result.is_planned
            and Role.ALONE not in roles
            and (Role.PRODUCT not in roles or chain.is_view)
            and (len(consumers[result]) == 1 or may_repeat)
            and len(chain.operands) <= _MOST_OPERANDS
            and chain.nodes <= _MOST_NODES
        )
        if joins:
            self._joined[result] = node, chain
        return joins

    def _step_for(self, node: Node) -> Step:
        step = Step(node, self._rules[node])
        seen: set[Use] = set()

        def measure(value: Value, labels: Labels) -> None:
            for label, length in zip(labels, value.shape, strict=True):
                if label is not None:
                    step.lengths[label] = math.gcd(step.lengths.get(label, 0), length)

        def need(use: Use) -> Use:
            value, labels = use
            if use in seen:
                return use
            seen.add(use)
            measure(value, labels)
            if value not in self._joined:
                step.operands.append(use)
                return use
            producer = self._joined[value][0]
            rule = self._rules[producer]
            outer = dict(zip(rule.output, labels, strict=True)) | {None: None}
            for own, label in zip(rule.output, labels, strict=True):
                if own is None and label is not None:
                    step.lengths[label] = 1
            inputs = zip(producer.inputs, rule.inputs, strict=True)
            uses = [need((x, tuple(outer.get(own) for own in its))) for x, its in inputs]
            step.parts.append((producer, uses, use))
            return use

        uses = [need(use) for use in zip(node.inputs, step.rule.inputs, strict=True)]
        step.parts.append((node, uses, None))
        for output in node.outputs:
            measure(output, step.labels_of(output))
        return step
