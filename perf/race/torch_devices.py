"""A DiLoCo round on XLA tensors, and on CPU tensors, by turns.

tests/support/with-xla scripts/testnet --pin --rate 1gbit -- \\
    tests/support/torchrun 1,1 perf/race/torch_devices.py
"""

import statistics
import time

import torch
import torch.distributed as dist
import torch_xla

import ringlet.torch

ROUNDS = 6


def seconds_of_a_round(optimizer: ringlet.torch.DiLoCo) -> float:
    for group in optimizer.param_groups:
        for parameter in group["params"]:
            parameter.grad = torch.ones_like(parameter)
    optimizer.step()
    torch_xla.sync(wait=True)
    dist.barrier()
    start = time.perf_counter()
    optimizer.synchronise()
    torch_xla.sync(wait=True)
    dist.barrier()
    return time.perf_counter() - start


def wrapped(device: str) -> ringlet.torch.DiLoCo:
    """100 MB in 24 layers, and as much again in an embedding."""
    layers = (torch.nn.Linear(1024, 1024) for _ in range(24))
    model = torch.nn.Sequential(torch.nn.Embedding(24 * 1024, 1024), *layers).to(device)
    return ringlet.torch.DiLoCo(torch.optim.SGD(model.parameters(), lr=0.01), local_steps=100)


dist.init_process_group("ringlet")
optimizers = {device: wrapped(device) for device in ("cpu", "xla")}
turns = [[seconds_of_a_round(x) for x in optimizers.values()] for _ in range(ROUNDS)]
cpu, xla = (statistics.median(times) for times in zip(*turns[1:], strict=True))
if dist.get_rank() == 0:
    print(f"a round takes {cpu:.2f} s on the CPU, and {xla:.2f} s on XLA: {xla / cpu - 1:+.1%}")
dist.destroy_process_group()
