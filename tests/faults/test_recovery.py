"""Agree, shrink and a second init, from Python. Each test starts processes of its own."""

import signal
import socket
import subprocess
import sys
import textwrap

import pytest

import ringlet


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


@pytest.fixture
def start():
    """Starts ranks that have their number in `rank`, and two addresses in `first` and `second`."""
    processes = []
    addresses = f"first, second = {free_address()!r}, {free_address()!r}"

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


def test_a_rendezvous_needs_a_rank_and_a_size():
    with pytest.raises(ringlet.InvalidArgument, match="rank, size"):
        ringlet.init(rendezvous="127.0.0.1:1")
