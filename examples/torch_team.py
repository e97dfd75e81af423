"""Trains on Fashion-MNIST while machines come and go. See docs/preemptible.md.

Every machine runs this, the first time and after any restart:

    export RINGLET_RENDEZVOUS=host0:29500,host1:29500,host2:29500
    until python examples/torch_team.py; do sleep 1; done

Under torchrun, the processes of one job form a slice, which counts as one member of the team.
"""

import argparse
import gzip
import os
import zlib
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from torch import nn

import ringlet.torch

LOCAL_STEPS = 50


def read_data(folder, part):
    def read(name, header):
        content = gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes())
        return torch.tensor(np.frombuffer(content, np.uint8, offset=header))

    return read("images-idx3", 16).reshape(-1, 784), read("labels-idx1", 8).long()


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--rounds", type=int, default=100)
parser.add_argument("--checkpoints", help="a folder, for when every machine is lost")
parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
options = parser.parse_args()
images, labels = read_data(options.data, "train")

network = model = nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))
if "WORLD_SIZE" in os.environ:
    dist.init_process_group("ringlet")
    model = nn.parallel.DistributedDataParallel(network)
inner = torch.optim.AdamW(model.parameters(), lr=0.001)
scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(inner, options.rounds * LOCAL_STEPS)

team = ringlet.torch.join(round_deadline=2, checkpoints=options.checkpoints)
team.register("scheduler", scheduler)
optimizer = ringlet.torch.DiLoCo(inner, LOCAL_STEPS, group=team, codec="int8")

while (before := optimizer.sync.rounds) < options.rounds:
    rows = torch.randint(len(images) // team.size, [64]) * team.size + team.rank
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(images[rows] / 255), labels[rows]).backward()
    optimizer.step()
    scheduler.step()
    if optimizer.sync.rounds != before:
        digest = zlib.crc32(network[0].weight.detach().numpy())
        print(f"round {optimizer.sync.rounds}: {team.size} members, model {digest:08x}", flush=True)

images, labels = read_data(options.data, "t10k")
print(f"test accuracy {(network(images / 255).argmax(1) == labels).float().mean():.2%}")
