"""A JAX job as a member of a team, and the state that its training loop carries."""

from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from ringlet._errors import InvalidArgument
from ringlet.team import Team, _join_as_slice

Tree = Any

_LONGEST_ADDRESS = 512


def join(*args: Any, **options: Any) -> Team:
    """As ringlet.join. All processes of this JAX job call it, and make one member together."""

    def broadcast(text: str) -> str:
        padded = np.frombuffer(text.encode().ljust(_LONGEST_ADDRESS), np.uint8)
        return bytes(np.uint8(multihost_utils.broadcast_one_to_all(padded))).decode().strip()

    return _join_as_slice(jax.process_index(), jax.process_count(), broadcast, *args, **options)


class CarriedState:
    """A tree that each call is given and returns. The team reads or replaces it in between."""

    def __init__(self, team: Team, tree: Tree) -> None:
        self._structure: Any
        self._leaves, self._structure = jax.tree.flatten(tree)
        for path, leaf in jax.tree.leaves_with_path(tree):
            team.require(f"the state's leaf {jax.tree_util.keystr(path)}", list(np.shape(leaf)))
        team._registered.pop("state", None)  # Of an init that was refused.
        team.register("state", lambda: self._leaves, self._replace)

    def lend(self, tree: Tree) -> None:
        self._leaves, structure = jax.tree.flatten(tree)
        if structure != self._structure:
            raise InvalidArgument(f"the state is {structure}, but at init it was {self._structure}")

    def take_back(self) -> Tree:
        leaves, self._leaves = self._leaves, []
        return jax.tree.unflatten(self._structure, leaves)

    def _replace(self, leaves: list[Any]) -> None:
        self._leaves = leaves
