"""How each primitive's operands may be split.

A rule gives every dimension of the inputs and the output a label. Dimensions with one label are
split alike, and one without stays whole. A label that the output lacks is summed over.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from enum import Enum

from ringlet.jax._planning.trace import Node, Value

Labels = tuple[Hashable | None, ...]


class Role(Enum):
    """How XLA fuses a primitive with its producers and consumers."""

    VIEW = "It only renumbers, so any consumer takes it in."
    CHEAP = "It joins its consumers, even if it is then computed twice."
    COSTLY = "It joins a sole consumer."
    END = "Its producers join it, and its result is stored."
    PRODUCT = "Only views join it."
    ALONE = "Its operands and results are stored."


@dataclass
class Rule:
    role: Role
    inputs: Sequence[Labels]
    output: Labels
    flops: float = 0


_CHEAP = """abs add add_any and ceil clamp clz complex conj convert_element_type copy eq floor
    ge gt imag integer_pow is_finite le lt max min mul ne neg not or population_count real
    reduce_precision round select_n shift_left shift_right_arithmetic shift_right_logical sign
    square sub xor"""
_COSTLY = """acos acosh asin asinh atan atan2 atanh cbrt cos cosh digamma div erf erf_inv erfc
    exp exp2 expm1 lgamma log log1p logistic nextafter pow rem rsqrt sin sinh sqrt tan tanh
    threefry2x32"""
_KEYS = "random_seed random_split random_fold_in random_wrap random_unwrap random_clone"


def _all(value: Value, but: Sequence[int] = ()) -> Labels:
    return tuple(None if d in but else d for d in range(len(value.shape)))


def _whole(value: Value) -> Labels:
    return (None,) * len(value.shape)


def _aligned(node: Node, role: Role, whole: Sequence[int] = ()) -> Rule:
    """Dimensions keep their places. Scalar inputs have none."""
    result = node.outputs[0]
    inputs = [
        tuple(d if n == result.shape[d] and d not in whole else None for d, n in enumerate(x.shape))
        if len(x.shape) == len(result.shape)
        else _whole(x)
        for x in node.inputs
    ]
    return Rule(role, inputs, _all(result, whole))


def _resized(node: Node) -> Rule:
    """For slices, padding and concatenation, whose changed dimensions stay whole."""
    shape = node.outputs[0].shape
    shapes = [x.shape for x in node.inputs if len(x.shape) == len(shape)]
    changed = [d for d in range(len(shape)) if any(other[d] != shape[d] for other in shapes)]
    changed += [
        d for d, amounts in enumerate(node.params.get("padding_config", ())) if any(amounts)
    ]
    role = Role.END if len(node.outputs) > 1 or node.kind == "dynamic_update_slice" else Role.CHEAP
    return _aligned(node, role, changed)


def _broadcast(node: Node) -> Rule:
    (x,), (result,) = node.inputs, node.outputs
    places = zip(node.params["broadcast_dimensions"], x.shape, strict=True)
    labels = tuple(d if length == result.shape[d] else None for d, length in places)
    return Rule(Role.VIEW if x.size == result.size else Role.CHEAP, [labels], _all(result))


def _reshape(node: Node) -> Rule:
    """Pairs the dimensions whose earlier dimensions have equal products, since they split alike."""
    if node.params.get("dimensions") is not None and node.kind == "reshape":
        return replicated(node)

    def starts(value: Value) -> Labels:
        return tuple(
            math.prod(value.shape[:d]) if n > 1 else None for d, n in enumerate(value.shape)
        )

    x, result = starts(node.inputs[0]), starts(node.outputs[0])
    shared = set(x) & set(result)
    x, result = (tuple(at if at in shared else None for at in side) for side in (x, result))
    return Rule(Role.VIEW, [x], result)


def _transpose(node: Node) -> Rule:
    return Rule(Role.VIEW, [_all(node.inputs[0])], tuple(node.params["permutation"]))


def _stack(node: Node) -> Rule:
    axis, part = node.params["axis"], _all(node.inputs[0])
    return Rule(Role.CHEAP, [part] * len(node.inputs), (*part[:axis], None, *part[axis:]))


def _unstack(node: Node) -> Rule:
    axis, part = node.params["axis"], _all(node.outputs[0])
    return Rule(Role.ALONE, [(*part[:axis], None, *part[axis:])], part)


def _reduction(node: Node) -> Rule:
    axes, x = node.params["axes"], node.inputs[0]
    labels = _all(x, axes if node.kind.startswith("arg") else ())
    return Rule(Role.END, [labels], tuple(d for d in range(len(x.shape)) if d not in axes))


def _along_one_axis(node: Node) -> Rule:
    axis = node.params.get("axis", node.params.get("dimension", -1))
    return _aligned(node, Role.ALONE, [axis % len(node.inputs[0].shape)])


def _product(node: Node) -> Rule:
    summed, batch = node.params["dimension_numbers"]
    inputs, free = [], []
    for side, x in enumerate(node.inputs):
        labels: list[Hashable] = [(side, d) for d in range(len(x.shape))]
        for name, dimensions in ("summed", summed[side]), ("batch", batch[side]):
            for i, d in enumerate(dimensions):
                labels[d] = name, i
        inputs.append(tuple(labels))
        free += [label for d, label in enumerate(labels) if label == (side, d)]
    terms = math.prod(node.inputs[0].shape[d] for d in summed[0])
    output = (*(("batch", i) for i in range(len(batch[0]))), *free)
    return Rule(Role.PRODUCT, inputs, output, 2.0 * terms * node.outputs[0].size)


def _indexing(
    table: Value, indices: Value, rows: Value, window: Sequence[int], dropped: Sequence[int],
    table_batch: Sequence[int], index_batch: Sequence[int],
) -> tuple[Labels, Labels, Labels]:  # fmt: skip
    """For a gather's result or a scatter's updates, whose `window` runs along the table."""
    of_table: list[Hashable | None] = [("table", d) for d in range(len(table.shape))]
    of_rows: list[Hashable | None] = [None] * len(rows.shape)
    for d, index in zip(table_batch, index_batch, strict=True):
        of_table[d] = "index", index
    kept = (d for d in range(len(table.shape)) if d not in dropped and d not in table_batch)
    for d, place in zip(kept, window, strict=True):
        of_rows[place] = of_table[d] = of_table[d] if table.shape[d] == rows.shape[place] else None
    for index, place in enumerate(d for d in range(len(rows.shape)) if d not in window):
        of_rows[place] = "index", index
    of_indices = (*(("index", d) for d in range(len(indices.shape) - 1)), None)
    return tuple(of_table), of_indices, tuple(of_rows)


def _gather(node: Node) -> Rule:
    n = node.params["dimension_numbers"]
    table, indices, rows = _indexing(
        node.inputs[0], node.inputs[1], node.outputs[0], n.offset_dims, n.collapsed_slice_dims,
        n.operand_batching_dims, n.start_indices_batching_dims,
    )  # fmt: skip
    return Rule(Role.ALONE, [table, indices], rows)


def _scatter(node: Node) -> Rule:
    n = node.params["dimension_numbers"]
    table, indices, rows = _indexing(
        node.inputs[0], node.inputs[1], node.inputs[2], n.update_window_dims,
        n.inserted_window_dims, n.operand_batching_dims, n.scatter_indices_batching_dims,
    )  # fmt: skip
    if node.kind != "scatter-add":  # Only sums can be made in parts.
        indices, rows = (tuple(x if x in table else None for x in side) for side in (indices, rows))
    return Rule(Role.END, [table, indices, rows], table)


def _from_nothing(node: Node) -> Rule:
    return Rule(Role.CHEAP, [_whole(x) for x in node.inputs], _all(node.outputs[0]))


def _random_bits(node: Node) -> Rule:
    return Rule(Role.COSTLY, [_whole(node.inputs[0])], _all(node.outputs[0]))


def _bitcast(node: Node) -> Rule:
    is_same_width = node.inputs[0].shape == node.outputs[0].shape
    return _aligned(node, Role.CHEAP) if is_same_width else replicated(node)


def replicated(node: Node) -> Rule:
    return Rule(Role.ALONE, [_whole(x) for x in node.inputs], ())


_RULES: dict[str, Callable[[Node], Rule]] = {
    name: rule
    for names, rule in {
        _CHEAP: lambda node: _aligned(node, Role.CHEAP),
        _COSTLY: lambda node: _aligned(node, Role.COSTLY),
        "stop_gradient name": lambda node: _aligned(node, Role.VIEW),
        "slice dynamic_slice dynamic_update_slice pad concatenate split tile": _resized,
        "rev": lambda node: _aligned(node, Role.CHEAP, node.params["dimensions"]),
        "broadcast_in_dim": _broadcast,
        "reshape squeeze": _reshape,
        "transpose": _transpose,
        "stack": _stack,
        "unstack": _unstack,
        "reduce_sum reduce_max reduce_min reduce_prod reduce_and reduce_or": _reduction,
        "argmax argmin": _reduction,
        "cumsum cumprod cummax cummin cumlogsumexp sort top_k": _along_one_axis,
        "dot_general": _product,
        "gather": _gather,
        "scatter scatter-add scatter-sub scatter-mul scatter-min scatter-max": _scatter,
        "iota empty": _from_nothing,
        "random_bits": _random_bits,
        "bitcast_convert_type": _bitcast,
        _KEYS: replicated,
    }.items()
    for name in names.split()
}


def rule_for(node: Node) -> Rule | None:
    """None for a primitive that is not known."""
    return _RULES[node.kind](node) if node.kind in _RULES else None
