"""What the end of a program does to its started calls, and to daemon threads inside a call."""

import signal
import textwrap

import pytest

# Each defines the same few names, so that one program runs on all.
RINGLET = """
    import numpy as np, ringlet
    comm = ringlet.init()
    rank, ones, close, Error = comm.rank, np.ones, comm.close, ringlet.Error
    start, allreduce = comm.start.allreduce, comm.allreduce
    def receive(): comm.receive(ones(1), 1 - rank)
"""
AGGREGATOR = (
    RINGLET
    + """
    aggregators = [ringlet.Aggregator(comm, {"x": ones(1 << 20)}, op="sum")]
    def start(x):
        aggregators[0].submit("x", x)
        return aggregators.pop()
    def allreduce(x): start(x).wait()
"""
)
TORCH = """
    import torch, torch.distributed as dist
    rank, ones, Error = int(os.environ["RINGLET_RANK"]), torch.ones, dist.DistBackendError
    dist.init_process_group("ringlet", f"file://{os.environ['STORE']}", rank=rank, world_size=2)
    allreduce, close = dist.all_reduce, dist.destroy_process_group
    def start(x): return dist.all_reduce(x, async_op=True)
    def receive(): dist.recv(ones(1), 1 - rank)
"""
LIBRARIES = {"ringlet": RINGLET, "aggregator": AGGREGATOR, "torch": TORCH}


@pytest.fixture
def start_job(start_rank, monkeypatch, tmp_path):
    """Takes a program for each rank."""
    monkeypatch.setenv("STORE", str(tmp_path / "store"))

    def start_job(library, *programs):
        head = "import atexit, os, sys, threading, time\n" + textwrap.dedent(LIBRARIES[library])
        return [start_rank(r, head + textwrap.dedent(text)) for r, text in enumerate(programs)]

    return start_job


def leaving_by(statement):
    return f"""
        def main():
            pending = start(ones(1 << 20))
            {statement}
            return pending
        kept = main()
    """


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("statement", ["pass", "sys.exit(0)"])
def test_a_normal_exit_finishes_started_calls(start_job, output_of, library, statement):
    late = "time.sleep(1.5); allreduce(x := ones(1 << 20)); assert (x == 2).all()"
    for rank in start_job(library, leaving_by(statement), late):
        output_of(rank)


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    ("statement", "status"),
    [("1 / 0", 1), ("sys.exit(3)", 3), ("os.kill(os.getpid(), 2); time.sleep(9)", -signal.SIGINT)],
)
def test_any_other_exit_fails_them(start_job, output_of, library, statement, status):
    waiting = """
        try:
            receive()
        except Error as error:
            print(error)
    """
    leaver, other = start_job(library, leaving_by(statement), waiting)
    output_of(leaver, status)
    assert "rank 0" in output_of(other)


@pytest.mark.parametrize("library", ["ringlet", "torch"])
def test_an_uncaught_exception_fails_them_before_atexit_waits(start_job, output_of, library):
    raising = "atexit.register(close); pending = start(ones(9)); 1 / 0"
    leaver, other = start_job(library, raising, "receive()")
    output_of(leaver, 1)
    assert "aborted: it raised an exception" in output_of(other, 1)


def test_an_uncaught_exception_spares_an_idle_communicator(start_job, output_of):
    raising = """
        (done := start(ones(9))).wait()
        atexit.register(comm.barrier)
        1 / 0
    """
    leaver, other = start_job("ringlet", raising, "allreduce(ones(9)); comm.barrier()")
    output_of(leaver, 1)
    output_of(other)


@pytest.mark.parametrize("status", [0, 1])
def test_a_with_block_follows_the_exit_status(start_job, output_of, status):
    leaving = f"with comm: pending = start(ones(9)); sys.exit({status})"
    leaver, late = start_job("ringlet", leaving, "time.sleep(1); allreduce(ones(9))")
    output_of(leaver, status)
    output_of(late, status)


def test_the_child_of_a_fork_leaves_its_parents_calls_alone(start_job, output_of):
    forking = """
        pending = start(ones(9))
        for ending in "sys.exit(0)", "1 / 0":
            if os.fork() == 0:
                eval(ending)
            os.wait()
        pending.wait()
    """
    for rank in start_job("ringlet", forking, "time.sleep(1); allreduce(ones(9))"):
        output_of(rank)


STORE = """
    class Store:
        def set(self, key, value): pass
        def get(self, key):
            while True: time.sleep(0.001)
"""


@pytest.mark.parametrize(
    ("library", "call"),
    [
        ("ringlet", "receive()"),
        ("ringlet", "allreduce(ones(9))"),
        ("ringlet", "start(ones(9)).wait()"),
        ("ringlet", "start(ones(9))"),
        ("ringlet", "ringlet.init(rank=1, size=2, store=Store())"),
        ("torch", "receive()"),
        ("torch", "allreduce(x)"),
        ("torch", "start(x).wait()"),
    ],
)
def test_a_daemon_thread_may_be_in_a_call(start_job, output_of, library, call):
    program = f"""{STORE}
    def loop(x):
        try:
            while True: {call}
        except Error:
            pass
    threading.Thread(target=loop, args=[ones(9)], daemon=True).start()
    time.sleep(0.2)
    """
    for rank in start_job(library, program, program):
        output_of(rank)


@pytest.mark.parametrize("library", ["ringlet", "torch"])
def test_an_atexit_function_may_wait_for_a_daemon_threads_call(
    start_rank, output_of, monkeypatch, tmp_path, library
):
    monkeypatch.setenv("STORE", str(tmp_path / "store"))
    program = f"""
    import atexit, os, threading
    @atexit.register  # Before Ringlet's, so it runs after them.
    def last():
        thread.go.set()
        thread.join()
    {LIBRARIES[library]}
    def work():
        thread.go.wait()
        start(x := ones(9)).wait()
        print("sum", int(x[0]))
    thread = threading.Thread(target=work, daemon=True)
    thread.go = threading.Event()
    thread.start()
    """
    for rank in [start_rank(rank, program) for rank in range(2)]:
        assert "sum 2" in output_of(rank)
