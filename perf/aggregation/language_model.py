"""Trains the language model of examples/torch_gpt.py with each method, on as many slices as ranks.

Every method gets the same data and steps. On the first seed, it tries outer rates until the next
higher and lower ones are both worse. The other seeds use that rate. Start it with torchrun.
"""

import argparse
import gzip
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import torch
import torch.distributed as dist

from ringlet.torch import DiLoCo, LocalSGD, SparseLoCo

sys.path.append(str(Path(__file__).parents[2] / "examples"))
from torch_gpt import GPT

CONTEXT = 64
RATES = [0.1, 0.16, 0.25, 0.4, 0.63, 1, 1.6, 2.5]
FIRST_RATES = {"DiLoCo": 0.4, "SparseLoCo": 1}  # Each moves x by about the mean drift.


def diloco(codec: str) -> Callable[..., LocalSGD]:
    """DiLoCo with the outer momentum of examples/torch_gpt.py."""
    return partial(DiLoCo, codec=codec, outer_momentum=0.5)


METHODS: dict[str, Callable[..., LocalSGD]] = {
    "DiLoCo f32": diloco("none"),
    "DiLoCo int2": diloco("int2:links=all"),
    "SparseLoCo keep=40": partial(SparseLoCo, keep=40),
    "SparseLoCo keep=64": SparseLoCo,
    "DiLoCo lossless": diloco("lossless:links=all"),
    "DiLoCo bf16": diloco("bf16:links=all"),
    "DiLoCo int8": diloco("int8:links=all"),
    "DiLoCo int4": diloco("int4:links=all"),
    "DiLoCo top 1%": diloco("topk:ratio=0.01,links=all"),
}


class Run(NamedTuple):
    loss: float
    rate: float
    curve: list[tuple[float, float]]
    """The MB that a slice has sent, and the validation loss."""


def train(
    method: str, rate: float, seed: int, rows: torch.Tensor, options: argparse.Namespace
) -> Run:
    held_out = len(rows) // 256
    validation = rows[::held_out][dist.get_rank() :: dist.get_world_size()].long()
    torch.manual_seed(seed)
    model = GPT(options.layers, options.width, CONTEXT)
    inner = torch.optim.AdamW(model.named_parameters(), lr=options.lr, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(
        inner, options.rounds * options.local_steps
    )
    optimizer = METHODS[method](inner, options.local_steps, outer_lr=rate)
    torch.manual_seed(1000 * seed + dist.get_rank() + 1)
    before, curve = optimizer.sync.statistics.bytes_sent, []
    for rounds in range(1, options.rounds + 1):
        for _ in range(options.local_steps):
            drawn = torch.randint(len(rows), [options.batch])
            optimizer.zero_grad()
            model(rows[drawn + (drawn % held_out == 0)].long()).backward()
            optimizer.step()
            schedule.step()
        if (options.rounds - rounds) % max(1, options.rounds // 6) == 0:
            with torch.no_grad():
                sent = (optimizer.sync.statistics.bytes_sent - before) / 1e6
                point = torch.tensor([sent, model(validation).item()], dtype=torch.float64)
            dist.all_reduce(point, dist.ReduceOp.AVG)
            curve.append((point[0].item(), point[1].item()))
    say(f"  {method}, rate {rate}, seed {seed}: {curve[-1][1]:.4f}")
    return Run(curve[-1][1], rate, curve)


def tuned(run: Callable[[float], Run], rate: float) -> Run:
    runs: dict[float, Run] = {}
    while True:
        rung = RATES.index(rate)
        runs |= {x: run(x) for x in RATES[max(rung - 1, 0) : rung + 2] if x not in runs}
        if (best := min(runs.values())).rate == rate:
            return best
        rate = best.rate


def say(line: str) -> None:
    if dist.get_rank() == 0:
        print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuned", nargs="*", choices=METHODS, default=[*METHODS][:3])
    parser.add_argument("--others", nargs="*", choices=METHODS, default=[*METHODS][3:],
                        help="they run once, at the rate of their kind")  # fmt: skip
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--width", type=int, default=128)
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--lr", type=float, default=0.002)
    parser.add_argument("--rounds", type=int, default=120)
    parser.add_argument("--local-steps", type=int, default=10)
    parser.add_argument("--text", default="/usr/share/dictd/gcide.dict.dz")
    parser.add_argument("--plot", default="compression.png")
    options = parser.parse_args()
    torch.set_num_threads(1)
    dist.init_process_group("ringlet")
    with gzip.open(options.text) as file:
        text = torch.frombuffer(bytearray(file.read()), dtype=torch.uint8)
    run = partial(train, rows=text.unfold(0, CONTEXT + 1, CONTEXT), options=options)

    first, *later = options.seeds
    runs: dict[str, list[Run]] = {}
    for method in options.tuned:
        best = tuned(partial(run, method, seed=first), FIRST_RATES[method.split()[0]])
        runs[method] = [best, *(run(method, best.rate, seed) for seed in later)]
    plain = runs[options.tuned[0]]
    rates = {method.split()[0]: runs[method][0].rate for method in reversed(runs)}
    runs |= {method: [run(method, rates[method.split()[0]], first)] for method in options.others}

    say(f"{'':20}{'rate':>6}{'seeds':>7}{'loss':>8}{'over':>8}{'kB a round':>12}{'fewer':>8}")
    figure, axes = plt.subplots(figsize=(8, 4), layout="constrained")
    for method, its in runs.items():
        loss, base = (statistics.mean(x.loss for x in some[: len(its)]) for some in (its, plain))
        sent = its[0].curve[-1][0]
        say(
            f"{method:20}{its[0].rate:6}{len(its):7}{loss:8.4f}{loss / base - 1:8.1%}"
            f"{1e3 * sent / options.rounds:12.1f}{plain[0].curve[-1][0] / sent:8.1f}"
        )
        axes.plot(*zip(*its[0].curve, strict=True), marker=".", label=method)
    axes.set(xscale="log", xlabel="MB sent by a slice", ylabel="validation loss, nats a byte")
    figure.legend(loc="outside right upper")
    if dist.get_rank() == 0:
        figure.savefig(options.plot)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
