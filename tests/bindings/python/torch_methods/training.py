"""A small model, and data that depend only on the rank and the step."""

import torch
import torch.distributed as dist
from torch import nn


class Network(nn.Module):
    """Its layers are used in another order than they are made in, so DDP rebuilds its buckets."""

    def __init__(self, seed=0):
        super().__init__()
        torch.manual_seed(seed)
        self.middle, self.last, self.first = nn.Linear(33, 33), nn.Linear(33, 8), nn.Linear(8, 33)

    def forward(self, x):
        return self.last(self.middle(self.first(x.to(self.first.bias.dtype)).tanh()).tanh())


def loss_of(model, step, rank=None):
    rank = dist.get_rank() if rank is None else rank
    x = torch.randn(4, 8, generator=torch.Generator().manual_seed(10 * step + rank))
    return (model(x) - rank).float().square().mean()


def train(model, optimizer, steps):
    for step in steps:
        optimizer.zero_grad()
        loss_of(model, step).backward()
        optimizer.step()


def flat(model):
    return torch.cat([parameter.detach().flatten() for parameter in model.parameters()])


def is_replicated(x, group=None):
    copies = [torch.empty_like(x) for _ in range(dist.get_world_size(group))]
    dist.all_gather(copies, x, group)
    return all(copy.equal(x) for copy in copies)


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
