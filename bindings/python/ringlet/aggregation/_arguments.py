"""Turns trees, codecs and named choices into what the core takes."""

from collections.abc import Iterator, Mapping
from typing import Any

from ringlet._errors import InvalidArgument

Tree = Any
Codecs = str | Mapping[str, str] | None


def _leaves(tree: Tree, path: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    if isinstance(tree, Mapping | list | tuple):
        for key, branch in tree.items() if isinstance(tree, Mapping) else enumerate(tree):
            yield from _leaves(branch, (*path, str(key)))
    elif tree is not None:
        yield "/".join(path) or "tensor", tree


def _named(tree: Tree) -> dict[str, Any]:
    named = {}
    for name, leaf in _leaves(tree, ()):
        if name in named:
            raise InvalidArgument(f'two tensors are named "{name}"')
        named[name] = leaf
    return named


def _codecs(codec: Codecs, named: dict[str, Any]) -> dict[str, str]:
    if not isinstance(codec, Mapping):
        return dict.fromkeys(named, codec or "")
    for name in codec.keys() - named.keys():
        raise InvalidArgument(f'a codec is given for "{name}", but no tensor has that name')
    return {name: text or "" for name, text in codec.items()}


def _is_lossy(codec: str) -> bool:
    return codec not in ("", "none") and codec.partition(":")[0].strip() != "lossless"


def _choice(what: str, text: str, choices: tuple[str, ...]) -> int:
    if text not in choices:
        raise InvalidArgument(f"the {what} must be one of {', '.join(choices)}, not {text!r}")
    return choices.index(text)
