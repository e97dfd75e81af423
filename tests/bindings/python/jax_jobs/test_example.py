"""examples/jax_slices.py, as 2 slices of 2 hosts with 2 devices each."""

import signal
import sys

import numpy as np
import pytest

EXAMPLE = "examples/jax_slices.py", "--steps", "60"
MPIRUN = "mpirun", "--allow-run-as-root", "--bind-to", "none", "-H", "host0,host1,host2,host3"


@pytest.fixture
def expect_the_reference(run, lines_of, tmp_path):
    def expect(path, tolerance):
        lines_of(run(sys.executable, *EXAMPLE, "--reference", "--save", tmp_path / "one.npz"))
        ours, reference = np.load(path), np.load(tmp_path / "one.npz")
        assert len(reference) == 4
        error = max(np.abs(ours[name] - reference[name]).max() for name in reference)
        print(f"the greatest difference is {error:.1e}")
        assert error < tolerance
        return error

    return expect


def test_a_killed_slice_returns_and_the_model_is_that_of_one_process(
    start, address, lines_of, expect_the_reference, tmp_path
):
    options = *EXAMPLE, "--door", address(0), "--save", tmp_path / "model.npz"
    *killed, first, second = start([0, 1, 2, 3], *options, "--crash", 0, 20, "--patience", 10)
    # JAX may end the second process before it can kill itself.
    assert -signal.SIGKILL in [host.wait(200) for host in killed]
    returned = start([0, 1], *options, "--rejoin", 0)
    shrunk, grown, accuracy = lines_of(first)
    assert [lines_of(host) for host in (second, *returned)] == [[]] * 3
    # Slice 1 may hear of the deaths before it has committed the step before.
    assert shrunk in ("step 19: slices (1,)", "step 20: slices (1,)")
    assert grown.endswith("slices (1, 0)")
    assert float(accuracy.split()[-1].rstrip("%")) > 70
    expect_the_reference(tmp_path / "model.npz", 1e-5)


def test_under_mpirun_the_others_survive_with_a_codec(
    run, lines_of, expect_the_reference, tmp_path
):
    options = "--codec", "int8", "--crash", 1, 50, "--save", tmp_path / "model.npz"
    command = *MPIRUN, "ringlet", "exec", "--survive", "--", sys.executable, *EXAMPLE, *options
    job = run(*command, JAX_CPU_COLLECTIVES_IMPLEMENTATION="gloo")
    lines = lines_of(job, 128 + signal.SIGKILL, 128 + signal.SIGABRT)  # The latter is JAX's doing.
    assert any(line.endswith("slices (0,)") for line in lines)
    assert expect_the_reference(tmp_path / "model.npz", 5e-3) > 1e-6
