"""Each of PyTorch's ways to train gives the same results on Ringlet as on Gloo."""

import shutil
import tempfile

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
import torch.distributed.checkpoint as checkpoint
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.nn.parallel import DistributedDataParallel


def network():
    return nn.Sequential(nn.Linear(8, 33), nn.Tanh(), nn.Linear(33, 8))


def train(model, batch=lambda: torch.randn(4, 8)):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(4):
        optimizer.zero_grad()
        model(batch()).float().square().mean().backward()
        optimizer.step()
    return [p.full_tensor() if isinstance(p, DTensor) else p for p in model.parameters()]


def mesh_of(group):
    return DeviceMesh.from_group(group, "cpu")


def ddp(group):
    return train(DistributedDataParallel(network(), process_group=group, bucket_cap_mb=0.001))


def ddp_with_unused_parameters(group):
    model = network()
    model.unused = nn.Parameter(torch.randn(3))
    return train(DistributedDataParallel(model, process_group=group, find_unused_parameters=True))


def ddp_with_sparse_gradients(group):
    model = DistributedDataParallel(nn.Embedding(10, 4, sparse=True), process_group=group)
    return train(model, lambda: torch.randint(10, (3,)))


def ddp_with_f16_hook(group):
    model = DistributedDataParallel(network(), process_group=group)
    model.register_comm_hook(group, default_hooks.fp16_compress_hook)
    return train(model)


def ddp_with_power_sgd(group):
    model = DistributedDataParallel(network(), process_group=group)
    state = powerSGD_hook.PowerSGDState(group, start_powerSGD_iter=2)
    model.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
    return train(model)


def sharded(group, dtype=None):
    model = network()
    for module in model[0], model[2], model:
        fully_shard(module, mesh=mesh_of(group), mp_policy=MixedPrecisionPolicy(dtype))
    return model


def fsdp2(group):
    return train(sharded(group))


def fsdp2_in_bf16(group):
    return train(sharded(group, torch.bfloat16))


def dtensor(group):
    mesh = mesh_of(group)
    a = distribute_tensor(torch.randn(7, 5), mesh, [Shard(1)])
    b = distribute_tensor(torch.randn(5, 6), mesh, [Shard(0)])
    partial = DTensor.from_local(torch.randn(7, 5), mesh, [Partial()])
    return [
        x.redistribute(mesh, [placement]).to_local() + 0
        for x in (a, a @ b, partial)
        for placement in (Replicate(), Shard(0))
    ]


def functional_collectives(group):
    x, y = torch.randn(2 * group.size(), 3), torch.randn(group.size())
    results = [
        functional.all_reduce(x, "avg", group),
        functional.broadcast(x, 1, group),
        functional.all_gather_tensor(x, 0, group),
        functional.reduce_scatter_tensor(x, "sum", 0, group),
        functional.all_to_all_single(x, None, None, group),
        *functional.all_reduce_coalesced([x, y], "max", group),
        *functional.all_gather_into_tensor_coalesced([x, y], group),
        *functional.reduce_scatter_tensor_coalesced([x, y], "sum", [0, 0], group),
    ]
    return [result + 0 for result in results]


def pipeline(group):
    part, rank, size = network(), group.rank(), group.size()
    stage = PipelineStage(part, rank, size, torch.device("cpu"), group=group)
    schedule = Schedule1F1B(stage, n_microbatches=4, loss_fn=nn.functional.mse_loss)
    x = torch.randn(8, 8)
    schedule.step(*[x] * (rank == 0), target=x if rank == size - 1 else None)
    return [parameter.grad for parameter in part.parameters()]


def objects(group):
    rank, size = group.rank(), group.size()
    mine = {"rank": rank, "numbers": list(range(1000 * rank + 1))}
    everyone, gathered, sent, scattered = [0] * size, [0] * size, [mine], [0]
    dist.all_gather_object(everyone, mine, group)
    dist.gather_object(mine, gathered if rank == 1 else None, 1, group)
    dist.broadcast_object_list(sent, 1, group)
    dist.scatter_object_list(scattered, everyone[::-1], 1, group)
    return everyone, gathered, sent, scattered


def checkpoints(group):
    folder = [tempfile.mkdtemp() if group.rank() == 0 else None]
    dist.broadcast_object_list(folder, 0, group)
    saved, loaded = sharded(group).state_dict(), sharded(group).state_dict()
    checkpoint.save(saved, checkpoint_id=folder[0], process_group=group)
    checkpoint.load(loaded, checkpoint_id=folder[0], process_group=group)
    dist.barrier(group)
    if group.rank() == 0:
        shutil.rmtree(folder[0])
    assert all(saved[name].to_local().equal(loaded[name].to_local()) for name in saved)
    return {name: tensor.full_tensor() for name, tensor in loaded.items()}


@pytest.mark.parametrize(
    "program",
    [
        ddp,
        ddp_with_unused_parameters,
        ddp_with_sparse_gradients,
        ddp_with_f16_hook,
        ddp_with_power_sgd,
        fsdp2,
        fsdp2_in_bf16,
        dtensor,
        functional_collectives,
        pipeline,
        objects,
        checkpoints,
    ],
)
def test_the_results_are_gloos(program, gloo, rank, size):
    def results(group):
        torch.manual_seed(rank)
        return program(group)

    # A sum of two numbers is the same in either order. With more, the roundings differ.
    tolerance = 0 if size == 2 else 2e-3 if "16" in program.__name__ else 1e-5
    torch.testing.assert_close(results(dist.group.WORLD), results(gloo), rtol=0, atol=tolerance)
