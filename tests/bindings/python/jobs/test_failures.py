import pickle
import signal
import time

import pytest

import ringlet


def test_a_killed_rank_is_named(start_rank, output_of):
    program = """
        import os, ringlet
        comm = ringlet.init()
        comm.barrier()
        if comm.rank == 1:
            os.kill(os.getpid(), 9)
        try:
            comm.barrier()
        except ringlet.PeerLost as error:
            print("lost", error.ranks)
    """
    survivor, _ = (start_rank(rank, program) for rank in range(2))
    assert "lost [1]" in output_of(survivor)


def test_a_skipped_call_times_out(start_rank, output_of):
    start_rank(1, "import ringlet, time; comm = ringlet.init(timeout=0.3); time.sleep(60)")
    waiter = start_rank(0, "import ringlet; ringlet.init(timeout=0.3).barrier()")
    assert "Timeout: barrier" in output_of(waiter, status=1)


def test_ctrl_c_ends_a_start_that_waits_for_other_ranks(start_rank, output_of):
    alone = start_rank(0, "import ringlet; print(flush=True); ringlet.init()")
    alone.stdout.readline()
    time.sleep(0.2)
    alone.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in output_of(alone, status=-signal.SIGINT)


def test_a_bad_setting_is_a_startup_error(monkeypatch):
    monkeypatch.setenv("RINGLET_TIMEOUT", "soon")
    with pytest.raises(ringlet.StartupError, match="RINGLET_TIMEOUT"):
        ringlet.init()


def test_settings_that_are_turned_off_make_no_files(spawn, output_of, tmp_path):
    names = "PROFILE TOPOLOGY TRACE DUMP TIMEOUT HEARTBEAT MEMORY RANK RENDEZVOUS METRICS_JOB"
    program = f"""
        import os, ringlet
        os.chdir("{tmp_path}")
        ringlet.init().barrier()
        print(ringlet.metrics.text())
    """
    output = output_of(spawn(program, **{f"RINGLET_{name}": " None" for name in names.split()}))
    assert "None" not in output and not list(tmp_path.iterdir())


def test_a_stores_exception_passes_through_init():
    with pytest.raises(AttributeError, match="set"):
        ringlet.init(rank=1, size=2, store={})


def test_an_error_survives_pickling():
    copy = pickle.loads(pickle.dumps(ringlet.PeerLost("gone", [3])))
    assert (type(copy), str(copy), copy.ranks) == (ringlet.PeerLost, "gone", [3])
