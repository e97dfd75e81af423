"""Both ranks of one job run these. The maths has its tests in C++."""

import contextlib
import re
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import ringlet


@pytest.fixture(scope="module")
def comm():
    with ringlet.init(timeout=60) as world:
        yield world


def descend(sync, x, rank, steps):
    for _ in range(steps):
        grads = x.copy() if rank == 0 else 4 * (x - 1)
        sync.correct(grads)
        x -= 0.05 * grads
        sync.step(0.05)


@pytest.mark.parametrize(
    ("method", "options", "answers"),
    [
        (ringlet.LocalSGD, {}, [0.4463129088, 0.6038861631, 0.6898782674]),
        (ringlet.Scaffold, {}, [0.4463129088, 0.6833774407, 0.8]),
        (ringlet.Scaffold, {"control_variates": False}, [0.4463129088, 0.6038861631, 0.6898782674]),
        (ringlet.DiLoCo, {}, [0.7 * 1.9 * 0.4463129088]),
    ],
)
def test_known_answers(comm, method, options, answers):
    x = np.zeros(1)
    sync = method(comm, x, local_steps=10, **options)
    for rounds, answer in zip((1, 1, 98), answers, strict=False):
        descend(sync, x, comm.rank, 10 * rounds)
        assert x[0] == pytest.approx(answer, abs=1e-9)


def test_a_tree_of_strided_arrays_is_as_contiguous_copies(comm):
    def views(base):
        return {"column": base[:, 0], "layers": [base[:3, 2:4].T, None, (base[::-2, 5],)]}

    base = np.arange(36, dtype=np.float32).reshape(6, 6)
    touched = np.zeros(base.shape, bool)
    touched[:, 0] = touched[:3, 2:4] = touched[::-2, 5] = True
    whole, before = base.copy(), base.copy()
    strided = ringlet.Scaffold(comm, views(base), local_steps=2)
    contiguous = ringlet.Scaffold(comm, whole, local_steps=2)
    for _ in range(6):
        for sync, params, tree in ((strided, base, views), (contiguous, whole, lambda a: a)):
            grads = (comm.rank + 1) * (params - comm.rank)
            sync.correct(tree(grads))
            params -= np.float32(0.1) * grads * touched
            sync.step(0.1)
    assert np.array_equal(base, whole)
    assert np.array_equal(base != before, touched)
    assert "shared/model/layers/2/0" in strided.state_dict()


def test_state_goes_through_a_dict_or_a_file(comm, tmp_path):
    x = np.zeros((2, 3), np.float32)
    sync = ringlet.DiLoCo(comm, x, 10, fragments=2, overlap=3, codec="int8")
    descend(sync, x, comm.rank, 16)
    state, params = sync.state_dict(), x.copy()
    assert state["shared/momentum/tensor"].shape == (2, 3)
    sync.save(tmp_path / "state")
    descend(sync, x, comm.rank, 14)
    end = x.copy()

    x[:] = params
    sync.load_state_dict(state)
    descend(sync, x, comm.rank, 14)
    assert np.array_equal(x, end)
    sync.load(tmp_path / "state")
    descend(sync, x, comm.rank, 14)
    assert np.array_equal(x, end)

    del state["own/residual/tensor"]
    with pytest.raises(ringlet.InvalidArgument, match="own/residual/tensor"):
        sync.load_state_dict(state)
    sync.load_state_dict(sync.state_dict() if comm.rank == 1 else None)
    assert (sync.rounds, sync.takes_part, sync.finished) == (2, True, False)


def test_the_aggregator_takes_new_arrays_each_step(comm):
    like = {"w": np.ones((3, 2), np.float32), "b": np.ones(2, np.float16)}
    aggregator = ringlet.Aggregator(comm, like, codec={"w": "bf16"})
    assert [(b.tensors, b.fill) for b in aggregator.buckets] == [(["w"], "empty"), (["b"], "empty")]
    for step in range(3):
        grads = {name: array * (4 * comm.rank + step) for name, array in like.items()}
        assert aggregator.aggregate(grads, weight=1 + 2 * comm.rank) == 1
        assert all((grad == 3 + step).all() for grad in grads.values())
    assert all((array == 1).all() for array in like.values())
    assert (aggregator.state, aggregator.statistics.gradients) == ("idle", 6)


def test_threads_submit_arrays_that_only_the_aggregator_keeps(comm):
    like = [np.zeros(100_000)] * 8
    aggregator = ringlet.Aggregator(comm, like, op="sum", bucket_bytes=1)
    threads = [
        threading.Thread(target=lambda i=i: aggregator.submit(str(i), like[i] + i))
        for i in range(7)
    ]
    for thread in threads:
        thread.start()
    aggregator.submit("7", last := like[7] + 7)
    for thread in threads:
        thread.join()
    aggregator.wait_for("7")
    assert (last == 14).all()
    aggregator.wait()


def test_stale_rounds_are_drained(comm):
    grad = np.ones(3)
    aggregator = ringlet.Aggregator(comm, grad, op="sum", mode="asynchronous")
    assert (aggregator.aggregate(grad), grad[0], aggregator.staleness) == (0, 0, 1)
    aggregator.rebuild()
    assert (aggregator.drain(), grad[0]) == (1, 2)


def test_the_balancer_gives_ranges(comm):
    balancer = ringlet.Balancer(comm, 42, "dynamic")
    balancer.update(1 + 2 * comm.rank)
    assert balancer.share == (range(31), range(31, 42))[comm.rank]


def test_mistakes_are_named(comm):
    x = np.zeros(3)
    for words, call in {
        '"w".*read-only': lambda: ringlet.LocalSGD(comm, {"w": np.broadcast_to(x, (2, 3))}, 2),
        '"n" is i64': lambda: ringlet.LocalSGD(comm, {"n": np.zeros(1, np.int64)}, 2),
        'named "a/b"': lambda: ringlet.LocalSGD(comm, {"a/b": x, "a": {"b": x}}, 2),
        "local_steps cannot be 2.5": lambda: ringlet.LocalSGD(comm, x, 2.5),
        "no tensors": lambda: ringlet.LocalSGD(comm, {}, 2),
        r"step\(lr\)": lambda: ringlet.Scaffold(comm, x, 2).step(),
        'for "v"': lambda: ringlet.Aggregator(comm, x, codec={"v": "int8"}),
        "one of synchronous": lambda: ringlet.Aggregator(comm, x, mode="sync"),
    }.items():
        with pytest.raises(ringlet.InvalidArgument, match=words):
            call()
    with pytest.raises(ringlet.Mismatch, match='"w1" is missing on rank 0'):
        ringlet.Aggregator(comm, {f"w{rank}": x for rank in range(comm.rank + 1)})


def run_from_the_page(words, **names):
    """Runs the example that has these words, and returns its variables."""
    page = (Path(__file__).parents[2] / "docs/training.md").read_text()
    (code,) = (code for code in re.findall("```python\n(.*?)```", page, re.S) if words in code)
    names |= {"ringlet": ringlet, "contextlib": contextlib}
    exec(code, names)
    return names


def test_the_pages_training_loop_finds_the_optimum(comm):
    x = np.zeros(3, np.float32)
    run_from_the_page(
        "ringlet.Scaffold",
        comm=comm,
        params=x,
        lr=0.05,
        batches=range(610),
        gradient=lambda x, _: x.copy() if comm.rank == 0 else 4 * (x - 1),
    )
    assert x == pytest.approx(0.8, abs=1e-4)


def test_the_pages_aggregator_weighs_the_batches(comm):
    grads = {name: np.full(2, 4.0 * comm.rank) for name in "wb"}
    batch = range(1 + 2 * comm.rank)
    run_from_the_page(
        "ringlet.Aggregator", comm=comm, grads=grads, batch=batch, backward_pass=grads.items
    )
    assert all((grad == 3).all() for grad in grads.values())


def test_the_pages_recovery_keeps_the_survivors_work():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    program = f"""if True:
        import os, numpy, ringlet
        comm = ringlet.init(rank=1, size=2, rendezvous={address!r}, timeout=60)
        sync = ringlet.LocalSGD(comm, numpy.zeros(1), 1)
        input()
        os.kill(os.getpid(), {signal.SIGKILL:d})"""
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE) as victim:
        pair = ringlet.init(rank=0, size=2, rendezvous=address, timeout=60)
        x = np.zeros(1)
        sync = ringlet.LocalSGD(pair, x, 1)
        victim.communicate(b"\n", timeout=60)
    x += 5
    with run_from_the_page("shrink", comm=pair, sync=sync, lr=1)["comm"] as alone:
        assert (alone.size, sync.rounds, sync.state, x[0]) == (1, 1, "idle", 5)


def test_a_refused_round_changes_nothing(comm):
    first, second = np.ones(4), np.ones(4)
    aggregator = ringlet.Aggregator(comm, {"a": first, "b": second}, op="sum", bucket_bytes=8)
    for wrong, words in ((None, "missing"), (np.ones(5), "shape"), (first, "one array")):
        with pytest.raises(ringlet.InvalidArgument, match=words):
            aggregator.aggregate({"a": first, "b": wrong}, weight=3)
    aggregator.aggregate({"a": first, "b": second})
    assert first.tolist() == second.tolist() == [2] * 4


def test_one_ranks_unreadable_state_is_refused_by_all(comm):
    sync = ringlet.LocalSGD(comm, np.zeros(2), local_steps=1)
    state = sync.state_dict()
    if comm.rank == 1:
        state = {name: array.tolist() for name, array in state.items()}
    with pytest.raises(TypeError if comm.rank == 1 else ringlet.InvalidArgument):
        sync.load_state_dict(state)
    assert sync.step()


def test_sparse_loco_finds_the_optimum(comm):
    x = np.zeros(3)
    sync = ringlet.SparseLoCo(comm, x, local_steps=1, keep=1024, error_decay=1.0)
    descend(sync, x, comm.rank, 200)
    np.testing.assert_allclose(x, 0.8, atol=0.05)
    with pytest.raises(ringlet.InvalidArgument, match="keep"):
        ringlet.SparseLoCo(comm, x, local_steps=1, keep=0)


def test_the_statistics_name_autos_choice_and_stay_six_numbers(comm):
    x = np.zeros(1 << 20, np.float32)
    assert ringlet.Aggregator(comm, x, codec="auto:error=0").statistics.codec == "none"
    statistics = ringlet.Aggregator(comm, x).statistics
    assert (len(statistics), statistics.codec) == (6, "")
