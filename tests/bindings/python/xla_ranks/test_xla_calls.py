import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
import torch_xla
from torch_xla.debug import metrics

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


def uneven_all_to_all(x, y, z):
    """Only rank 0 has a long block."""
    long = len(x) - 1
    sent, received = ([long, 1], [long, 1]) if dist.get_rank() == 0 else ([1, 1], [1, 1])
    dist.all_to_all_single(y[: sum(received)], x[: sum(sent)] + 1, received, sent)


CALLS["all_to_all_single, uneven"] = uneven_all_to_all


def operands(rank, device, length):
    return [torch.arange(size * length).mul(1.5).add(rank).to(device) for size in (1, 1, 2)]


@pytest.mark.parametrize("length", [4, 2_200_000], ids=["whole", "in pieces"])
@pytest.mark.parametrize("name", CALLS)
def test_a_call_gives_what_it_gives_on_the_cpu(name, length, rank):
    on_xla, on_cpu = operands(rank, torch_xla.device(), length), operands(rank, "cpu", length)
    views = [x.view(2, -1) for x in on_xla]
    CALLS[name](*on_xla)
    CALLS[name](*on_cpu)
    for tensor, view, wanted in zip(on_xla, views, on_cpu, strict=True):
        assert tensor.cpu().equal(wanted) and view.cpu().flatten().equal(wanted)
    before = operands(rank, "cpu", length)
    changed = torch.tensor(any(map(lambda x, y: not x.equal(y), on_cpu, before)))
    dist.all_reduce(changed)
    assert changed


FUNCTIONAL = {
    "all_reduce": lambda x, group: functional.all_reduce(x, "sum", group),
    "all_reduce_coalesced": lambda x, group: functional.all_reduce_coalesced([x], "avg", group)[0],
    "broadcast": lambda x, group: functional.broadcast(x, 1, group),
    "all_gather_tensor": lambda x, group: functional.all_gather_tensor(x, 0, group),
    "reduce_scatter_tensor": lambda x, group: functional.reduce_scatter_tensor(x, "sum", 0, group),
    "all_to_all_single": lambda x, group: functional.all_to_all_single(x, None, None, group),
}


@pytest.mark.parametrize("name", FUNCTIONAL)
def test_a_functional_collective_runs_over_its_group(name, rank):
    x = torch.arange(4.0) + 3 * rank
    on_xla, on_cpu = (FUNCTIONAL[name](x.to(to), dist.group.WORLD) + 0 for to in ("xla", "cpu"))
    assert on_xla.device.type == "xla"
    assert on_xla.tolist() == on_cpu.tolist()


def test_a_large_call_crosses_the_host_in_pieces_and_compiles_once(rank):
    x = torch.ones(25_000_000, device=torch_xla.device())
    metrics.clear_all()
    dist.all_reduce(x)
    for way in "InboundData", "OutboundData":
        _, total, transfers = metrics.metric_data(way)
        assert total >= x.nbytes and max(size for _, size in transfers) == 8 << 20
    dist.all_reduce(x)
    metrics.clear_all()
    dist.all_reduce(x)
    assert not metrics.metric_data("CompileTime")
    assert x.cpu().eq(8).all()


def test_many_small_tensors_are_fetched_in_one_transfer(rank):
    tensors = [torch.ones(3, device=torch_xla.device()) for _ in range(20)]
    metrics.clear_all()
    dist.all_reduce_coalesced(tensors)
    assert metrics.metric_data("TransferFromDeviceTime")[0] == 1


def test_lengths_that_differ_by_whole_pieces_are_an_error_on_both_ranks(rank):
    x = torch.ones((2 + rank) << 21, device=torch_xla.device())
    with pytest.raises(RuntimeError, match="4194304 elements, and another's 6291456"):
        dist.all_reduce(x)


def test_what_cannot_be_served_is_refused(rank):
    x = torch.ones(2, device=torch_xla.device())
    for call in dist.send, dist.recv:
        with pytest.raises(NotImplementedError, match="does not take XLA tensors"):
            call(x, 1 - rank)
    for call in dist.all_reduce, FUNCTIONAL["all_reduce"], FUNCTIONAL["broadcast"]:
        with torch.inference_mode(), pytest.raises(NotImplementedError, match="inference mode"):
            call(x, group=dist.group.WORLD)
    dist.barrier()
