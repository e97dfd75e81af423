import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ringlet


def values(rank, count):
    return np.arange(count, dtype=np.float32) * (rank + 1) + rank


def of_all(comm, count):
    return np.stack([values(rank, count) for rank in range(comm.size)])


def blank(*shape):
    return np.full(shape, -1, np.float32)


@pytest.mark.parametrize("count", [0, 1, 100_003])
@pytest.mark.parametrize(("op", "expected"), [("sum", np.sum), ("max", np.max), ("min", np.min)])
def test_allreduce_works_in_place(comm, count, op, expected):
    x = values(comm.rank, count)
    comm.allreduce(x, op=op)
    assert_array_equal(x, expected(of_all(comm, count), axis=0))


def test_allreduce_with_an_output_leaves_the_input(comm):
    x, out = values(comm.rank, 9), blank(9)
    comm.allreduce(x, "scaled_sum", out=out, scale=0.5)
    assert_array_equal(x, values(comm.rank, 9))
    assert_array_equal(out, of_all(comm, 9).sum(0) / 2)


def test_every_listed_algorithm_can_be_named(comm):
    for name in ringlet.algorithms("allreduce"):
        x = values(comm.rank, 50)
        comm.allreduce(x, algorithm=name)
        assert_array_equal(x, of_all(comm, 50).sum(0))


def test_reduce_writes_on_the_root_alone(comm):
    x = values(comm.rank, 9)
    x.flags.writeable = comm.rank == 1
    comm.reduce(x, root=1)
    assert_array_equal(x, of_all(comm, 9).sum(0) if comm.rank == 1 else values(comm.rank, 9))


def test_broadcast_only_reads_on_the_root(comm):
    x = values(comm.rank, 9)
    x.flags.writeable = comm.rank != 1
    comm.broadcast(x, root=1)
    assert_array_equal(x, values(1, 9))


@pytest.mark.parametrize("uneven", [False, True])
def test_blocks_lie_in_rank_order(comm, uneven):
    lengths = [2 * rank if uneven else 3 for rank in range(comm.size)]
    counts = lengths if uneven else None
    whole = values(7, sum(lengths))
    own = slice(sum(lengths[: comm.rank]), sum(lengths[: comm.rank + 1]))

    out = blank(whole.size)
    comm.all_gather(whole[own], out, counts=counts)
    assert_array_equal(out, whole)

    out = blank(whole.size) if comm.rank == 1 else None
    comm.gather(whole[own], out, root=1, counts=counts)
    assert out is None or np.array_equal(out, whole)

    out = blank(lengths[comm.rank])
    comm.scatter(whole if comm.rank == 1 else None, out, root=1, counts=counts)
    assert_array_equal(out, whole[own])

    comm.reduce_scatter(values(comm.rank, whole.size), out, counts=counts)
    assert_array_equal(out, of_all(comm, whole.size).sum(0)[own])


def test_all_gather_takes_a_row_of_its_output(comm):
    out = blank(comm.size, 4)
    out[comm.rank] = values(comm.rank, 4)
    comm.all_gather(out[comm.rank], out)
    assert_array_equal(out, of_all(comm, 4))


def test_all_to_all_transposes(comm):
    x = values(comm.rank, comm.size)
    comm.all_to_all(x)
    assert_array_equal(x, of_all(comm, comm.size)[:, comm.rank])


def test_all_to_all_takes_counts(comm):
    sent, received = list(range(comm.size)), [comm.rank] * comm.size
    out = blank(comm.size, comm.rank)
    comm.all_to_all(values(comm.rank, sum(sent)), out, send_counts=sent, receive_counts=received)
    first = sum(sent[: comm.rank])
    assert_array_equal(out, of_all(comm, sum(sent))[:, first : first + comm.rank])


def test_permute_gives_zeros_where_nobody_sends(comm):
    x = values(comm.rank, 5)
    comm.permute(x, [*range(1, comm.size), None])
    assert_array_equal(x, values(comm.rank - 1, 5) if comm.rank else 0)


def test_a_receive_tells_what_it_matched(comm):
    if comm.rank == 1:
        comm.send(values(1, 2), to=0, tag=7)
    if comm.rank == 0:
        out = blank(3, 2)
        status = comm.receive(out[:, 0], source=None, tag=None)
        assert (status.source, status.tag, status.bytes) == (1, 7, 8)
        assert out.tolist() == [[1, -1], [3, -1], [-1, -1]]


def test_communicators_are_made_from_others(comm):
    part = comm.split(0 if comm.rank else None, key=-comm.rank)
    assert part is None if comm.rank == 0 else part.rank == comm.size - 1 - comm.rank
    if comm.rank < 2:
        with comm.subset([1, 0]) as pair:
            x = values(comm.rank, 3)
            pair.broadcast(x)
            assert_array_equal(x, values(1, 3))
    assert comm.host_of(0) == 0


REFUSED = {
    "needs 4": lambda c: c.allreduce(blank(4), out=blank(3)),
    "output has 2": lambda c: c.all_gather(blank(2), blank(2)),
    "input has 2": lambda c: c.reduce_scatter(blank(2), blank(2)),
    "output has 0": lambda c: c.gather(blank(2), None, root=c.rank),
    "input has 0": lambda c: c.scatter(None, blank(2), root=c.rank),
    "output has 1": lambda c: c.permute(blank(2), range(c.size), out=blank(1)),
    "do not divide": lambda c: c.all_to_all(blank(c.size + 1)),
    "or neither": lambda c: c.all_to_all(blank(c.size), send_counts=[1] * c.size),
    "1 counts": lambda c: c.all_gather(blank(1), blank(1), counts=[1]),
    "its count is 2": lambda c: c.all_gather(blank(1), blank(2, c.size), counts=[2] * c.size),
    "too large": lambda c: c.all_gather(blank(1), blank(1), counts=[2**63] * c.size),
    "f32 but the output is f64": lambda c: c.allreduce(blank(4), out=np.zeros(4)),
    "mean": lambda c: c.allreduce(blank(4), op="mean"),
    "bit_xor": lambda c: c.allreduce(blank(4), op="bit_xor"),
    "root": lambda c: c.broadcast(blank(4), root=c.size),
}


@pytest.mark.parametrize("words", REFUSED)
def test_a_bad_call_is_refused_and_harms_nothing(comm, words):
    with pytest.raises(ringlet.InvalidArgument, match=words):
        REFUSED[words](comm)
    comm.barrier()


def test_a_mismatch_says_what_the_ranks_passed(comm):
    with pytest.raises(ringlet.Mismatch, match="7 x f32"):
        comm.allreduce(blank(7 if comm.rank == 0 else 8))


def test_an_exception_in_a_with_block_frees_the_other_ranks(comm):
    with pytest.raises(KeyError if comm.rank == 1 else ringlet.Aborted), comm:
        if comm.rank == 1:
            raise KeyError
        comm.barrier()


def test_a_closed_communicator_refuses_calls(comm):
    comm.close()
    comm.close()
    with pytest.raises(ringlet.InvalidArgument, match="closed"):
        comm.barrier()
