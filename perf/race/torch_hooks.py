"""Races DDP's ways to compress gradients, on an MLP and Fashion-MNIST. Start it with torchrun.

`speed` times a step, by turns. `accuracy` trains each from the same weights on the same batches.
"""

import argparse
import gzip
import itertools
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.nn.parallel import DistributedDataParallel as DDP
from torch_gloo import race

from ringlet.torch import DDPHook

Data = tuple[torch.Tensor, torch.Tensor]


def fp16(model: DDP) -> None:
    model.register_comm_hook(model.process_group, default_hooks.fp16_compress_hook)


def power_sgd(model: DDP) -> None:
    """With error feedback and a warm start, from the first step that it allows."""
    state = powerSGD_hook.PowerSGDState(model.process_group, 4, start_powerSGD_iter=2)
    model.register_comm_hook(state, powerSGD_hook.powerSGD_hook)


CONTENDERS: dict[str, tuple[str, Callable[[DDP], object]]] = {
    "gloo": ("gloo", lambda _: None),
    "gloo fp16": ("gloo", fp16),
    "gloo powersgd": ("gloo", power_sgd),
    "ringlet powersgd": ("ringlet", lambda model: DDPHook(model, "powersgd:rank=4")),
    "ringlet": ("ringlet", lambda _: None),
    "ringlet int8": ("ringlet", lambda model: DDPHook(model, "int8")),
    "ringlet top 1%": ("ringlet", lambda model: DDPHook(model, "topk:ratio=0.01")),
    "ringlet top 0.1%": ("ringlet", lambda model: DDPHook(model, "topk:ratio=0.001")),
}


def read(folder: Path, part: str) -> Data:
    def items(name: str, header: int) -> torch.Tensor:
        data = bytearray(gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes()))
        return torch.frombuffer(data, dtype=torch.uint8, offset=header)

    return items("images-idx3", 16).view(-1, 784), items("labels-idx1", 8).long()


def inputs(images: torch.Tensor) -> torch.Tensor:
    return (images / 255 - 0.286) / 0.353  # The training set's mean and deviation.


def batches(data: Data, size: int, seed: int) -> Iterator[Data]:
    generator = torch.Generator().manual_seed(seed)
    while True:
        order = torch.randperm(len(data[1]), generator=generator)
        for chosen in order[dist.get_rank() :: dist.get_world_size()].split(size):
            yield inputs(data[0][chosen]), data[1][chosen]


class Trainer:
    def __init__(self, name: str, data: Data, batch: int, seed: int) -> None:
        backend, add_hook = CONTENDERS[name]
        torch.manual_seed(seed)
        network = nn.Sequential(
            nn.Linear(784, 2048), nn.ReLU(), nn.Linear(2048, 2048), nn.ReLU(), nn.Linear(2048, 10)
        )
        # PowerSGD's hook needs a single bucket: the calls of several race with each other.
        cap = 100 if add_hook is power_sgd else None
        self.model = DDP(network, process_group=dist.new_group(backend=backend), bucket_cap_mb=cap)
        add_hook(self.model)
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.1 * batch / 64)
        self.batches = batches(data, batch, seed)

    def step(self) -> float:
        x, labels = next(self.batches)
        start = time.perf_counter()
        self.optimizer.zero_grad()
        nn.functional.cross_entropy(self.model(x), labels).backward()
        self.optimizer.step()
        return time.perf_counter() - start


def bytes_sent() -> int:
    """The bytes that this host has sent, by the kernel's count, with TCP's headers."""
    devices = (line.split(":") for line in Path("/proc/net/dev").read_text().splitlines()[2:])
    return sum(int(counts.split()[8]) for name, counts in devices if name.strip() != "lo")


def bytes_a_step(trainer: Trainer, steps: int = 5) -> float:
    dist.barrier()
    before = bytes_sent()
    for _ in range(steps):
        trainer.step()
    dist.barrier()
    return (bytes_sent() - before) / steps


def speed(arguments: argparse.Namespace) -> Iterator[str]:
    data = read(arguments.data, "train")
    trainers = [Trainer(name, data, arguments.batch or 16, 0) for name in arguments.only]
    times = race([trainer.step for trainer in trainers], arguments.rounds, seconds=1)
    yield f"{'':20}{'ms':>8}{'ratio':>8}{'MB sent':>10}"
    for name, seconds, trainer in zip(arguments.only, times, trainers, strict=True):
        sent = bytes_a_step(trainer)
        yield f"{name:20}{seconds * 1e3:8.1f}{times[0] / seconds:8.2f}{sent / 1e6:10.2f}"


def accuracy(arguments: argparse.Namespace) -> Iterator[str]:
    data, (images, labels) = read(arguments.data, "train"), read(arguments.data, "t10k")
    for seed, name in itertools.product(arguments.seeds, arguments.only):
        trainer = Trainer(name, data, arguments.batch or 64, seed)
        schedule = torch.optim.lr_scheduler.LinearLR(trainer.optimizer, 1, 0, arguments.steps)
        for _ in range(arguments.steps):
            trainer.step()
            schedule.step()
        if dist.get_rank() == 0:
            with torch.no_grad():
                right = trainer.model.module(inputs(images)).argmax(1) == labels
            yield f"{name:20}seed {seed}: {right.float().mean():.2%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "accuracy"])
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--data", type=Path, default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--batch", type=int, help="a rank's: 16 for speed, 64 for accuracy")
    parser.add_argument("--rounds", type=int, default=5, help="for speed")
    parser.add_argument("--steps", type=int, default=469, help="for accuracy")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], help="for accuracy")
    arguments = parser.parse_args()

    torch.set_num_threads(1)
    dist.init_process_group("ringlet")
    for line in (speed if arguments.what == "speed" else accuracy)(arguments):
        if dist.get_rank() == 0:
            print(line, flush=True)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
