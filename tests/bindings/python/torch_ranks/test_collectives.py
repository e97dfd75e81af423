"""What PyTorch's own suite leaves out."""

import contextlib
import os
import signal
import threading
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch.distributed import ReduceOp


def values(rank, *shape):
    return torch.arange(torch.Size(shape).numel()).view(shape).float() * (rank + 1) + rank


def of_all(*shape):
    return torch.stack([values(rank, *shape) for rank in range(dist.get_world_size())])


@pytest.fixture(params=["blocking", "wait", "future"])
def call(request):
    def call(function, *args, **keywords):
        work = function(*args, async_op=request.param != "blocking", **keywords)
        if work is not None:
            (work.get_future() if request.param == "future" else work).wait()
            assert work.is_completed()

    return call


@pytest.mark.parametrize("view", [lambda a: a[:, 1], lambda a: a.t(), lambda a: a[::2, 1::3]])
def test_a_view_acts_as_its_copy_and_leaves_the_gaps(call, rank, view):
    x, expected = values(rank, 5, 7), values(rank, 5, 7)
    view(expected).copy_(view(of_all(5, 7).sum(0)))
    call(dist.all_reduce, view(x))
    assert x.equal(expected)


def test_views_of_parameters_and_inference_tensors_are_written(call, rank):
    parameter = values(rank, 3, 2).t().requires_grad_()
    call(dist.broadcast, parameter, 1)
    assert parameter.equal(values(1, 3, 2).t())
    with torch.inference_mode():
        x = values(rank, 3, 2).t()
        call(dist.broadcast, x, 1)
        assert x.equal(parameter)


@pytest.mark.parametrize("dtype", [torch.int16, torch.bfloat16, torch.float8_e4m3fn, torch.bool])
def test_narrow_types_are_summed(call, rank, dtype):
    x = values(rank, 2).to(dtype)
    call(dist.all_reduce, x)
    assert x.float().equal(of_all(2).sum(0).to(dtype).float())


@pytest.mark.parametrize("factor", [0.5, torch.tensor([0.5])])
def test_premul_sum_scales(call, rank, size, factor):
    out = torch.empty(3)
    op = dist._make_nccl_premul_sum(factor)
    call(dist.reduce_scatter_tensor, out, values(rank, size * 3), op)
    assert out.equal(of_all(size, 3).sum(0)[rank] / 2)


def test_all_gather_takes_a_part_of_its_output(call, rank, size):
    out = values(rank, 4).repeat(size)
    call(dist.all_gather_into_tensor, out, out.chunk(size)[rank])
    assert out.equal(of_all(4).flatten())


@pytest.mark.parametrize("uneven", [False, True])
def test_lists_have_a_tensor_for_each_rank(call, rank, size, uneven):
    def blocks(of):
        return [values(of + r, 2, r if uneven else 3) for r in range(size)]

    outputs = blocks(9)
    call(dist.all_gather, outputs, blocks(0)[rank])
    assert all(map(torch.equal, outputs, blocks(0)))

    out = blocks(9)[rank]
    call(dist.reduce_scatter, out, blocks(rank))
    assert out.equal(sum(blocks(r)[rank] for r in range(size)))

    outputs = [blocks(9)[rank] for _ in range(size)]
    call(dist.all_to_all, outputs, blocks(rank))
    assert all(outputs[r].equal(blocks(r)[rank]) for r in range(size))


def test_gather_and_scatter_work_at_another_root(call, rank, size):
    rows, out = torch.zeros(3, size).t(), torch.zeros(3)
    call(dist.gather, values(rank, 3), list(rows) if rank == 1 else None, dst=1)
    call(dist.scatter, out, list(rows * 2) if rank == 1 else None, src=1)
    assert out.equal(values(rank, 3) * 2)


def test_all_to_all_splits_count_rows(call, rank, size):
    sent, out = list(range(size)), torch.empty(size * rank, 2)
    call(dist.all_to_all_single, out, values(rank, sum(sent), 2), [rank] * size, sent)
    assert out.equal(of_all(sum(sent), 2).split(sent, dim=1)[rank].reshape(-1, 2))


def test_sparse_tensors_are_summed(call, rank, size):
    def dense(rank):
        return values(rank, size, 3) * (torch.arange(size) < rank)[:, None]

    x = dense(rank).to_sparse(1)
    call(dist.all_reduce, x)
    assert x.to_dense().equal(sum(map(dense, range(size))))


def test_messages_match_by_tag_and_tell_their_source(rank):
    if rank == 1:
        for work in [dist.isend(values(tag, 3), 0, tag=tag) for tag in (5, -1)]:
            work.wait()
    if rank == 0:
        for tag in -1, 5:
            out = torch.zeros(3, 2)[:, 0]
            assert dist.recv(out, tag=tag) == 1 and out.equal(values(tag, 3))


def test_a_dropped_work_goes_on(rank):
    x = values(rank, 100_000)
    dist.all_reduce(x, async_op=True)
    dist.barrier()
    assert x.equal(of_all(100_000).sum(0))


def test_a_callback_may_wait_for_another_collective(size):
    def again(future):
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0]

    assert dist.all_reduce(torch.ones(1), async_op=True).get_future().then(again).wait() == size**2


def test_a_wait_times_out_and_can_be_repeated(rank, gloo):
    if rank == 0:
        work = dist.barrier(async_op=True)
        with pytest.raises(dist.DistBackendError, match="timed out"):
            work.wait(timedelta(milliseconds=20))
    dist.barrier(gloo)
    work.wait() if rank == 0 else dist.barrier()


def test_a_group_may_have_one_member(rank):
    group, x = dist.new_group([1]), values(rank, 3)
    if rank == 1:
        dist.all_reduce(x, ReduceOp.AVG, group)
        assert x.equal(values(1, 3))


def test_a_mismatch_is_an_error(call, rank):
    group = dist.new_group()
    with pytest.raises(RuntimeError, match="3 x i32"):
        call(dist.all_reduce, torch.ones(3).to(torch.float if rank else torch.int), group=group)


REFUSED = {
    "expected a tensor of": lambda n: dist.all_gather_into_tensor(torch.ones(1), torch.ones(1)),
    "not 1 x Float": lambda n: dist.reduce_scatter_tensor(torch.ones(1), torch.ones(1)),
    "1 tensors for": lambda n: dist.all_gather([torch.ones(1)], torch.ones(1)),
    "do not divide": lambda n: dist.all_to_all_single(torch.ones(n + 1), torch.ones(n + 1)),
    "do not share": lambda n: dist.all_to_all_single(torch.ones(n), torch.ones(n), None, [2] * n),
    "bit_xor": lambda n: dist.all_reduce(torch.ones(1), ReduceOp.BXOR),
}


@pytest.mark.parametrize("words", REFUSED)
def test_a_bad_call_is_refused_and_harms_nothing(size, words):
    with pytest.raises(RuntimeError, match=words):
        REFUSED[words](size)
    dist.barrier()


@pytest.mark.parametrize("how", ["abort", "ctrl-c"])
def test_a_wait_that_is_ended_fails_all_ranks(rank, how):
    group = dist.new_group()
    interrupted = rank == 0 and how == "ctrl-c"
    if rank == 0:
        end = group.abort if how == "abort" else lambda: os.kill(os.getpid(), signal.SIGINT)
        threading.Timer(0.1, end).start()
    with pytest.raises(KeyboardInterrupt if interrupted else dist.DistBackendError):
        dist.barrier(group) if rank == 0 else dist.recv(torch.ones(1), 0, group)


@pytest.mark.parametrize("room", [3, 5])
def test_a_receive_of_another_size_than_the_send_is_an_error(rank, room):
    group = dist.new_group()
    if rank == 0:
        dist.send(torch.ones(4), 1, group)
    elif rank == 1:
        with pytest.raises(dist.DistBackendError, match=rf"sent 16 bytes.* {4 * room}"):
            dist.recv(torch.zeros(room), 0, group)
    dist.barrier()
    with contextlib.suppress(dist.DistBackendError):  # The others may hear of it only now.
        dist.destroy_process_group(group)


def test_a_group_is_split_and_its_timeout_is_changed(rank):
    part = dist.new_group().split_group([0, 1], timeout=timedelta(minutes=1), group_name="part")
    assert (part is None) == (rank > 1)
    if part:
        part.allreduce(x := torch.tensor(rank + 1)).wait()
        assert x == 3
        part.set_timeout(timedelta(milliseconds=100))
    if rank == 0:
        with pytest.raises(dist.DistBackendError, match="within 100ms"):
            part.allreduce(x).wait()
    dist.barrier()


def test_the_profiler_sees_calls(call):
    with torch.autograd.profiler.profile() as profile:
        call(dist.all_reduce, torch.ones(1))
    assert "ringlet:all_reduce" in [event.name for event in profile.function_events]


def test_the_python_interface_shares_the_library_and_can_use_the_store(rank, size):
    import ringlet

    store = dist.PrefixStore("test", dist.distributed_c10d._get_default_store())
    with ringlet.init(rank=rank, size=size, store=store) as comm:
        comm.allreduce(x := values(rank, 3))
    assert x.equal(of_all(3).sum(0))
    maps = Path("/proc/self/maps").read_text().splitlines()
    assert len({line.split()[-1] for line in maps if "libringlet.so" in line}) == 1


def test_the_backend_has_options():
    options = dist.group.WORLD._get_backend(torch.device("cpu"))
    options = getattr(options, "wrapped_pg", options).options
    assert options.backend == "ringlet" and options._timeout.total_seconds() > 0
