"""Every rank of one job runs these. The maths is tested in C++."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import ringlet

TOP = "topk:ratio=0.1,links=all"


@pytest.fixture(scope="module")
def comm():
    with ringlet.init(timeout=60) as world:
        yield world


def gaussian(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def is_rounded(got, exact):
    return 0 < np.sum((got - exact) ** 2) < 1e-4 * np.sum(exact**2)


def test_five_collectives_take_a_codec(comm):
    inputs = [gaussian(rank, comm.size, 2000) for rank in range(comm.size)]
    mine = inputs[comm.rank]
    options = {"codec": "int8:links=all", "seed": 3}
    out = np.empty_like(mine)

    comm.allreduce(mine, op="avg", out=out, **options)
    assert is_rounded(out, np.mean(inputs, axis=0))
    comm.reduce_scatter(mine, out[0], **options)
    assert is_rounded(out[0], sum(inputs)[comm.rank])
    comm.start.all_gather(mine[0], out, **options).wait()
    assert is_rounded(out, np.array([x[0] for x in inputs]))
    comm.all_to_all(mine, out, **options)
    assert is_rounded(out, np.array([x[comm.rank] for x in inputs]))
    out[:] = mine
    comm.broadcast(out.T, root=1, **options)
    assert is_rounded(out, inputs[1])


def test_the_manuals_example_runs(comm):
    page = (Path(__file__).parents[3] / "docs/codecs.md").read_text()
    example = "".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    grads = gaussian(comm.rank, 1000)
    exec(example, {"ringlet": ringlet, "np": np, "comm": comm, "grads": grads})
    hosts = len({comm.host_of(rank) for rank in range(comm.size)})
    assert np.count_nonzero(grads) == (10 if hosts > 1 else 1000)


def test_a_column_is_compressed_as_a_copy_would_be(comm):
    matrix = gaussian(comm.rank, 500, 3)
    wanted = matrix.copy()
    column = matrix[:, 1].copy()
    comm.allreduce(column, codec=TOP)
    wanted[:, 1] = column
    comm.allreduce(matrix[:, 1], codec=TOP, feedback=ringlet.ErrorFeedback())
    assert np.count_nonzero(column) == 50
    assert np.array_equal(matrix, wanted)


def test_feedback_keeps_what_is_dropped_and_survives_pickling(comm):
    x = gaussian(comm.rank, 1000)
    feedback = ringlet.ErrorFeedback()
    first, second, again = (np.empty_like(x) for _ in range(3))
    comm.allreduce(x, out=first, codec=TOP, feedback=feedback)
    kept = feedback.residual() - x
    comm.allreduce(kept)
    assert np.allclose(first + kept, 0, atol=1e-5)

    twin = pickle.loads(pickle.dumps(feedback))
    comm.allreduce(x, out=second, codec=TOP, feedback=feedback)
    feedback.undo()
    assert feedback.save() == twin.save()
    comm.start.allreduce(x, out=again, codec=TOP, feedback=twin).wait()
    assert np.array_equal(second, again)
    assert not np.array_equal(second, first)


def test_bad_arguments_change_nothing(comm):
    feedback = ringlet.ErrorFeedback()
    feedback.set_residual(np.arange(6, dtype=np.float32)[::2])
    with pytest.raises(ringlet.InvalidArgument, match="cut short"):
        feedback.restore(bytearray(feedback.save()[:-4]))
    with pytest.raises(ringlet.InvalidArgument, match="f32, not f64"):
        feedback.set_residual(np.zeros(3))
    with pytest.raises(ringlet.InvalidArgument, match="for 3 values, not 4"):
        comm.allreduce(gaussian(0, 4), codec="int8", feedback=feedback)
    with pytest.raises(ringlet.InvalidArgument, match="int9"):
        comm.allreduce(gaussian(0, 4), codec="int9")
    assert feedback.size == 3
    assert feedback.residual().tolist() == [0, 2, 4]
