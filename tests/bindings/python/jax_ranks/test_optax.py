import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import orbax.checkpoint as orbax
import pytest
from flax.training.train_state import TrainState
from jax.experimental import multihost_utils

import ringlet.jax
import ringlet.optax

whole = functools.partial(multihost_utils.process_allgather, tiled=True)


@pytest.fixture
def start(slices, place):
    def start(tx, first=0.0):
        params = {"w": place(np.arange(8, dtype=np.float32) + first, "data")}
        state = TrainState.create(apply_fn=None, params=params, tx=tx)
        return jax.tree.map(lambda x: x if np.ndim(x) else place(np.asarray(np.int32(x))), state)

    return start


def gradient(params, target):
    return jax.grad(lambda p: jnp.sum((p["w"] - target) ** 2) / 2)(params)


@jax.jit
def step(state, target):
    return state.apply_gradients(grads=gradient(state.params, target))


def test_average_steps_by_the_mean_gradient(slices, start):
    tx = optax.chain(ringlet.optax.average(slices, codec="bf16"), optax.sgd(0.5))
    state = step(start(tx), 4.0 * slices.rank)
    assert whole(state.params["w"]).tolist() == [w / 2 + 1 for w in range(8)]


@pytest.mark.parametrize(("ours", "cores"), [("diloco", "DiLoCo"), ("local_sgd", "LocalSGD")])
def test_local_steps_follow_the_cores(ours, cores, slices, start):
    state = start(getattr(ringlet.optax, ours)(optax.sgd(0.1), slices, 3))
    plain, sync = start(optax.sgd(0.1)), getattr(ringlet.jax, cores)(slices, 3)
    plain = plain.replace(params=sync.init(plain.params))
    for _ in range(10):
        state, plain = step(state, 4.0 * slices.rank), step(plain, 4.0 * slices.rank)
        plain = plain.replace(params=sync.step(plain.params))
        np.testing.assert_allclose(whole(state.params["w"]), whole(plain.params["w"]), atol=1e-5)


def test_slices_that_start_apart_meet_in_the_first_round(slices, start):
    state = start(ringlet.optax.local_sgd(optax.sgd(0.0), slices, 1), first=2.0 * slices.rank)
    assert whole(step(state, 0.0).params["w"]).tolist() == [w + 1 for w in range(8)]


def test_orbax_saves_a_run_in_mid_round(slices, start, tmp_path):
    name = np.frombuffer(bytes(tmp_path / f"slice{slices.rank}").ljust(512), np.uint8)
    folder = bytes(np.uint8(multihost_utils.broadcast_one_to_all(name))).decode().strip()
    tx = ringlet.optax.diloco(optax.adam(0.1), slices, 3)

    def train(state):
        for _ in range(4):
            state = step(state, 4.0 * slices.rank)
        return state

    saved = train(start(tx))
    with orbax.StandardCheckpointer() as checkpointer:
        checkpointer.save(folder, saved)
        checkpointer.wait_until_finished()
        resumed = checkpointer.restore(folder, start(tx, first=5.0))
    assert whole(train(resumed).params["w"]).tolist() == whole(train(saved).params["w"]).tolist()


def test_mistakes_are_named(slices):
    with pytest.raises(ValueError, match="at least 1"):
        ringlet.optax.diloco(optax.sgd(0.1), slices, 0)
    with pytest.raises(ValueError, match="init's slices"):
        ringlet.optax.average(None)
    with pytest.raises(ValueError, match="need the parameters"):
        ringlet.optax.diloco(optax.sgd(0.1), slices, 2).update({}, None)


def test_options_that_are_bad_or_differ_between_slices_are_refused(slices):
    inner = optax.sgd(0.1)
    for options in {"outer_lr": -1}, {"outer_momentum": 1.5}, {"codec": "int7"}, {"codec": {}}:
        with pytest.raises(ringlet.InvalidArgument):
            ringlet.optax.diloco(inner, slices, 2, **options)
    with pytest.raises(ringlet.Mismatch, match=r"outer_lr is 0\.5 on rank 0"):
        ringlet.optax.diloco(inner, slices, 2, outer_lr=0.5 + slices.rank)
