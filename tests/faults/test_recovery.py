"""Agree, shrink and a second init, from Python. Each test starts processes of its own."""

import signal
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import ringlet


def free_addresses():
    with socket.socket() as a, socket.socket() as b, socket.socket() as c:
        for probe in a, b, c:
            probe.bind(("127.0.0.1", 0))
        return [f"127.0.0.1:{probe.getsockname()[1]}" for probe in (a, b, c)]


@pytest.fixture
def start():
    """Starts ranks that have their number in `rank`, and addresses in `first` to `third`."""
    processes = []
    addresses = f"first, second, third = {free_addresses()}"

    def start(count, program):
        for rank in range(count):
            head = f"import os, signal, numpy, ringlet; rank = {rank}; {addresses}\n"
            command = [sys.executable, "-c", head + textwrap.dedent(program)]
            processes.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        return processes

    yield start
    for process in processes:
        process.kill()
        process.wait()


def lines_of(process):
    output, _ = process.communicate(timeout=60)
    assert process.returncode == 0
    return output.splitlines()


def test_survivors_repeat_a_step_and_then_take_in_a_new_process(start):
    program = """
        if rank < 3:
            comm = ringlet.init(rank=rank, size=3, rendezvous=first)
            totals = []
            while len(totals) < 3:
                if rank == 0 and totals:
                    os.kill(os.getpid(), signal.SIGKILL)
                total = numpy.zeros(1)
                try:
                    comm.allreduce(numpy.full(1, 10.0**rank), out=total)
                    ok = numpy.isfinite(total).all()
                except ringlet.PeerLost:
                    ok = False
                if comm.agree(ok):
                    totals.append(int(total[0]))
                else:
                    comm = comm.shrink()
            print(totals[1:], comm.parent_ranks)
        whole = ringlet.init(rank=rank % 3, size=3, rendezvous=second)
        print(whole.size, whole.agree(True))
    """
    _, *survivors, new = start(4, program)
    assert [lines_of(rank) for rank in survivors] == 2 * [["[110, 110] [1, 2]", "3 True"]]
    assert lines_of(new) == ["3 True"]


def test_a_rank_that_wakes_is_told_that_the_outcome_is_unknown(start):
    program = """
        comm = ringlet.init(rank=rank, size=2, rendezvous=first, peer_timeout=1)
        if rank == 0:
            os.kill(os.getpid(), signal.SIGSTOP)
        try:
            comm.shrink()
        except ringlet.OutcomeUnknown as error:
            print("unknown", error.ranks)
    """
    sleeper, other = start(2, program)
    assert lines_of(other) == ["unknown [0]"]
    sleeper.send_signal(signal.SIGCONT)
    assert lines_of(sleeper) == ["unknown [1]"]


def test_the_manuals_loop_outlives_a_rank(start):
    page = (Path(__file__).parents[2] / "docs/faults.md").read_text()
    before = """
        os.environ.update(RINGLET_RENDEZVOUS=first, RINGLET_RANK=str(rank), RINGLET_SIZE="3")
        grads, total, training = numpy.full(1, 2.0**rank), numpy.zeros(1), [1, 2, 3]

        def apply(total):
            print(training.pop(0), total[0] if rank != 2 else os.kill(os.getpid(), signal.SIGKILL))
    """
    loop = page.split("```python")[1].split("```")[0]
    *survivors, _ = start(3, textwrap.dedent(before) + loop)
    expected = [f"1 {7 / 3}", "2 1.5", "3 1.5"]
    assert [lines_of(rank) for rank in survivors] == 2 * [expected]


def test_pairs_keep_their_jobs_while_they_join_others_at_one_address(start):
    program = """
        pair = ringlet.init(rank=rank % 2, size=2, rendezvous=(first, second)[rank // 2])
        for turn in range(3):
            with ringlet.init(rank=(rank + turn) % 4, size=4, rendezvous=third) as whole:
                x = numpy.full(1, rank)
                whole.allreduce(x)
                pair.allreduce(x)
                print(x[0])
    """
    assert [lines_of(rank) for rank in start(4, program)] == 4 * [3 * ["12"]]


def test_another_thread_aborts_a_blocked_call_and_all_start_afresh(start):
    program = """
        import threading
        comm = ringlet.init(rank=rank, size=2, rendezvous=first)
        if rank == 0:
            threading.Timer(0.1, comm.abort, ["watchdog"]).start()
        try:
            comm.receive(numpy.zeros(1), 1 - rank)
        except ringlet.Aborted as error:
            print("watchdog" in str(error), comm.shrink().size)
    """
    assert [lines_of(rank) for rank in start(2, program)] == 2 * [["True 2"]]


def test_a_rendezvous_needs_a_rank_and_a_size():
    with pytest.raises(ringlet.InvalidArgument, match="rank, size"):
        ringlet.init(rendezvous="127.0.0.1:1")
