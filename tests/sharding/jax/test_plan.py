"""`ringlet.jax.plan`, on 8 CPU devices."""

import json
import re
import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

import ringlet
from ringlet.jax import plan

SLOW = {"flops": 1e6, "memory_bandwidth": 1e6}  # So that splitting pays even for small arrays.


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(np.float32) / 4


def assert_same(got, wanted):
    assert jax.tree.structure(got) == jax.tree.structure(wanted)
    for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(wanted), strict=True):
        assert a.dtype == b.dtype
        np.testing.assert_allclose(a, b, rtol=2e-4, atol=2e-5)


def sgd(params, batch):
    def loss(params):
        return jnp.mean((jnp.tanh(batch @ params["up"]) @ params["down"] - batch) ** 2)

    value, gradients = jax.value_and_grad(loss)(params)
    return jax.tree.map(lambda p, g: p - 0.1 * g, params, gradients), value


def sgd_arguments():
    return {"up": normal(64, 256), "down": normal(256, 64)}, normal(32, 64)


@jax.custom_vjp
def doubled_gradient(x):
    return x


doubled_gradient.defvjp(lambda x: (x, None), lambda _, g: (2 * g,))


def layers(a, b):
    def layer(x, w):
        return jnp.tanh(x @ w) + b[0], x.sum(1)

    last, sums = lax.scan(jax.checkpoint(layer), a, jnp.stack([b, -b, b.T]))
    return last.sum() + sums.sum()


ROWS = np.arange(16) * 7 % 32
FUNCTIONS = {
    "products": lambda a, b: jnp.einsum("ij,jk,lk->il", a, b, a),
    "reductions": lambda a, b: (a.max(0), b.sum(1), a.argmax(1), (a > 0).all(0), b.min()),
    "reshapes": lambda a, b: (a.reshape(4, 4, 2, 16).sum(2), b.T.reshape(-1)[:, None] * 2),
    "one value used in two ways": lambda a, b: b + b.T * a.sum(0),
    "slices": lambda a, b: jnp.pad(jnp.hstack([a[:, ::2], a @ b]), ((0, 0), (1, 2)))[:, ::-1],
    "gathers": lambda a, b: (b[ROWS] * a, jnp.take_along_axis(a, ROWS[:, None], 1)),
    "scatters": lambda a, b: (b.at[ROWS // 2].add(a), b.at[ROWS].set(a), b.at[ROWS // 2].max(a)),
    "along an axis": lambda a, b: (jnp.cumsum(a, 1), jnp.sort(b, 0), lax.top_k(a, 3)),
    "random bits": lambda a, b: a * jax.random.bernoulli(jax.random.key(1), 0.5, a.shape),
    "scan and remat": jax.grad(layers, (0, 1)),
    "jit and derivatives": jax.grad(lambda a, b: jax.nn.relu(doubled_gradient(a) @ b).sum()),
    "no rounds": lambda a, b: (lax.scan(lambda x, y: (x + y, x), a[0], b[:0]), a @ b),
    "inputs and constants as results": lambda a, b: (b, b, a + 1, np.ones(8, np.float32), 2.0),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_result_is_the_plain_one(mesh, name):
    arguments = normal(16, 32), normal(32, 32)
    planned = plan(FUNCTIONS[name], mesh, *arguments, **SLOW)
    assert planned.unknown == []
    assert not all(one.is_fully_replicated for one in planned.in_shardings)
    assert_same(planned(*arguments), jax.jit(FUNCTIONS[name])(*arguments))


def test_unknown_operations_are_replicated_and_listed(mesh):
    def step(a):
        rows = PartitionSpec("x")
        a = jax.shard_map(jnp.tanh, mesh=mesh, in_specs=rows, out_specs=rows)(a)
        return lax.cond(a[0, 0] > 0, jnp.sin, jnp.cos, jnp.fft.fft(a).real) @ a

    planned = plan(step, mesh, normal(32, 32), **SLOW)
    assert planned.unknown == ["cond", "fft", "shard_map"]
    assert_same(planned(normal(32, 32)), step(normal(32, 32)))


def test_steps_are_chained_within_a_bound_that_needs_split_parameters(mesh):
    params, batch = wanted, _ = sgd_arguments()
    planned = plan(sgd, mesh, *jax.eval_shape(sgd_arguments), memory_bytes=1e5, donate_argnums=0)
    assert planned.memory_bytes <= 1e5 and planned.seconds > 0
    assert planned.out_shardings[0] == planned.in_shardings[0]
    for _ in range(3):
        (params, _), (wanted, _) = planned(params, batch), sgd(wanted, batch)
    assert params["up"].addressable_shards[0].data.size < 64 * 256
    assert_same(params, wanted)


def test_a_result_takes_the_place_of_a_donated_argument_first(mesh):
    rows, columns = (NamedSharding(mesh, PartitionSpec(*x)) for x in (["x", None], [None, "y"]))
    arguments = jax.device_put((normal(8, 8), normal(8, 8)), (rows, columns))
    assert plan(jnp.add, mesh, *arguments, donate_argnums=1).out_shardings == columns


def test_a_bound_that_cannot_be_met_gives_the_least_one(mesh):
    with pytest.raises(ringlet.InvalidArgument, match="no plan fits") as refusal:
        plan(sgd, mesh, *sgd_arguments(), memory_bytes=1000)
    least = int(re.search(r"the smallest takes (\d+)", str(refusal.value))[1])
    assert plan(sgd, mesh, *sgd_arguments(), memory_bytes=least).memory_bytes == least


def test_xla_gathers_anew_where_the_bound_needs_it_and_an_excess_is_told(mesh):
    def loss(weights, x):
        for w in weights:
            x = jnp.tanh(x @ w)
        return (x**2).mean()

    arguments = [normal(128, 128) / 3] * 4, normal(1024, 128)
    roomy = plan(jax.grad(loss), mesh, *arguments, memory_bytes=1e9, **SLOW)
    assert "optimization_barrier" not in roomy.lower().as_text()
    with pytest.raises(ringlet.InvalidArgument) as refusal:
        plan(jax.grad(loss), mesh, *arguments, memory_bytes=1, **SLOW)
    least = int(re.search(r"takes (\d+)", str(refusal.value))[1])
    tight = plan(jax.grad(loss), mesh, *arguments, memory_bytes=least, **SLOW)
    assert "optimization_barrier" in tight.lower().as_text()
    with pytest.warns(RuntimeWarning, match=f"memory_bytes is {least}"):
        assert_same(tight(*arguments), roomy(*arguments))


def test_pins_are_kept(mesh):
    params, batch = sgd_arguments()
    odd, inner = (NamedSharding(mesh, PartitionSpec(*x)) for x in ([None, ("y", "x")], ["y", None]))
    params["down"] = jax.device_put(params["down"], odd)

    def step(params, batch):
        return sgd(params, batch), lax.with_sharding_constraint(batch * 2, inner)

    planned = plan(step, mesh, params, batch, **SLOW)
    (after, _), doubled = planned(params, batch)
    assert planned.in_shardings[0]["down"].spec == after["down"].sharding.spec == odd.spec
    assert doubled.sharding.is_equivalent_to(inner, 2)
    assert_same(after, sgd(*sgd_arguments())[0])


@pytest.mark.parametrize("rows", [4, 6])
def test_a_pin_may_leave_a_product_too_few_rows_or_uneven_ones(mesh, rows):
    def on(*spec):
        return NamedSharding(mesh, PartitionSpec(*spec))

    a, b = jax.device_put((normal(rows, 4096), normal(4096, 1)), (on("x", "y"), on("y")))
    planned = plan(lambda a, b: lax.with_sharding_constraint(a @ b, on("y")), mesh, a, b, **SLOW)
    assert_same(planned(a, b), a @ b)


def test_results_lie_on_the_users_mesh_also_if_its_axes_are_explicit():
    mesh, (params, batch) = jax.make_mesh((2, 4), ("x", "y")), sgd_arguments()
    with jax.set_mesh(mesh):
        planned = plan(sgd, mesh, params, batch, **SLOW)
        after, _ = planned(planned(params, batch)[0], batch)
    assert after["up"].sharding == planned.in_shardings[0]["up"]
    assert after["up"].sharding.mesh == mesh
    assert_same(after, sgd(sgd(params, batch)[0], batch)[0])


def test_an_axis_across_slices_costs_more():
    mesh, big = AbstractMesh((2, 4), ("x", "y")), jax.ShapeDtypeStruct((8192, 8192), jnp.float32)
    arguments = {"up": big, "down": big}, big
    within = plan(sgd, mesh, *arguments)
    assert "sdy.sharding" in within.lower().as_text()
    assert plan(sgd, mesh, *arguments, across_slices="y").seconds > 1.5 * within.seconds


def test_repeated_layers_are_tied(mesh, tmp_path):
    def loss(weights, x):
        for w in weights:
            x = jnp.tanh(x @ w)
        return x.sum()

    arguments = [normal(16, 16) + i / 1000 for i in range(60)], normal(8, 16)
    planned = plan(jax.grad(loss), mesh, *arguments, **SLOW)
    planned.save_graph(tmp_path / "graph.json")
    tensors = json.loads((tmp_path / "graph.json").read_text())["tensors"].values()
    assert sum("like" not in tensor for tensor in tensors) < len(tensors) / 2
    assert_same(planned(*arguments), jax.grad(loss)(*arguments))


def test_the_saved_graph_gives_the_same_table(tmp_path):
    planned = plan(sgd, AbstractMesh((2, 2), ("a", "b")), *sgd_arguments())
    planned.save_graph(tmp_path / "graph.json")
    table = subprocess.check_output(["ringlet", "plan", tmp_path / "graph.json"], text=True)
    assert table == planned.table and "args[0][up]" in table


def test_wrong_arguments_are_refused(mesh):
    params, batch = sgd_arguments()
    planned, half = plan(sgd, mesh, params, batch), batch.astype(np.float16)
    for words, call in {
        "memory_bytes must be": lambda: plan(sgd, mesh, params, batch, memory_bytes=-1),
        "not '16GB'": lambda: plan(sgd, mesh, params, batch, memory_bytes="16GB"),
        "Python number": lambda: plan(jnp.multiply, mesh, half, 0.1)(half, jnp.float32(0.1)),
        "no axis 'z'": lambda: plan(sgd, mesh, params, batch, across_slices="z"),
        "donate_argnums": lambda: plan(sgd, mesh, params, batch, donate_argnums=2),
        r"float32\[32,64\] as args\[1\]": lambda: planned(params, batch[:16]),
        "another structure": lambda: planned(params),
    }.items():
        with pytest.raises(ringlet.InvalidArgument, match=words):
            call()


def test_the_pages_example_runs():
    page = (Path(__file__).parents[3] / "docs/planning.md").read_text()
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    assert names["loss"] < 0.9


@pytest.mark.parametrize("spec", [[None, "y"], [("y", "x"), None], [None, None]])
def test_shardys_text_is_read_and_written_as_jax_prints_it(mesh, spec):
    sharding = NamedSharding(mesh, PartitionSpec(*spec))
    program = jax.jit(jnp.sin, in_shardings=sharding).lower(normal(8, 8)).as_text()
    text = re.search(r"#sdy\.sharding<[^>]*>", program)[0]
    ours = ringlet.Sharding(ringlet.Mesh([2, 4], ["x", "y"]), spec)
    assert ours.shardy() == text
    assert ringlet.Sharding.from_hlo(text, ours.mesh) == ours
