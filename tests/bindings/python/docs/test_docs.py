"""Runs the Python examples of each page, in their order, on every rank of one job.

Where an expression's comment is a Python literal, that must be its value.
"""

import ast
import contextlib
import os
import re
import socket
from pathlib import Path

import numpy as np
import pytest

import ringlet

ROOT = Path(__file__).parents[4]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if EXAMPLE.search(page.read_text())
    and page.name
    not in ("planning.md", "preemptible.md", "slices.md")  # They have their own tests.
]


def run(page, names):
    text = page.read_text().partition("\n## Hugging Face")[0]  # test_trainers.py runs the rest.
    for example in EXAMPLE.finditer(text):
        # Tracebacks then show the page's own lines.
        source = "\n" * text.count("\n", 0, example.start(1)) + example[1]
        for statement in ast.parse(source).body:
            if not isinstance(statement, ast.Expr):
                exec(compile(ast.Module([statement], []), page, "exec"), names)
                continue
            value = eval(compile(ast.Expression(statement.value), page, "eval"), names)
            comment = source.splitlines()[statement.end_lineno - 1].partition("  # ")[2]
            with contextlib.suppress(SyntaxError, ValueError):
                assert value == ast.literal_eval(comment), f"{page}:{statement.lineno}"


@pytest.fixture(scope="module")
def comm():
    """Each half of the job is a slice."""
    rank, size = (int(os.environ[f"OMPI_COMM_WORLD_{name}"]) for name in ("RANK", "SIZE"))
    os.environ.update(MEGASCALE_NUM_SLICES="2", MEGASCALE_SLICE_ID=str(2 * rank // size))
    with ringlet.init(timeout=60) as world:
        yield world


def free_address(comm):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = np.array(probe.getsockname()[1])
    comm.broadcast(port)
    return f"{'host0' if 'TESTNET_HOSTS' in os.environ else '127.0.0.1'}:{port}"


@pytest.fixture
def names(comm, tmp_path, monkeypatch):
    """The names that the pages' examples use without defining them."""
    folder = np.frombuffer(os.fsencode(tmp_path).ljust(4096), np.uint8).copy()
    comm.broadcast(folder)
    monkeypatch.chdir(os.fsdecode(folder.tobytes().rstrip()))  # Rank 0's, for checkpoints.
    params, grads = np.zeros(1000, np.float32), np.full(1000, comm.rank, np.float32)
    names = {
        "contextlib": contextlib,
        "np": np,
        "ringlet": ringlet,
        "comm": comm,
        "params": params,
        "grads": grads,
        "total": np.empty_like(grads),
        "lr": 0.1,
        "batch": range(32),
        "batches": [np.full(4, comm.rank, np.float32)] * 30,
        "gradient": lambda params, batch: params - batch.mean(),
        "backward_pass": lambda: [("tensor", grads)],
        "training": True,
        "apply": lambda total: names.update(training=False),
        "new_rank": comm.rank,
        "new_size": comm.size,
        "address": free_address(comm),
    }
    return names


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_examples_run(page, names):
    run(page, names)


def test_a_wrong_value_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nx = 1\nx  # one\nx  # 1\nx  # 2\n```\n")
    with pytest.raises(AssertionError, match=r"page\.md:5"):
        run(page, {})
