import contextlib
import runpy
from pathlib import Path

import jax
import numpy as np
import optax

import ringlet
import ringlet.jax as rjax

TESTS = Path(__file__).parents[1]


def test_the_examples_of_the_page_run(slices, place, monkeypatch):
    def make_model():
        params = {"w": place(np.zeros((4, 2), np.float32), None, "model")}
        return params, optax.adam(0.1), lambda params, batch: ((params["w"] - batch) ** 2).sum()

    monkeypatch.setattr(rjax, "init", lambda count: slices)  # JAX starts once in a process.
    names = {module.__name__: module for module in (contextlib, jax, optax, ringlet)}
    batches = [np.float32(1 + 2 * slices.rank)] * 410
    names.update(make_model=make_model, batches=batches, lr=0.1)
    run = runpy.run_path(TESTS / "docs/test_docs.py")["run"]
    run(TESTS.parents[2] / "docs/slices.md", names)
    model = names["sync"].synchronise(names["params"])["w"]
    assert abs(model - 2).max() < 0.1  # The mean of the slices' optima.
