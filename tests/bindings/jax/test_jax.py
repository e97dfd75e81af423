"""Real JAX programs under `mpirun ringlet exec`, with the mpirun on the path."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[2]
RINGLET = os.environ.get("TEST_RINGLET", "ringlet")
TYPES = "int8 uint8 int16 uint16 int32 uint32 int64 uint64 bfloat16 float64 complex64 complex128"


@pytest.fixture(scope="module", autouse=True)
def private_network() -> None:
    if subprocess.run([ROOT / "scripts/testnet", "--", "true"], check=False).returncode != 0:
        pytest.skip("JAX's coordinator listens on every address, and namespaces are denied")


def launch(placement: str, program: str, **variables: str) -> subprocess.CompletedProcess[str]:
    """Runs a job that must end well. In a placement, digit r is the host of rank r."""
    name, *arguments = program.split()
    launcher = [str(ROOT / "tests/support/launch"), "--limit", "120", "--placement", placement]
    command = [sys.executable, str(HERE / "programs" / f"{name}.py"), *arguments]
    job = subprocess.run(
        [*launcher, "--", RINGLET, "exec", "--", *command],
        env={**os.environ, "JAX_PLATFORMS": "cpu", "RINGLET_LOG": "info", **variables},
        capture_output=True,
        text=True,
        check=False,
    )
    assert job.returncode == 0, job.stdout + job.stderr
    return job


def test_collectives_of_every_type_give_numpys_results() -> None:
    assert '"jax" has 2 ranks on 1 host,' in launch("00", f"collectives 1 {TYPES}").stderr


def test_collectives_cross_hosts() -> None:
    assert '"jax" has 3 ranks on 2 hosts' in launch("101", "collectives 1 int8").stderr


def test_collectives_keep_to_their_axis_of_a_mesh() -> None:
    assert '"jax" has 4 ranks on 2 hosts' in launch("0011", "collectives 2").stderr


def test_sharded_training_follows_training_on_one_device() -> None:
    assert '"jax" has 4 ranks on 2 hosts' in launch("0101", "training").stderr


def test_two_jobs_under_one_mpirun_stay_apart() -> None:
    lines = sorted(launch("0000", "scenarios two_jobs").stdout.splitlines())
    assert lines == ["sum 101", "sum 101", "sum 1010", "sum 1010"]


def test_a_process_that_never_reads_its_result_still_does_its_part() -> None:
    assert launch("00", "scenarios unread_result").stdout == "sum 2\n"


def test_the_users_choice_of_gloo_wins() -> None:
    job = launch("00", "scenarios plain", JAX_CPU_COLLECTIVES_IMPLEMENTATION="gloo")
    assert job.stdout.count("sum 2") == 2
    assert "ringlet" not in job.stderr


def test_a_mesh_over_some_processes_is_refused_and_not_merged_with_another() -> None:
    job = launch("000", "scenarios part_of_the_job")
    assert job.stdout.count("a program runs on 2 of the 3 processes") == 3


def test_a_process_that_stays_away_is_named_at_the_deadline() -> None:
    job = launch("00", "scenarios absent", RINGLET_TIMEOUT="1s")
    assert "rank 1 (host0) did not make the call within 1s" in job.stdout
    assert "a mesh over only some of them cannot work" in job.stdout


def test_a_late_process_draws_a_warning_and_is_waited_for() -> None:
    job = launch("00", "scenarios late")
    assert "process 0 has waited 10s" in job.stderr
    assert job.stdout.count("sum 2") == 2


@pytest.mark.parametrize(
    "setting",
    [{"JAX_NUM_CPU_DEVICES": "2"}, {"XLA_FLAGS": "--xla_force_host_platform_device_count=2"}],
)
def test_two_devices_in_a_process_are_refused(setting: dict[str, str]) -> None:
    job = launch("00", "scenarios plain", **setting)
    assert job.stdout.count("a process has 2 CPU devices") == 2


def test_xla_itself_refuses_f16() -> None:
    assert launch("00", "scenarios halves").stdout.count("Unsupported primitive type") == 2


def test_a_bad_setting_is_raised_by_the_first_collective() -> None:
    job = launch("00", "scenarios plain", RINGLET_ALGORITHM="magic")
    assert job.stdout.count("RINGLET_ALGORITHM") == 2


def test_processes_that_disagree_are_told_how() -> None:
    assert launch("00", "scenarios unequal_lengths").stdout.count("2 x f32") == 2


def test_a_lost_process_is_named() -> None:
    assert "rank 1 (host0)" in launch("00", "scenarios sudden_exit").stdout
