import os
import signal
import threading
import time
import weakref

import numpy as np
import pytest

import ringlet


def test_requests_are_waited_for_in_any_order(comm):
    arrays = [np.full((1000, 2), i + comm.rank) for i in range(4)]
    requests = [comm.start.allreduce(x[:, 0], "max") for x in arrays]
    for i in reversed(range(4)):
        requests[i].wait()
        assert (arrays[i] == [i + comm.size - 1, i + comm.rank]).all()


def test_a_wait_that_runs_out_leaves_the_call_going(comm, world):
    if comm.rank == 0:
        request = comm.start.barrier()
        assert not request.wait_for(0) and not request.wait_for(0.01)
    world.barrier()
    assert (request if comm.rank == 0 else comm.start.barrier()).wait_for(float("inf"))


def test_a_request_keeps_its_array_until_it_ends(comm):
    x = np.ones(100_000)
    request, alive = comm.start.allreduce(x), weakref.ref(x)
    del x
    assert alive() is not None
    request.wait()
    assert alive() is None


def test_a_dropped_request_finishes_its_call(comm):
    x = np.ones((100_000, 2))
    comm.start.allreduce(x[:, 0])
    assert (x == [comm.size, 1]).all()


def test_a_dropped_receive_is_withdrawn(comm):
    comm.start.receive(np.zeros(1))
    comm.barrier()


def test_other_threads_run_during_a_wait(comm, world):
    if comm.rank == 0:  # The other ranks come only after the timer has had the GIL.
        timer = threading.Timer(0.05, world.barrier)
        timer.start()
        comm.barrier()
        timer.join()
    else:
        world.barrier()
        comm.barrier()


@pytest.mark.parametrize("wait", [lambda c: c.barrier(), lambda c: c.start.barrier().wait()])
def test_ctrl_c_ends_a_wait_and_tells_the_other_ranks(comm, world, wait):
    if comm.rank == 0:
        threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
        start = time.monotonic()
        with pytest.raises(KeyboardInterrupt):
            wait(comm)
        assert time.monotonic() - start < 5
    else:
        with pytest.raises(ringlet.Aborted, match="interrupted") as caught:
            comm.receive(np.zeros(1), source=0)
        assert caught.value.ranks == [0]
    world.barrier()


def test_a_handler_may_close_the_communicator_that_waits(comm, world):
    def handler(*_):
        comm.close()
        world.barrier()

    if comm.rank == 0:
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, 0.05)
    else:
        world.barrier()
    comm.barrier()


def test_a_prepared_call_uses_its_array_as_it_is_each_time(comm):
    x = np.zeros(1000)
    call = comm.prepare.allreduce(x)
    for step in range(4):
        x[:] = step
        call.run() if step % 2 else call.start().wait()
        assert (x == step * comm.size).all()
    with pytest.raises(ringlet.InvalidArgument, match="contiguous"):
        comm.prepare.allreduce(x[::2])


def test_a_prepared_call_under_way_keeps_its_arrays(comm):
    out = np.zeros(100_000)
    request = comm.prepare.allreduce(np.ones(100_000), out=out).start()
    others = [np.full(100_000, 7.0) for _ in range(3)]
    request.wait()
    assert (out == comm.size).all() and others[0][0] == 7
