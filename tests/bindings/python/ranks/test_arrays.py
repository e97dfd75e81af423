import array
import ctypes

import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import ringlet


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__


def factor(comm):
    """Rank r passes r + 1 times a pattern, so the sum is this many times the pattern."""
    return sum(range(comm.size + 1))


@pytest.mark.parametrize("dtype", [*"bBhHiIlLqQefdFD", ml_dtypes.bfloat16])
def test_every_numpy_type_is_summed(comm, dtype):
    x = (np.arange(9) * (comm.rank + 1)).astype(dtype)
    comm.allreduce(x)
    assert_array_equal(x, (np.arange(9) * factor(comm)).astype(dtype))


def test_booleans_are_combined(comm):
    x = np.arange(comm.size + 1) == comm.rank
    comm.allreduce(x, "logical_or")
    assert x.tolist() == [True] * comm.size + [False]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.int64, torch.complex64])
def test_torch_tensors_are_summed(comm, dtype):
    x = (torch.arange(6) * (comm.rank + 1)).to(dtype)
    comm.allreduce(x.view(2, 3).t())
    assert x.tolist() == [i * factor(comm) for i in range(6)]


def test_plain_buffers_work(comm):
    for x in array.array("d", [comm.rank + 1]), (ctypes.c_int * 1)(comm.rank + 1):
        comm.allreduce(x)
        assert x[0] == factor(comm)
    out = bytearray(comm.size)
    comm.all_gather(bytes([comm.rank]), out)
    assert list(out) == list(range(comm.size))


VIEWS = {
    "column": lambda a: a[:, 1],
    "transpose": lambda a: a.T,
    "stepped": lambda a: a[::2, 1::3],
    "reversed": lambda a: a[::-1, ::-1],
    "rows with gaps": lambda a: a[1:, 2:5],
    "no axes": lambda a: a[2, 3, ...],
    "empty": lambda a: a[::2, :0],
}


@pytest.mark.parametrize("wrap", [np.asarray, OnlyDLPack])
@pytest.mark.parametrize("name", VIEWS)
def test_a_view_acts_as_its_copy_and_leaves_the_gaps(comm, name, wrap):
    view, pattern = VIEWS[name], np.arange(35.0).reshape(5, 7)
    x, expected = pattern * (comm.rank + 1), pattern * (comm.rank + 1)
    view(expected)[...] = view(pattern) * factor(comm)
    comm.allreduce(wrap(view(x)))
    assert_array_equal(x, expected)

    out = np.zeros((comm.size, view(x).size))
    comm.all_gather(wrap(view(pattern)), out)
    assert_array_equal(out[-1], view(pattern).ravel())


def test_a_field_of_packed_records_works(comm):
    records = np.zeros(5, [("flag", "u1"), ("x", "f4")])
    records["x"] = np.arange(5) * (comm.rank + 1)
    comm.allreduce(records["x"])
    assert records.tolist() == [(0, i * factor(comm)) for i in range(5)]


@pytest.mark.parametrize("wrap", [np.asarray, OnlyDLPack])
def test_a_contiguous_array_is_not_copied(comm, wrap):
    x = np.zeros(1)
    request = comm.start.receive(wrap(x), source=(comm.rank - 1) % comm.size)
    comm.send(np.ones(1), to=(comm.rank + 1) % comm.size)
    for _ in range(1000):  # A copy would be written back only by the wait.
        comm.allreduce(arrived := x.copy(), "min")
        if arrived[0]:
            break
    assert x[0] == 1
    request.wait()


def read_only():
    return np.broadcast_to(np.ones(4, np.float32), 4)


@pytest.mark.parametrize(
    ("make", "dtype"),
    [
        (read_only, np.float32),
        (lambda: OnlyDLPack(read_only()), np.float32),
        (lambda: bytes([1] * 4), np.uint8),
        (lambda: jnp.ones(4), np.float32),
        (lambda: jnp.ones(4, jnp.bfloat16), ml_dtypes.bfloat16),
    ],
)
def test_a_read_only_array_is_an_input_but_no_output(comm, make, dtype):
    with pytest.raises(ringlet.InvalidArgument, match="read-only"):
        comm.allreduce(make())
    out = np.zeros(4, dtype)
    comm.allreduce(make(), out=out)
    assert out.tolist() == [comm.size] * 4


def test_an_output_whose_elements_coincide_is_refused(comm):
    with pytest.raises(ringlet.InvalidArgument, match="share memory"):
        comm.allreduce(torch.ones(1).expand(4))


@pytest.mark.parametrize("dtype", [object, ">f4", "U3", "M8[s]", "g", ml_dtypes.float8_e5m2])
def test_other_element_types_are_refused(comm, dtype):
    with pytest.raises(ringlet.InvalidArgument, match="element type"):
        comm.broadcast(np.zeros(3, dtype))


@pytest.mark.parametrize("thing", [[1.0], 1.0, None])
def test_what_is_no_array_is_refused(comm, thing):
    with pytest.raises(TypeError):
        comm.allreduce(thing)


def test_a_shared_buffer_lives_as_long_as_its_views(comm):
    x = ringlet.allocate(400_000).view(np.float32)[10:]
    for _ in range(3):
        x[:] = np.arange(x.size) * (comm.rank + 1)
        comm.allreduce(x)
        assert_array_equal(x, np.arange(x.size) * factor(comm))
