"""Each test runs one of this file's scenarios on several hosts."""

import os
import signal
import sys

import jax
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import ringlet
import ringlet.jax as rjax


def test_a_round_that_lands_on_one_host_only_and_a_slice_that_returns(start, address, lines_of):
    door = address(0)
    left_out, killed, *survivors = start([0, 1, 2, 3], __file__, "half_a_round", door)
    assert lines_of(killed, -signal.SIGKILL) == []
    assert lines_of(left_out) == ["outcome: slice 0 has lost a process, and is left out"]
    returned = start([0, 1], __file__, "come_back", door)
    assert [lines_of(host) for host in survivors + returned] == [
        ["outcome: [4.5, 4.5, 5.0, 5.0] 2"]
    ] * 4


def test_compiled_calls_and_background_rounds_go_on_without_a_slice(start, lines_of):
    *survivors, killed = start([0, 1, 2], __file__, "one_of_three")
    assert lines_of(killed, -signal.SIGKILL) == []
    assert [lines_of(host) for host in survivors] == [["outcome: (0, 1)"]] * 2


def replicated(value):
    sharding = NamedSharding(Mesh(jax.devices(), "hosts"), PartitionSpec())
    return jax.make_array_from_callback((4,), sharding, lambda _: np.full(4, value, np.float32))


def half_a_round(door):
    """Each slice's first host finishes the round. Slice 0's second host has died before it."""
    slices = rjax.init(2)
    sync = rjax.LocalSGD(slices, 1, donate=True)
    params = sync.init(replicated(0)) + 2 * slices.index
    params.block_until_ready()
    slices.agree(True)
    if (slices.index, jax.process_index()) == (0, 1):
        os.kill(os.getpid(), signal.SIGKILL)
    with pytest.raises(ringlet.PeerLost):
        sync.step(params)
    with pytest.raises(ringlet.InvalidArgument, match="call join"):
        sync.step(params)
    try:
        slices = slices.shrink()
    except ringlet.OutcomeUnknown as error:
        print("outcome:", error, flush=True)
        os._exit(0)  # JAX would wait for the other process.
    params = sync.join(slices, params)
    assert params.tolist() == [1, 1, 2, 2]
    while slices.size == 1:
        slices = slices.admit(door)
    params = sync.step(sync.join(slices, params))
    print("outcome:", params.tolist(), sync.rounds)


def come_back(door):
    rjax.init(1)
    sync = rjax.LocalSGD(rjax.rejoin(door, 0), 1)
    params = sync.init(replicated(-1))
    assert params.tolist() == [1, 1, 2, 2]
    print("outcome:", sync.step(replicated(8)).tolist(), sync.rounds)


def one_of_three():
    slices = rjax.init(3)
    total = jax.jit(rjax.psum, static_argnums=1)
    x = np.arange(4, dtype=np.float32) + slices.rank
    averager = rjax.Averager(slices, x, codec="topk:ratio=0.5")
    averager.average(x)
    before = averager.state_dict()
    assert total(1, slices) == 3
    slices.agree(True)
    if slices.rank == 2:
        os.kill(os.getpid(), signal.SIGKILL)

    averager.start(x)
    with pytest.raises(ringlet.PeerLost):
        averager.wait()
    with pytest.raises(jax.errors.JaxRuntimeError, match="rank 2"):
        total(1, slices).block_until_ready()
    old, slices = slices, slices.shrink()
    assert total(1, slices) == 2
    averager.join(slices)
    jax.tree.map(np.testing.assert_array_equal, averager.state_dict(), before)
    sent = averager.average(x)
    left = averager.state_dict()["own"]["residual"] - before["own"]["residual"]
    np.testing.assert_allclose(sent + rjax.pmean(left, slices), np.arange(4) + 0.5, 1e-6)
    with pytest.raises(jax.errors.JaxRuntimeError, match="have been replaced"):
        total(1, old).block_until_ready()
    print("outcome:", slices.shrink().members)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
