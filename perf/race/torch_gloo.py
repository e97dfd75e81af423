"""Races Ringlet against Gloo under PyTorch, by turns. Start it with torchrun.

A round's time is the median of its calls, on the slowest rank. Each backend's best round is shown.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import torch
import torch.distributed as dist
from torch import nn

Trial = Callable[[], float]
"""Does the work once, and gives the seconds that count."""


def allreduce(group: dist.ProcessGroup, size: int, asynchronous: bool = False) -> Trial:
    x = torch.empty(size // 4)
    pattern = torch.arange(x.numel()).remainder(251).float()
    mine = pattern * (group.rank() + 1)
    expected = pattern * sum(range(group.size() + 1))

    def trial() -> float:
        x.copy_(mine)
        dist.barrier()
        start = time.perf_counter()
        if work := dist.all_reduce(x, group=group, async_op=asynchronous):
            work.wait()
        seconds = time.perf_counter() - start
        assert x.equal(expected)
        return seconds

    return trial


def ddp_step(group: dist.ProcessGroup) -> Trial:
    layers = nn.Linear(784, 2048), nn.ReLU(), nn.Linear(2048, 2048), nn.ReLU(), nn.Linear(2048, 10)
    model = nn.parallel.DistributedDataParallel(nn.Sequential(*layers), process_group=group)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    x, labels = torch.randn(16, 784), torch.randint(10, (16,))

    def trial() -> float:
        start = time.perf_counter()
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), labels).backward()
        optimizer.step()
        return time.perf_counter() - start

    return trial


def slowest(seconds: float) -> float:
    value = torch.tensor(seconds, dtype=torch.float64)
    dist.all_reduce(value, dist.ReduceOp.MAX)
    return value.item()


def race(trials: list[Trial], rounds: int, seconds: float) -> list[float]:
    counts = [
        max(5, min(1000, int(seconds / slowest(min(trial() for _ in range(3))))))
        for trial in trials
    ]
    best = [float("inf")] * len(trials)
    for _ in range(rounds):
        for i, trial in enumerate(trials):
            best[i] = min(best[i], slowest(statistics.median(trial() for _ in range(counts[i]))))
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.25, help="about how long a turn lasts")
    arguments = parser.parse_args()

    torch.set_num_threads(1)
    dist.init_process_group("ringlet")
    groups = [dist.new_group(backend=name) for name in ("gloo", "ringlet")]
    races = {
        "allreduce, 8 B": lambda group: allreduce(group, 8),
        "allreduce, 8 B, async": lambda group: allreduce(group, 8, asynchronous=True),
        "allreduce, 48 kB": lambda group: allreduce(group, 48_000),
        "allreduce, 800 kB": lambda group: allreduce(group, 800_000),
        "allreduce, 25 MB": lambda group: allreduce(group, 25_000_000),
        "DDP step": ddp_step,
    }
    show = print if dist.get_rank() == 0 else lambda *_, **__: None
    show(f"{'microseconds':24}{'Gloo':>12}{'Ringlet':>12}{'ratio':>8}")
    for name, make in races.items():
        gloo, ringlet = race(list(map(make, groups)), arguments.rounds, arguments.seconds)
        show(f"{name:24}{gloo * 1e6:12.1f}{ringlet * 1e6:12.1f}{gloo / ringlet:8.2f}", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
