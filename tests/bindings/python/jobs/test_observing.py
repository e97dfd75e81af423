"""The log sink, and what the doctor shows of a Python rank."""

import json
import subprocess
import time

import pytest

import ringlet


def test_log_lines_go_to_logging_until_the_sink_is_taken_away(spawn, output_of):
    program = """
        import logging, ringlet
        logging.basicConfig(level=logging.DEBUG, format="%(name)s/%(levelname)s/%(message)s")
        ringlet.set_log_sink()
        ringlet.init(name="100%s")
        ringlet.set_log_sink(None)
        ringlet.init(name="second")
    """
    output = output_of(spawn(program, RINGLET_LOG="debug", RINGLET_TIMEOTU="1"))
    assert "ringlet/WARNING/RINGLET_TIMEOTU is not a setting" in output
    assert 'ringlet/DEBUG/"100%s" has 1 rank on' in output
    assert 'ringlet: "second" has 1 rank on' in output
    with pytest.raises(TypeError, match="Logger"):
        ringlet.set_log_sink(print)


@pytest.mark.parametrize(
    ("hang", "words"),
    [("time.sleep(60)", "in load_next_batch"), ("ctypes.PyDLL(None).sleep(60)", "keeps the GIL")],
)
def test_the_doctor_shows_a_hung_ranks_stack_or_why_it_cannot(start_rank, hang, words):
    program = f"""
        import ctypes, time, ringlet
        def load_next_batch():
            {hang}
        comm = ringlet.init()
        print(ringlet.metrics.job(), flush=True)
        if comm.rank == 1:
            load_next_batch()
        comm.barrier()
    """
    ranks = [start_rank(rank, program) for rank in range(2)]
    job = ranks[0].stdout.readline().strip()
    time.sleep(0.7)
    command = ["ringlet", "doctor", "--json", "--job", job, "--patience", "0.4", "--wait", "10"]
    verdict = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)
    assert verdict["hung_ranks"] == [1]
    assert words in verdict["findings"][0]["evidence"][-1]
    assert "Current thread" not in verdict["findings"][0]["evidence"][-1]
    assert [rank.poll() for rank in ranks] == [None, None]
