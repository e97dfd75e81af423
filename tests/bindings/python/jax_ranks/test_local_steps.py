import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import ringlet
import ringlet.jax as rjax

FORMS = {
    "w": ((6, 20), np.float32, ("data", "model")),
    "v": ((7, 10), np.float32, (None, "model")),
    "b": ((5,), jnp.bfloat16, ()),
}
RATE = 0.125
METHODS = {
    "local SGD": ("LocalSGD", {}),
    "DiLoCo": ("DiLoCo", {}),
    "SCAFFOLD I": ("Scaffold", {"option": 1}),
    "SCAFFOLD II": ("Scaffold", {}),
}


def values(seed):
    random = np.random.default_rng(seed)
    return {name: random.normal(size=form[0]).astype(form[1]) for name, form in FORMS.items()}


@pytest.fixture
def sharded(place):
    return lambda tree: {name: place(tree[name], *FORMS[name][2]) for name in tree}


@jax.jit
def gradient(params, goal):
    return jax.tree.map(jnp.subtract, params, goal)


@jax.jit
def descend(params, grads):
    return jax.tree.map(lambda p, g: p - RATE * g, params, grads)


def train(sync, params, goal, steps):
    for _ in range(steps):
        params = sync.step(descend(params, sync.correct(gradient(params, goal))), RATE)
    return params


@pytest.mark.parametrize("name", METHODS)
def test_a_method_gives_the_bits_that_it_gives_on_numpy(
    slices, sharded, expect, small_pieces, name
):
    kind, options = METHODS[name]
    start, goal = values(slices.rank), values(10 + slices.rank)
    sync = getattr(rjax, kind)(slices, 3, donate=kind == "DiLoCo", **options)
    params = sync.synchronise(train(sync, sync.init(sharded(start)), sharded(goal), 7))

    plain = getattr(ringlet, kind)(slices._across, start, 3, **options)
    for _ in range(7):
        grads = jax.tree.map(np.array, gradient(start, goal))
        plain.correct(grads)
        jax.tree.map(np.copyto, start, descend(start, grads))
        plain.step(RATE)
    plain.synchronise()
    expect(params, start)
    assert sync.rounds == plain.rounds == 3


def test_streaming_cuts_pieces_as_it_cuts_arrays(slices, expect, small_pieces):
    """On one device, the fragments are the same elements as in NumPy."""
    options = {"fragments": 3, "overlap": 1, "part_bytes": 40}
    start, goal = values(slices.rank), values(10 + slices.rank)
    sync = rjax.DiLoCo(slices, 6, **options)
    params = train(sync, sync.init(jax.tree.map(jnp.array, start)), goal, 13)
    plain = ringlet.DiLoCo(slices._across, start, 6, **options)
    for _ in range(13):
        jax.tree.map(np.copyto, start, descend(start, gradient(start, goal)))
        plain.step()
    expect(params, start)
    assert sync.rounds == plain.rounds == 2


def test_scaffold_finds_the_optimum_that_local_sgd_misses(slices, place):
    def loss(x):
        return 2 * (x - 1) ** 2 if slices.rank else x**2 / 2

    optimizer, slope = optax.sgd(0.05), jax.jit(jax.grad(loss))
    for kind, second in (rjax.LocalSGD, 0.6038861631), (rjax.Scaffold, 0.6833774407):
        sync = kind(slices, local_steps=10)
        x = sync.init(place(np.zeros((), np.float32)))
        state = optimizer.init(x)
        for _ in range(20):
            updates, state = optimizer.update(sync.correct(slope(x)), state)
            x = sync.step(optax.apply_updates(x, updates), 0.05)
        assert float(x) == pytest.approx(second, abs=1e-6)


def test_each_element_leaves_a_slice_once(slices, place):
    x = np.ones((256, 256), np.float32)
    sync = rjax.LocalSGD(slices, 2)
    params = sync.init([place(x), place(x, None, "model"), place(x, "data")])
    before = sync.statistics.bytes_sent
    assert sync.step(params) is params
    sync.step(params)
    sent = sync.statistics.bytes_sent - before
    assert sent == pytest.approx(3 * x.nbytes / jax.process_count(), abs=200)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("DiLoCo", {"fragments": 2, "overlap": 2, "codec": {"v": "topk:ratio=0.2,links=all"}}),
        ("Scaffold", {"option": 1, "codec": "int4:rounding=stochastic,links=all"}),
    ],
)
def test_a_run_resumes_bit_for_bit_in_mid_round(slices, sharded, small_pieces, kind, options):
    goal = sharded(values(10 + slices.rank))
    first, second = (getattr(rjax, kind)(slices, 4, **options) for _ in range(2))
    params = train(first, first.init(sharded(values(0))), goal, 7)
    state = first.state_dict()
    for name, leaf in state["shared"]["model"].items():
        assert (leaf.shape, leaf.dtype) == (params[name].shape, np.float32)
        assert leaf.sharding.is_equivalent_to(params[name].sharding, leaf.ndim)

    second.init(sharded(values(1)))
    broken = {**state, "shared": {"counters": state["shared"]["counters"]}}
    with pytest.raises(ringlet.InvalidArgument, match=r"shared/model/b.* is missing"):
        second.load_state_dict(broken if slices.rank else state, params)
    short = {**state, "own": {**state["own"], "counters": state["own"]["counters"][:1]}}
    with pytest.raises(ringlet.InvalidArgument, match="own/counters"):
        second.load_state_dict(short if jax.process_index() else state, params)
    resumed = train(second, second.load_state_dict(state, params), goal, 6)
    for name, leaf in train(first, params, goal, 6).items():
        assert jnp.array_equal(leaf, resumed[name])

    adopted = second.load_state_dict(None if slices.rank else state, params)
    for name, leaf in adopted.items():
        wanted = state["shared"]["model"][name].astype(leaf.dtype) if slices.rank else params[name]
        assert jnp.array_equal(leaf, wanted)


def test_misuse_is_refused_and_the_run_goes_on(slices, place, expect):
    x = np.full(8, slices.rank, np.float32)
    with pytest.raises(ringlet.InvalidArgument, match="local_steps must be"):
        rjax.LocalSGD(slices, 0).init(place(x))
    sync = rjax.Scaffold(slices, 1)
    with pytest.raises(ringlet.InvalidArgument, match="init"):
        sync.step(place(x), 0.1)
    expect(sync.init(place(x)), 0 * x)
    with pytest.raises(ringlet.InvalidArgument, match="size of each step"):
        sync.step(place(x))
    expect(sync.step(place(x), 0.5), np.full(8, 0.5, np.float32))


def test_sparse_loco_descends_and_resumes_bit_for_bit(slices, sharded):
    goal, first = sharded(values(10)), rjax.SparseLoCo(slices, 2, keep=512)
    start = first.init(sharded(values(0)))
    params = train(first, start, goal, 41)
    assert abs(params["w"] - goal["w"]).mean() < 0.5 * abs(start["w"] - goal["w"]).mean()
    second = rjax.SparseLoCo(slices, 2, keep=512)
    second.init(sharded(values(1)))
    resumed = second.load_state_dict(first.state_dict(), params)
    ends = train(first, params, goal, 5), train(second, resumed, goal, 5)
    assert jax.tree.all(jax.tree.map(jnp.array_equal, *ends))
