import pytest
import torch
import torch.distributed as dist
import torch_xla

CALLS = {
    "all_reduce": lambda x, y, z: dist.all_reduce(x),
    "all_reduce, async": lambda x, y, z: dist.all_reduce(
        x, dist.ReduceOp.MAX, async_op=True
    ).wait(),
    "all_reduce of a view": lambda x, y, z: dist.all_reduce(x[1::2]),
    "all_reduce_coalesced": lambda x, y, z: dist.all_reduce_coalesced([x, z]),
    "broadcast": lambda x, y, z: dist.broadcast(x, 1),
    "reduce": lambda x, y, z: dist.reduce(x, 1),
    "all_gather": lambda x, y, z: dist.all_gather([x, y], x + 1),
    "all_gather_into_tensor": lambda x, y, z: dist.all_gather_into_tensor(z, x),
    "reduce_scatter": lambda x, y, z: dist.reduce_scatter(y, [x + 2, x + 3]),
    "reduce_scatter_tensor": lambda x, y, z: dist.reduce_scatter_tensor(x, z),
    "all_to_all": lambda x, y, z: dist.all_to_all([x, y], [x + 1, x + 2]),
    "all_to_all_single": lambda x, y, z: dist.all_to_all_single(y, x),
    "gather": lambda x, y, z: dist.gather(x + 1, None if dist.get_rank() else [x, y]),
    "scatter": lambda x, y, z: dist.scatter(y, None if dist.get_rank() else [x + 2, x + 3]),
}


def operands(rank, device):
    return [torch.arange(size, device=device) * 1.5 + rank for size in (4, 4, 8)]


@pytest.mark.parametrize("name", CALLS)
def test_a_call_gives_what_it_gives_on_the_cpu(name, rank):
    on_xla, on_cpu = operands(rank, torch_xla.device()), operands(rank, "cpu")
    views = [x.view(2, -1) for x in on_xla]
    CALLS[name](*on_xla)
    CALLS[name](*on_cpu)
    assert [x.tolist() for x in on_xla] == [x.tolist() for x in on_cpu]
    assert [x.flatten().tolist() for x in views] == [x.tolist() for x in on_cpu]
    changed = torch.tensor(any(map(lambda x, y: not x.equal(y), on_cpu, operands(rank, "cpu"))))
    dist.all_reduce(changed)
    assert changed


def test_what_cannot_be_served_is_refused(rank):
    x = torch.ones(2, device=torch_xla.device())
    for call in dist.send, dist.recv:
        with pytest.raises(NotImplementedError, match="does not take XLA tensors"):
            call(x, 1 - rank)
    with torch.inference_mode(), pytest.raises(NotImplementedError, match="inference mode"):
        dist.all_reduce(x)
    dist.barrier()
