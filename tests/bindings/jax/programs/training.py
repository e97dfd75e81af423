"""Trains a sharded network under jit, and the same one on one device. They must agree."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P


def loss_of(weights: Any, x: jax.Array, y: jax.Array) -> jax.Array:
    return jnp.mean((jnp.tanh(x @ weights[0]) @ weights[1] - y) ** 2)


@jax.jit
def step(weights: Any, x: jax.Array, y: jax.Array) -> Any:
    loss, gradients = jax.value_and_grad(loss_of)(weights, x, y)
    return jax.tree.map(lambda w, g: w - 0.1 * g, weights, gradients), loss


def train(weights: Any, x: Any, y: Any) -> list[float]:
    """Reads no loss until the end, so that the steps queue up on XLA's threads."""
    losses = []
    for _ in range(50):
        weights, loss = step(weights, x, y)
        losses.append(loss)
    return [float(loss) for loss in losses]


def main() -> None:
    jax.distributed.initialize()
    mesh = Mesh(np.array(jax.devices()).reshape(-1, 2), ("data", "model"))

    def sharded(array: Any, spec: P) -> jax.Array:
        return jax.make_array_from_callback(
            array.shape, NamedSharding(mesh, spec), array.__getitem__
        )

    random = np.random.default_rng(0)
    x, first, second = (
        random.standard_normal(shape, np.float32) / 8 for shape in [(64, 128), (128, 256), (256, 8)]
    )
    y = x[:, :8] * 4
    weights = [sharded(first, P("data", "model")), sharded(second, P("model"))]
    losses = train(weights, sharded(x, P("data")), sharded(y, P("data")))
    np.testing.assert_allclose(losses, train([first, second], x, y), rtol=1e-4)
    assert losses[-1] < losses[0] / 2


main()
