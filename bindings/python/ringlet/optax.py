"""optax transformations that train across slices, inside jit.

All processes make each transformation, outside jit. Its state is in the optimizer's pytree, so a
flax train state holds it and orbax saves it. Each slice saves in a folder of its own. To resume on
another number of slices, restore any of those folders in each.

There is no error feedback, so choose a dense codec such as "bf16" or "int8". For error feedback,
streaming or a team, use ringlet.jax.DiLoCo outside jit.
"""

import math
from numbers import Integral
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from ringlet._core.consensus import decide, expect_same
from ringlet._errors import InvalidArgument, attempt
from ringlet.jax import Slices, pmean, psum

__all__ = ["LocalStepsState", "average", "diloco", "local_sgd"]

Tree = Any


class LocalStepsState(NamedTuple):
    """The optimizer state of local_sgd and diloco.

    After a round, `model` has the same bits in all slices, and the parameters equal it up to
    rounding.
    """

    steps: jax.Array
    """The number of steps since the last round."""
    inner: optax.OptState
    model: Tree
    """The parameters after the last round, in f32 or f64. Like `outer`, equal in all slices."""
    outer: optax.OptState


def average(slices: Slices, *, codec: str | None = None) -> optax.GradientTransformation:
    """Replaces the gradients by their mean over the slices. Put it first in a chain.

    Start all slices from the same parameters.
    """
    _agree_on(slices, codec)
    return optax.stateless(lambda grads, _params: pmean(grads, slices, codec=codec))


def diloco(
    inner: optax.GradientTransformation,
    slices: Slices,
    local_steps: int,
    *,
    outer_lr: float = 0.7,
    outer_momentum: float = 0.9,
    codec: str | None = None,
) -> optax.GradientTransformationExtraArgs:
    """Like local_sgd, with Nesterov's momentum between rounds."""
    return local_sgd(
        inner, slices, local_steps, outer_lr=outer_lr, outer_momentum=outer_momentum, codec=codec
    )


def local_sgd(
    inner: optax.GradientTransformation,
    slices: Slices,
    local_steps: int,
    *,
    outer_lr: float = 1.0,
    outer_momentum: float = 0.0,
    codec: str | None = None,
) -> optax.GradientTransformationExtraArgs:
    """Each slice steps by `inner`, and every `local_steps` steps all move to their mean.

    `init` is collective: the rounds start from the first slice's parameters.
    """
    if not isinstance(local_steps, Integral) or local_steps < 1:
        raise InvalidArgument(f"local_steps must be at least 1, and whole, not {local_steps}")
    if not (0 < outer_lr < math.inf and 0 <= outer_momentum < 1):
        raise InvalidArgument("outer_lr must be above 0, and outer_momentum from 0 to below 1")
    _agree_on(slices, codec, outer_lr=float(outer_lr), outer_momentum=float(outer_momentum))
    inner = optax.with_extra_args_support(inner)
    outer = optax.sgd(outer_lr, outer_momentum or None, nesterov=True)

    def init(params: Tree) -> LocalStepsState:
        def first_slices(x: jax.Array) -> jax.Array:
            return jnp.where(slices.rank == 0, x, 0).astype(jnp.promote_types(x.dtype, jnp.float32))

        model = psum(jax.tree.map(first_slices, params), slices)
        return LocalStepsState(jnp.int32(0), inner.init(params), model, outer.init(model))

    def have_round(updates: Tree, state: LocalStepsState, params: Tree) -> Tree:
        moved = optax.apply_updates(params, updates)
        change = pmean(optax.tree.sub(state.model, moved), slices, codec=codec)
        step, outer_state = outer.update(change, state.outer)
        model = optax.apply_updates(state.model, step)
        updates = jax.tree.map(
            lambda to, x, like: (to - x).astype(like.dtype), model, params, updates
        )
        return updates, LocalStepsState(jnp.int32(0), state.inner, model, outer_state)

    def update(grads: Tree, state: LocalStepsState, params: Tree = None, **more: Any) -> Tree:
        if params is None:
            raise InvalidArgument("local steps need the parameters: update(grads, state, params)")
        updates, inner_state = inner.update(grads, state.inner, params, **more)
        # In the model's type, so that a round's update lands on it also for bf16 parameters.
        updates = jax.tree.map(lambda x, like: x.astype(like.dtype), updates, state.model)
        state = state._replace(steps=state.steps + 1, inner=inner_state)
        is_due = state.steps >= local_steps
        return jax.lax.cond(is_due, have_round, lambda *given: given[:2], updates, state, params)

    return optax.GradientTransformationExtraArgs(init, update)


def _agree_on(slices: Slices, codec: str | None, **options: float) -> None:
    """Collective. Checks the options now: in jit, a bad codec fails late and a mismatch never."""
    if not isinstance(slices, Slices):
        raise InvalidArgument(f"expected ringlet.jax.init's slices, not a {type(slices).__name__}")

    def check_codec() -> None:
        if not isinstance(codec, str | None):
            raise InvalidArgument(f"the codec must be one text, not {codec!r}")
        slices._world.subset([slices._world.rank]).allreduce(np.zeros(1, np.float32), codec=codec)

    decide(slices._world, attempt(check_codec))
    terms = {name: repr(value) for name, value in {"codec": codec, **options}.items()}
    expect_same(slices._world, "the slices differ", terms, [])
