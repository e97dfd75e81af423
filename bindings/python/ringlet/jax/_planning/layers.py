"""Ties the operations of repeated layers, so that the solver picks each strategy once.

Tensors that are made alike start in one class. Each round then tells apart those whose producers or
consumers are of different classes, for as long as the classes stay few.
"""

from collections import defaultdict
from collections.abc import Hashable

from ringlet.jax._planning.graph import Graph

_FEW = 250


def _numbered(keys: dict[str, Hashable]) -> dict[str, int]:
    numbers: dict[Hashable, int] = {}
    return {name: numbers.setdefault(key, len(numbers)) for name, key in keys.items()}


def tie_repeated_layers(graph: Graph) -> None:
    if len(graph.tensors) <= _FEW:
        return
    operations = {operation["output"]: operation for operation in graph.operations}
    neighbours: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for name, operation in operations.items():
        for place, operand in enumerate(operation["inputs"], 1):
            neighbours[name].append((place, operand))
            neighbours[operand].append((-place, name))
    for first, second in graph.ties:
        neighbours[first].append((0, second))
        neighbours[second].append((0, first))

    def making(name: str) -> str:
        operation = operations.get(name, {"inputs": []})
        tensor = {key: x for key, x in graph.tensors[name].items() if key != "until"}
        operands = [
            (graph.tensors[x]["shape"], graph.tensors[x]["dtype"]) for x in operation["inputs"]
        ]
        return repr(
            (
                tensor,
                operands,
                [x for key, x in operation.items() if key not in ("inputs", "output")],
            )
        )

    classes = _numbered({name: making(name) for name in graph.tensors})
    for done in range(8):
        finer = _numbered(
            {
                name: (
                    number,
                    frozenset((place, classes[other]) for place, other in neighbours[name]),
                )
                for name, number in classes.items()
            }
        )
        if done > 0 and max(finer.values()) > _FEW:
            break
        classes = finer

    models: dict[int, str] = {}
    for name, number in classes.items():
        if models.setdefault(number, name) != name:
            graph.tensors[name]["like"] = models[number]
