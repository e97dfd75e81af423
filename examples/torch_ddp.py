"""Fits a small network with DDP. The only change for Ringlet is the backend's name.

torchrun --nproc-per-node 2 torch_ddp.py
mpirun -n 2 ringlet exec -- python torch_ddp.py
"""

import torch
import torch.distributed as dist
from torch import nn

dist.init_process_group("ringlet")
torch.manual_seed(dist.get_rank())

network = nn.Sequential(nn.Linear(2, 64), nn.Tanh(), nn.Linear(64, 1))
model = nn.parallel.DistributedDataParallel(network)
optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
for _ in range(200):
    x = torch.randn(64, 2)
    loss = nn.functional.mse_loss(model(x), x.prod(1, keepdim=True))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

loss = loss.detach()
dist.all_reduce(loss, dist.ReduceOp.AVG)
if dist.get_rank() == 0:
    print(f"{dist.get_world_size()} ranks: the loss is {loss:.3f}")
dist.destroy_process_group()
