import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import ringlet
import ringlet.jax as rjax
from ringlet.jax._staging import HostStaging

FORMS = {
    "split": ((8, 6, 10), np.float32, ("data", "model")),
    "both on one axis": ((12, 3), np.float32, (("model", "data"),)),
    "copied across hosts": ((7, 10), np.float32, (None, "model")),
    "copied within a host": ((2, 35), jnp.bfloat16, ("data",)),
    "copied everywhere": ((101,), np.float16, ()),
    "scalar": ((), np.float32, ()),
    "empty": ((0, 4), np.float32, ()),
}


def values(seed):
    """Small even numbers, whose means are exact in every type."""
    random = np.random.default_rng(seed)
    return {
        name: np.asarray(2 * random.integers(-30, 30, shape)).astype(dtype)
        for name, (shape, dtype, _) in FORMS.items()
    }


def mean(*trees):
    return jax.tree.map(lambda *x: np.mean(x, 0, np.float32).astype(x[0].dtype), *trees)


@pytest.fixture
def sharded(place):
    return lambda tree, **how: {name: place(tree[name], *FORMS[name][2], **how) for name in tree}


@pytest.mark.parametrize("donate", [False, True])
def test_every_kind_of_sharding_is_averaged(slices, sharded, expect, small_pieces, donate):
    tree = sharded(values(slices.rank))
    result = rjax.Averager(slices, tree, donate=donate).average(tree)
    expect(result, mean(values(0), values(1)))
    for name, leaf in result.items():
        assert leaf.sharding == tree[name].sharding
    if donate:
        with pytest.raises(RuntimeError, match="deleted"):
            np.asarray(tree["split"].addressable_shards[0].data)
    else:
        expect(tree, values(slices.rank))


def test_a_mesh_may_be_explicit_current_and_in_any_order(slices, sharded, expect, mesh):
    explicit = (jax.sharding.AxisType.Explicit,) * 2
    turned = jax.sharding.Mesh(mesh.devices.T[::-1], ("model", "data"), axis_types=explicit)
    some = [{name: values(rank)[name] for name in list(FORMS)[1:3]} for rank in (0, 1)]
    tree = sharded(some[slices.rank], mesh=turned)
    with jax.set_mesh(turned):
        result = rjax.Averager(slices, tree).average(tree)
    expect(result, mean(*some))


def test_a_round_goes_on_while_the_caller_donates_the_tree(slices, sharded, expect, small_pieces):
    tree = sharded(values(slices.rank))
    averager = rjax.Averager(slices, tree)
    if slices.rank == 1:
        slices.agree(True)  # So slice 0's start must return before the round can end.
    averager.start(tree)
    for leaf in tree.values():
        leaf.delete()
    with pytest.raises(ringlet.InvalidArgument, match="wait for it first"):
        averager.start(tree)
    if slices.rank == 0:
        slices.agree(True)
    expect(averager.wait(), mean(values(0), values(1)))
    with pytest.raises(ringlet.InvalidArgument, match="no round"):
        averager.wait()


def test_a_leaf_that_jit_has_sharded_otherwise_is_moved_back(slices, place, expect):
    x = np.arange(16, dtype=np.float32).reshape(4, 4)
    like = place(x, "data")
    averager = rjax.Averager(slices, like)
    for other in place(x + slices.rank, None, "model"), x + slices.rank:
        result = averager.average(other)
        assert result.sharding == like.sharding
        expect(result, x + 0.5)


def test_broadcast_takes_any_leaves(slices, place, expect):
    def tree(rank):
        return {
            "counts": np.arange(6, dtype=np.int32) + rank,
            "mask": np.arange(3) == rank,
            "f8": np.full(2, rank, jnp.float8_e4m3fn),
        }

    ours = {name: place(leaf) for name, leaf in tree(slices.rank).items()}
    got, key, step = rjax.broadcast((ours, jax.random.key(slices.rank), slices.rank), slices, 1)
    expect(got, tree(1))
    assert key == jax.random.key(1)
    assert int(step) == 1
    assert not step.committed
    with pytest.raises(ringlet.InvalidArgument, match="root"):
        rjax.broadcast(ours, slices, 2)


def test_broadcast_gives_a_new_slice_the_state_of_a_running_adam(slices, place, expect):
    params, adam = place(np.ones(8, np.float32), "model"), optax.adam(0.1)
    state = adam.init(params)
    if slices.rank == 0:
        _, state = jax.jit(adam.update)(params, state)
    moments, _ = rjax.broadcast(state, slices)
    expect((moments.count, moments.mu), (np.int32(1), np.full(8, 0.1, np.float32)), 1e-6)


def test_a_residual_sends_the_rest_later_and_resumes_bit_for_bit(slices, place, expect):
    x = np.random.default_rng(0).normal(size=(2, 9, 10)).astype(np.float32)

    def tree(values):
        return {"w": place(values, None, "model"), "exact": place(values[0])}

    def make():
        return rjax.Averager(slices, tree(x[0]), codec={"w": "randomk:ratio=0.3,links=all"})

    first = make()
    sent = first.average(tree(x[slices.rank]))
    expect(sent["exact"], x.mean(0)[0], 1e-6)
    state = first.state_dict()
    left = rjax.Averager(slices, sent).average(state["own"]["residual"])
    assert float(abs(left["w"]).max()) > 0.1
    expect(sent["w"] + left["w"], x.mean(0), 1e-6)

    # One host's NaN makes the round count for nothing on all.
    spoilt = x[slices.rank].copy()
    spoilt[-1, -1] = np.nan if slices.rank else 0
    assert jnp.isnan(first.average(tree(spoilt))["w"]).any()

    second = make()
    second.load_state_dict(state)
    ours, theirs = (averager.average(tree(x[slices.rank])) for averager in (first, second))
    assert jnp.array_equal(ours["w"], theirs["w"])

    if slices.rank == 1:
        state["shared"] = {**state["shared"], "version": np.array(2)}
    with pytest.raises(ringlet.InvalidArgument, match="version 1"):
        second.load_state_dict(state)


def test_slices_that_differ_are_told_the_leaf(slices, place, mesh):
    x = np.zeros((4, 4), np.float32)
    swapped = jax.sharding.Mesh(mesh.devices[:, ::-1].T, mesh.axis_names)
    differences = {
        r"float32\[4, 4\].* but float32\[4, 2\].* slice 1": [place(x[:, :2], "data")],
        "but float16": [place(np.float16(x), "data")],
        r"shards of \[2, 4\].* but .*shards of \[4, 2\]": [place(x, None, "data")],
        "but missing": [],
        "held as copy": [place(x, "data", mesh=swapped)],
    }
    for message, odd in differences.items():
        tree = {"bias": place(x), "layers": odd if slices.rank else [place(x, "data")]}
        with pytest.raises(ringlet.Mismatch, match=f'the leaf "layers/0" is .*{message}'):
            rjax.Averager(slices, tree)
    with pytest.raises(ringlet.Mismatch, match=r'the leaf "w" is .* by int8'):
        rjax.LocalSGD(slices, 1, codec="int8" if slices.rank else None).init({"w": place(x)})


def test_bad_leaves_are_named_and_nothing_is_lost(slices, place, expect):
    x = np.ones(4, np.float32)
    with pytest.raises(ringlet.InvalidArgument, match='"name" is no array'):
        rjax.Averager(slices, {"name": "text" if slices.rank else x})
    with pytest.raises(ringlet.InvalidArgument, match='"step" is int32'):
        rjax.Averager(slices, {"step": 1})
    with pytest.raises(ringlet.InvalidArgument, match="int7"):
        rjax.Averager(slices, x, codec="int7")

    averager = rjax.Averager(slices, {"a": place(x), "b": place(x)}, donate=True)
    a, gone = place(x), place(x)
    gone.delete()
    for message, tree in {
        'in the leaf "b"': {"a": a},
        r'"b" is float32\[3\]': {"a": a, "b": place(x[:3])},
        '"b" has been donated': {"a": a, "b": gone},
        '"b" is on other devices': {"a": a, "b": jax.device_put(x, jax.local_devices()[0])},
        '"a" and "b" are one array': {"a": a, "b": a},
    }.items():
        with pytest.raises(ringlet.InvalidArgument, match=message):
            averager.average(tree)
    with pytest.raises(ringlet.InvalidArgument, match="outside jit"):
        jax.jit(averager.average)({"a": x, "b": x})
    expect(averager.average({"a": a, "b": place(x)}), {"a": x, "b": x})


def test_processes_that_are_no_whole_slice_are_refused(slices):
    with pytest.raises(ringlet.Mismatch, match="slice 0 should be one JAX job"):
        rjax.Slices(slices._world, 0)


def test_powersgd_sees_each_shard_as_a_matrix_and_resumes_bit_for_bit(slices, place, expect):
    random = np.random.default_rng(0)
    low = np.float32(random.normal(size=(2, 80, 1)) * random.normal(size=(2, 1, 60)))
    full = np.float32(random.normal(size=(2, 80, 60)))

    def tree(values):
        return {"split": place(values, "data", "model"), "copied": place(values)}

    def make():
        return rjax.Averager(slices, tree(low[0]), codec="powersgd:rank=2,links=all")

    first, second = make(), make()
    before = first.statistics.bytes_sent
    expect(first.average(tree(low[slices.rank])), dict.fromkeys(tree(low[0]), low.mean(0)), 1e-4)
    assert first.statistics.bytes_sent - before < low[0].nbytes / 4
    first.average(tree(full[slices.rank]))
    second.load_state_dict(first.state_dict())
    ours, theirs = (x.average(tree(full[slices.rank])) for x in (first, second))
    assert jax.tree.all(jax.tree.map(jnp.array_equal, ours, theirs))


def test_a_tree_with_no_elements_is_averaged(slices):
    assert rjax.Averager(slices, {}).average({}) == {}


def test_a_round_that_fails_on_the_devices_leaves_a_state_to_save(slices, place, monkeypatch):
    x = place(np.linspace(0, 1, 64, dtype=np.float32))
    averager = rjax.Averager(slices, x, codec="int4:links=all")
    averager.average(x)
    before = averager.state_dict()
    with monkeypatch.context() as patch, pytest.raises((ZeroDivisionError, ringlet.Aborted)):
        patch.setattr(HostStaging, "write", lambda *_: 1 / 0)
        averager.average(x)
    assert jax.tree.all(jax.tree.map(jnp.array_equal, averager.state_dict(), before))
