"""Training steps to plan, each with the shardings that an engineer would write by hand."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import linen as nn


class GPT(nn.Module):
    """The model of examples/jax_gpt.py."""

    layers: int
    width: int

    @nn.compact
    def __call__(self, rows: jax.Array) -> jax.Array:
        given, small = rows[:, :-1], nn.initializers.normal(0.02)
        tokens = nn.Embed(256, self.width, embedding_init=small)
        x = tokens(given) + self.param("places", small, (given.shape[1], self.width))
        for i in range(self.layers):
            attend = nn.MultiHeadDotProductAttention(self.width // 64)
            x += attend(nn.LayerNorm()(x), mask=nn.make_causal_mask(given))
            hidden = nn.gelu(nn.Dense(4 * self.width, name=f"up{i}")(nn.LayerNorm()(x)))
            x += nn.Dense(self.width, name=f"down{i}")(hidden)
        logits = tokens.attend(nn.LayerNorm()(x))
        return optax.softmax_cross_entropy_with_integer_labels(logits, rows[:, 1:]).mean()


class MLP(nn.Module):
    width: int

    @nn.compact
    def __call__(self, rows: jax.Array) -> jax.Array:
        x = rows
        for i in range(2):
            hidden = nn.relu(nn.Dense(4 * self.width, name=f"up{i}")(x))
            x = nn.Dense(self.width, name=f"down{i}")(hidden)
        return jnp.mean((x - rows) ** 2)


class Experts(nn.Module):
    """Each row of tokens is a group. A token goes to its best two experts, if they have room."""

    width: int
    experts: int = 8

    @nn.compact
    def __call__(self, rows: jax.Array) -> jax.Array:
        tokens = nn.Embed(256, self.width)
        x = tokens(rows[:, :-1])
        room = 2 * x.shape[1] // self.experts
        weights, chosen = jax.lax.top_k(nn.softmax(nn.Dense(self.experts, name="router")(x)), 2)
        choices = jax.nn.one_hot(chosen, self.experts)
        goes = choices.sum(2)
        seats = jax.nn.one_hot(jnp.cumsum(goes, 1).astype(int) - 1, room) * goes[..., None]
        init = nn.initializers.normal(0.02)
        up = self.param("experts_up", init, (self.experts, self.width, 4 * self.width))
        down = self.param("experts_down", init, (self.experts, 4 * self.width, self.width))
        hidden = nn.gelu(jnp.einsum("egcd,edh->egch", jnp.einsum("gtec,gtd->egcd", seats, x), up))
        shares = seats * jnp.einsum("gtk,gtke->gte", weights, choices)[..., None]
        x += jnp.einsum("gtec,egcd->gtd", shares, jnp.einsum("egch,ehd->egcd", hidden, down))
        logits = tokens.attend(x)
        return optax.softmax_cross_entropy_with_integer_labels(logits, rows[:, 1:]).mean()


class LlamaLayer(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array, _: None = None) -> tuple[jax.Array, None]:
        def dense(size: Any, axis: Any = -1) -> nn.Module:
            return nn.DenseGeneral(size, axis, use_bias=False, dtype=jnp.bfloat16)

        def rotated(heads: jax.Array) -> jax.Array:
            angles = jnp.arange(x.shape[1])[:, None, None] * 5e5 ** (-jnp.arange(64) / 64)
            (a, b), cos, sin = jnp.split(heads, 2, -1), jnp.cos(angles), jnp.sin(angles)
            return jnp.concatenate([a * cos - b * sin, b * cos + a * sin], -1).astype(heads.dtype)

        normed = nn.RMSNorm(dtype=jnp.bfloat16)(x)
        query, key, value = (dense((heads, 128))(normed) for heads in (32, 8, 8))
        mixed = jax.nn.dot_product_attention(rotated(query), rotated(key), value, is_causal=True)
        x += dense(4096, (-2, -1))(mixed)
        normed = nn.RMSNorm(dtype=jnp.bfloat16)(x)
        return x + dense(4096)(nn.silu(dense(14336)(normed)) * dense(14336)(normed)), None


class Llama(nn.Module):
    """Llama-3 8B's shapes. Each layer is computed again in the backward pass."""

    scans: bool

    @nn.compact
    def __call__(self, rows: jax.Array) -> jax.Array:
        x = nn.Embed(128256, 4096, dtype=jnp.bfloat16)(rows[:, :-1])
        layer = nn.remat(LlamaLayer)
        if self.scans:
            layer = nn.scan(
                layer, variable_axes={"params": 0}, split_rngs={"params": True}, length=32
            )
        for _ in range(1 if self.scans else 32):
            x = layer()(x, None)[0]
        logits = nn.Dense(128256, use_bias=False, dtype=jnp.bfloat16)(nn.RMSNorm()(x))
        return optax.softmax_cross_entropy_with_integer_labels(logits, rows[:, 1:]).mean()


@dataclass(eq=False)
class Training:
    model: nn.Module
    batch: jax.ShapeDtypeStruct
    optimizer: optax.GradientTransformation = optax.adamw(1e-3, eps=1e-4)  # noqa: RUF009

    def begin(self) -> tuple[Any, Any, jax.Array]:
        key = jax.random.key(0)
        batch = jax.random.randint(key, self.batch.shape, 0, 256)
        batch = batch if self.batch.dtype == jnp.int32 else batch / 256
        params = self.model.init(key, batch)
        return params, self.optimizer.init(params), batch

    def step(self, params: Any, state: Any, batch: jax.Array, loss: Any = None) -> tuple[Any, ...]:
        value, gradients = jax.value_and_grad(loss or self.model.apply)(params, batch)
        updates, state = self.optimizer.update(gradients, state, params)
        return optax.apply_updates(params, updates), state, value


def tokens(rows: int, length: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct((rows, length + 1), jnp.int32)


MODELS = {
    "gpt": Training(GPT(2, 512), tokens(16, 64)),
    "mlp": Training(MLP(512), jax.ShapeDtypeStruct((1024, 512), jnp.float32)),
    "experts": Training(Experts(256), tokens(16, 64)),
}


def tensor_parallel_dimension(name: str, ndim: int) -> int | None:
    """The dimension that Megatron splits: heads, hidden units or experts. None means replicated."""
    if "experts_" in name or ("'out'" in name and "kernel" in name):
        return 0
    if "'down" in name:
        return 0 if "kernel" in name else None
    if "'up" in name:
        return ndim - 1
    return ndim - 2 if any(f"'{part}'" in name for part in ("query", "key", "value")) else None
