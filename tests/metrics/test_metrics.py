import multiprocessing
import os
import re
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

import ringlet
from ringlet import metrics


def sample(name, labels=""):
    """The value of one of this job's series, as `ringlet metrics` prints it."""
    text = subprocess.run(["ringlet", "metrics"], check=True, capture_output=True, text=True).stdout
    start = f'{name}{{ringlet_job="{metrics.job()}"{labels}}} '
    (line,) = (line for line in text.split("\n") if line.startswith(start))
    return float(line.removeprefix(start))


def load(job):
    metrics.set_job(job)
    metrics.Counter("loaded_total", "Batches.").add(2)


def test_series_take_numpy_numbers_and_any_label_value():
    counter = metrics.Counter("steps_total", "Steps.", {"rank": 3, "file": os.fsdecode(b"\xff")})
    counter.add()
    counter.add(np.int64(2))
    assert sample("steps_total", r',file="\\udcff",rank="3"') == 3

    gauge = metrics.Gauge("loss", "The loss.")
    gauge.set(np.float32(0.5))
    gauge.add(1)
    assert sample("loss") == 1.5

    metrics.Histogram("size", "Sizes.", np.arange(3)).observe(1.5)
    assert (sample("size_bucket", ',le="1"'), sample("size_bucket", ',le="2"')) == (0, 1)
    assert "# TYPE size histogram" in metrics.text()


def test_forked_workers_share_handles_and_spawned_ones_join_by_name():
    counter = metrics.Counter("loaded_total", "Batches.")
    for worker in (
        multiprocessing.get_context("fork").Process(target=counter.add),
        multiprocessing.get_context("spawn").Process(target=load, args=[metrics.job()]),
    ):
        worker.start()
        worker.join()
    assert sample("loaded_total") == 3


def test_the_manuals_example_runs_beside_the_librarys_series():
    page = (Path(__file__).parents[2] / "docs/metrics.md").read_text()
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    comm = ringlet.init()
    exec(example, {"ringlet": ringlet, "comm": comm})
    assert sample("samples_total", ',split="train"') == 64
    assert sample("loss", ',rank="0"') == 0.3
    assert sample("step_seconds_bucket", ',le="0.1"') == 1

    comm.allreduce(np.ones(3, np.float32))
    deadline = time.monotonic() + 60
    counted = rf'logical_sent_bytes_total{{ringlet_job="{metrics.job()}".*"allreduce".*}} 12\n'
    while not re.search(counted, metrics.text()):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_bad_input_is_refused():
    with pytest.raises(ringlet.InvalidArgument, match="a name has"):
        metrics.Counter("no spaces", "Help.")
    with pytest.raises(ringlet.InvalidArgument, match="cannot rise by -1"):
        metrics.Counter("rising_total", "Help.").add(-1)
    with pytest.raises(TypeError, match="mapping"):
        metrics.Gauge("level", "Help.", ["rank"])
