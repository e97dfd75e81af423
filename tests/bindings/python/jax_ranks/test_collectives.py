import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import AxisType
from jax.sharding import PartitionSpec as P

import ringlet
import ringlet.jax as rjax
from ringlet.jax import _collectives

SPEC = P(None, ("data", "model"))
X = np.arange(32, dtype=np.float32).reshape(2, 2, 8) ** 2 % 17  # A block for each slice.

# Ours, and JAX's own over the axis "slices".
LINEAR = {
    "psum": (rjax.psum, lax.psum),
    "pmean": (rjax.pmean, lax.pmean),
    "all_gather": (rjax.all_gather, lax.all_gather),
    "psum_scatter": (rjax.psum_scatter, lax.psum_scatter),
    "all_to_all": (rjax.all_to_all, functools.partial(lax.all_to_all, split_axis=0, concat_axis=0)),
    "ppermute": (
        functools.partial(rjax.ppermute, perm=[(0, 1)]),
        lambda x, axis: lax.ppermute(x, axis, [(0, 1), (1, 0)]) * lax.axis_index(axis),
    ),
}


@pytest.fixture(params=["handler", "callbacks", "one of each"])
def route(request, slices, monkeypatch):
    """Slices whose collectives take that route. Callbacks are what an accelerator uses."""
    if request.param == "callbacks" or (request.param == "one of each" and slices.rank):
        monkeypatch.setattr(_collectives, "_has_handler", lambda ctx: False)
    return rjax.Slices(slices._world, slices.index)


def test_values_and_gradients_are_those_of_lax(route, mesh, place, expect):
    def everything(x, side, axis):
        results = {}
        for name, pair in LINEAR.items():
            y, pull_back = jax.vjp(lambda x, call=pair[side]: call(x, axis), x)
            results[name] = y.reshape(-1, y.shape[-1]), pull_back(y * x[0])[0]
        return results

    mapped = jax.shard_map(
        lambda x: everything(x, 0, route), mesh=mesh, in_specs=SPEC, out_specs=SPEC
    )
    wanted = jax.jit(jax.vmap(lambda x: everything(x, 1, "slices"), axis_name="slices"))(X)
    got = jax.jit(mapped)(place(X[route.rank], *SPEC))
    expect(got, jax.tree.map(lambda leaf: np.asarray(leaf)[route.rank], wanted))


def test_calls_keep_their_order_whatever_they_wait_for(route, mesh, place, expect):
    """Each slice's inputs become ready in another order, and no result feeds another."""

    def body(x):
        inputs = [x + 100 * i for i in range(4)]
        slow = 3 * route.rank
        inputs[slow] = lax.fori_loop(0, 1000, lambda _, y: jnp.maximum(y, y - 1), inputs[slow])
        return [rjax.psum(y, route) for y in inputs]

    run = jax.jit(jax.shard_map(body, mesh=mesh, in_specs=SPEC, out_specs=SPEC))
    results = [run(place(X[route.rank] + turn, *SPEC)) for turn in range(3)]
    expect(results, [[X.sum(0) + 200 * i + 2 * turn for i in range(4)] for turn in range(3)])


@pytest.mark.parametrize("axes", [AxisType.Auto, AxisType.Explicit])
def test_they_work_in_plain_jit_over_sharded_arrays(route, mesh, place, expect, axes):
    def body(x):
        total = rjax.psum(x.sum(), route)
        slope = jax.grad(lambda x: (rjax.pmean(x, route) ** 2).sum())(x)
        return total, slope, rjax.all_gather(x, route), rjax.psum_scatter(x, route)

    mesh = jax.sharding.Mesh(mesh.devices[::-1], mesh.axis_names, axis_types=(axes, axes))
    x = place(X[route.rank], None, "data", mesh=mesh)
    with jax.set_mesh(mesh):
        expect(jax.jit(body)(x), (X.sum(), X.sum(0), X, X.sum(0)[route.rank]))


def test_they_work_under_scan_and_vmap_and_with_a_codec(slices, mesh, place, expect):
    def body(x):
        def doubled(x):
            return lax.scan(lambda y, _: (rjax.psum(y, slices), None), x, length=3)[0]

        y, pull_back = jax.vjp(doubled, x)
        return (
            (y, pull_back(x)[0]),
            jax.vmap(lambda column: rjax.all_to_all(column, slices), 1, 1)(x),
            rjax.pmax({"n": x.astype(np.int32)}, slices),
            rjax.psum(x > 3, slices),
            rjax.pmin(x.astype(jnp.bfloat16), slices),
            rjax.psum(x + 1 / 1024, slices, codec="bf16:links=all"),
        )

    run = jax.jit(jax.shard_map(body, mesh=mesh, in_specs=SPEC, out_specs=SPEC))
    *exact, coded = run(place(X[slices.rank], *SPEC))
    most, least = X.max(0).astype(np.int32), X.min(0).astype(jnp.bfloat16)
    expect(
        exact,
        [(4 * X.sum(0),) * 2, X[:, slices.rank], {"n": most}, (X > 3).sum(0, np.int32), least],
    )
    expect(coded, X.sum(0), 1e-2)
    assert jnp.array_equal(coded, coded.astype(jnp.bfloat16))


def test_bad_calls_are_refused_while_tracing(slices, mesh):
    x = jax.ShapeDtypeStruct((3, 4), np.float32)
    partly = functools.partial(jax.shard_map, mesh=mesh, in_specs=P(), out_specs=P())
    for message, call in {
        "a row for each of 2 slices": lambda x: rjax.psum_scatter(x, slices),
        "does not pair off": lambda x: rjax.ppermute(x, slices, [(0, 1), (1, 1)]),
        "does not take float8": lambda x: rjax.psum(x.astype(jnp.float8_e5m2), slices),
        "all axes": partly(lambda x: rjax.psum(x, slices), axis_names={"data"}),
    }.items():
        with pytest.raises(ringlet.InvalidArgument, match=message):
            jax.eval_shape(call, x)
    with pytest.raises(NotImplementedError, match="pmax has no gradient"):
        jax.eval_shape(jax.grad(lambda x: rjax.pmax(x, slices).sum()), x)


def test_replicas_draw_alike_after_a_call_on_one_device(slices, mesh, place):
    def drawn(x):
        return rjax.pmean(x, slices, codec="randomk:ratio=0.3,links=all")

    assert rjax.psum(1, slices) == 2
    run = jax.jit(jax.shard_map(drawn, mesh=mesh, in_specs=P(), out_specs=P()))
    first, second = (shard.data for shard in run(place(np.ones(99, np.float32))).addressable_shards)
    assert 0 < np.count_nonzero(first) < 99
    np.testing.assert_array_equal(first, second)
