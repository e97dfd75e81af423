"""One member of faults.py's job: DiLoCo on Fashion-MNIST, by Ringlet or by torchft.

Each step is padded with sleep to a fixed time, as if an accelerator computed it. It prints a line
of JSON after each round that it has. With a width of 0, the model is the language model example's.
"""

import contextlib
import gzip
import json
import os
import runpy
import socket
import sys
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

DATA = Path("/usr/share/datasets/fashion-mnist")

Step = Callable[[], object]
Rounds = Callable[[], int]


def read(name: str, header: int) -> torch.Tensor:
    content = gzip.decompress((DATA / f"train-{name}-ubyte.gz").read_bytes())
    return torch.tensor(np.frombuffer(content, np.uint8, offset=header))


def report(**facts: object) -> None:
    print(json.dumps({"time": time.time(), **facts}), flush=True)


@contextlib.contextmanager
def by_ringlet(job: Any, inner: Any, scheduler: Any) -> Iterator[tuple[Step, Rounds]]:
    import ringlet.torch

    team = ringlet.torch.join()
    team.register("scheduler", scheduler)
    optimizer = ringlet.torch.DiLoCo(inner, job["local_steps"], group=team)
    yield optimizer.step, lambda: optimizer.sync.rounds


@contextlib.contextmanager
def by_torchft(job: Any, inner: Any, scheduler: Any) -> Iterator[tuple[Step, Rounds]]:
    import torchft
    import torchft.local_sgd

    def load(state: dict[str, Any]) -> None:
        for name, part in parts.items():
            part.load_state_dict(state[name])

    parts = {"model": model, "inner": inner, "scheduler": scheduler}
    store = torch.distributed.TCPStore(socket.gethostname(), 0, 1, True)
    manager = torchft.Manager(
        torchft.ProcessGroupGloo(timeout=timedelta(seconds=job["patience"])),
        load,
        lambda: {name: part.state_dict() for name, part in parts.items()},
        min_replica_size=1,
        use_async_quorum=False,
        rank=0,
        world_size=1,
        store_addr=socket.gethostname(),
        store_port=store.port,
        replica_id=socket.gethostname(),
    )
    outer = torch.optim.SGD(model.parameters(), lr=0.7, momentum=0.9, nesterov=True)
    with torchft.local_sgd.DiLoCo(
        manager, [model], inner, outer, job["local_steps"], use_bucketization=not job["width"]
    ):
        yield inner.step, manager.current_step


job = json.loads(sys.argv[1])
images, labels = read("images-idx3", 16).reshape(-1, 784), read("labels-idx1", 8).long()
torch.manual_seed(0)
model: nn.Module
if job["width"]:
    model = nn.Sequential(nn.Linear(784, job["width"]), nn.ReLU(), nn.Linear(job["width"], 10))
else:
    model = runpy.run_path(str(Path(__file__).parents[2] / "examples/torch_gpt.py"))["GPT"]()
inner = torch.optim.AdamW(model.parameters(), lr=0.001, fused=True)
scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(inner, job["rounds"] * job["local_steps"])
torch.manual_seed(job["seed"])

report(event="ready")
library = by_ringlet if job["library"] == "ringlet" else by_torchft
with library(job, inner, scheduler) as (step, rounds):
    steps = 0
    while (before := rounds()) < job["rounds"]:
        end = time.monotonic() + job["step_time"]
        rows = torch.randint(len(images), [job["batch"]])
        inner.zero_grad()
        if job["width"]:
            nn.functional.cross_entropy(model(images[rows] / 255), labels[rows]).backward()
        else:
            model(images[rows, :65].long()).backward()
        time.sleep(max(end - time.monotonic(), 0))
        step()
        scheduler.step()
        steps += 1
        if rounds() != before:
            # A member that has only caught up with the others has wasted its own steps.
            counts = rounds() == before + 1 and steps == job["local_steps"]
            report(event="round", round=rounds(), counts=counts)
            steps = 0
    with torch.no_grad():
        report(event="loss", loss=nn.functional.cross_entropy(model(images / 255), labels).item())
    os._exit(0)  # A manager's threads would keep the process alive.
