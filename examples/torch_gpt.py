"""Trains a GPT-2-shaped model on a dictionary's text, while slices come and go.

Each slice is a torchrun job, sharded by FSDP2, and runs this the first time and after any restart:

    export RINGLET_RENDEZVOUS=host0:29500,host1:29500,host2:29500
    until torchrun --nproc-per-node 2 examples/torch_gpt.py --checkpoints saved; do sleep 1; done

For GPT-2's real size, pass --layers 12 --width 768 --context 1024. A token is a byte.
"""

import argparse
import gzip
import os
import time

import matplotlib.pyplot as plt
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import fully_shard

import ringlet.torch


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.attend = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix = nn.Linear(width, width)
        self.think = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        heads = self.attend(x).unflatten(2, (3, -1, 64)).permute(2, 0, 3, 1, 4)
        seen = nn.functional.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + self.mix(seen.transpose(1, 2).flatten(2))
        return x + self.think(x)


class GPT(nn.Module):
    def __init__(self, layers=2, width=128, context=64):
        super().__init__()
        self.tokens = nn.Parameter(0.02 * torch.randn(256, width))
        self.places = nn.Parameter(0.02 * torch.randn(context, width))
        self.blocks = nn.Sequential(*(Block(width) for _ in range(layers)))
        self.norm = nn.LayerNorm(width)

    def forward(self, rows):
        """Returns the loss of predicting each byte from the bytes before it."""
        x = self.blocks(self.tokens[rows[:, :-1]] + self.places)
        logits = self.norm(x) @ self.tokens.T
        return nn.functional.cross_entropy(logits.flatten(0, 1), rows[:, 1:].flatten())


def plot(history, path):
    seconds, megabytes, losses = zip(*history, strict=True)
    figure, (left, right) = plt.subplots(1, 2, sharey=True, figsize=(9, 3.5), layout="constrained")
    left.plot(seconds, losses)
    right.plot(megabytes, losses)
    left.set(xlabel="seconds", ylabel="validation loss, nats a byte")
    right.set(xlabel="MB sent by this process")
    figure.savefig(path)


def train(options):
    with gzip.open(options.text) as file:
        text = torch.frombuffer(bytearray(file.read()), dtype=torch.uint8)
    rows = text.unfold(0, options.context + 1, options.context)
    held_out = len(rows) // 64
    validation = rows[::held_out].long()

    model = GPT(options.layers, options.width, options.context)
    if "WORLD_SIZE" in os.environ:
        dist.init_process_group("ringlet")
        mesh = dist.init_device_mesh("cpu", (dist.get_world_size(),))
        for module in *model.blocks, model:
            fully_shard(module, mesh=mesh, reshard_after_forward=True)
    leads = not dist.is_initialized() or dist.get_rank() == 0
    inner = torch.optim.AdamW(model.named_parameters(), lr=options.lr)
    steps = options.rounds * options.local_steps
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(inner, steps)

    team = ringlet.torch.join(checkpoints=options.checkpoints)
    team.register("scheduler", scheduler)
    optimizer = ringlet.torch.DiLoCo(  # A short run from scratch needs less momentum than usual.
        inner, options.local_steps, group=team, codec=options.codec, outer_momentum=0.5
    )

    torch.seed()  # A fresh seed, so that each process draws different rows.
    start, history, sync = time.monotonic(), [], optimizer.sync
    while (before := sync.rounds) < options.rounds:
        drawn = torch.randint(len(rows), [options.batch])
        optimizer.zero_grad()
        model(rows[drawn[drawn % held_out != 0]].long()).backward()
        optimizer.step()
        scheduler.step()
        if sync.rounds != before:
            with torch.no_grad():
                loss = model(validation).item()
            history.append((time.monotonic() - start, sync.statistics.bytes_sent / 1e6, loss))
            if leads:
                spent = "{:.0f} s, {:.1f} MB".format(*history[-1])
                state = f"round {sync.rounds}: {team.size} members, model loss {loss:.4f}"
                print(f"{spent}, {state}", flush=True)
    if leads and history:
        plot(history, options.plot)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--width", type=int, default=128, choices=range(64, 4097, 64), metavar="N")
    parser.add_argument("--context", type=int, default=64)
    parser.add_argument("--batch", type=int, default=16, help="of each process")
    parser.add_argument("--lr", type=float, default=0.001)
    parser.add_argument("--rounds", type=int, default=50)
    parser.add_argument("--local-steps", type=int, default=20)
    parser.add_argument("--codec", default="int8")
    parser.add_argument("--checkpoints", help="a folder, for when every slice is lost")
    parser.add_argument("--plot", default="loss.png")
    parser.add_argument("--text", default="/usr/share/dictd/gcide.dict.dz", help="a gzip file")
    train(parser.parse_args())
