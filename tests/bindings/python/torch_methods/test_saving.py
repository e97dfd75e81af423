import functools
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as checkpoint
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.optim import SGD, AdamW
from training import Network, assert_same, flat, is_replicated, train

import ringlet
from ringlet.torch import DDPHook, DiLoCo, LocalSGD, Scaffold

INT4 = "int4:rounding=stochastic,links=all"
SAMPLES = Path(__file__).with_name("samples")


def hook(model, group, codec=INT4):
    model = DDP(model, process_group=group, bucket_cap_mb=0.001)
    ours = DDPHook(model, codec, bucket_bytes=6000)
    return model, SGD(model.parameters(), lr=0.05), ours


def sparse_hook(model, group):
    return hook(model, group, "topk:ratio=0.05,links=all")


def local_sgd(model, group):
    inner = SGD(model.parameters(), lr=0.05, momentum=0.5)
    ours = LocalSGD(inner, 3, group=group, participation=0.5)
    return model, ours, ours


def scaffold(model, group):
    ours = Scaffold(SGD(model.named_parameters(), lr=0.05), 3, group=group, codec=INT4)
    return model, ours, ours


def diloco(model, group):
    inner = AdamW(model.parameters(), lr=0.01)
    ours = DiLoCo(inner, 4, group=group, fragments=2, overlap=1, codec=INT4)
    return model, ours, ours


class Run:
    def __init__(self, method, group=None, seed=0, wrap=lambda model: model):
        self.model, self.optimizer, self.ours = method(wrap(Network(seed)), group)
        self.parts = {"model": self.model, "ours": self.ours}

    def train(self, *steps):
        train(self.model, self.optimizer, range(*steps))
        return self


def through_files(saved, loaded, folder):
    path = folder / f"{dist.get_rank()}.pt"
    torch.save({name: part.state_dict() for name, part in saved.items()}, path)
    for name, state in torch.load(path, weights_only=True).items():
        loaded[name].load_state_dict(state)


def through_a_checkpoint(saved, loaded, folder):
    checkpoint.save(saved, checkpoint_id=folder)
    checkpoint.load(loaded, checkpoint_id=folder)


def through_an_asynchronous_checkpoint(saved, loaded, folder):
    checkpoint.async_save(saved, checkpoint_id=folder).result()
    checkpoint.load(loaded, checkpoint_id=folder)


def check_resuming(make, stop, carry, folder):
    unbroken, stopped, resumed = make().train(9), make().train(stop), make(seed=1)
    carry(stopped.parts, resumed.parts, folder)
    for run in stopped.train(stop, 9), resumed.train(stop, 9):
        assert_same(*([local(x) for x in each.model.parameters()] for each in (run, unbroken)))


def local(x):
    return x.to_local() if hasattr(x, "to_local") else x


# DDP changes its buckets after step 1, and DiLoCo has a fragment on its way after step 4.
@pytest.mark.parametrize("stop", [0, 1, 4])
@pytest.mark.parametrize("carry", [through_files, through_a_checkpoint])
@pytest.mark.parametrize("method", [hook, sparse_hook, local_sgd, scaffold, diloco])
def test_a_run_goes_on_bit_for_bit(method, carry, stop, folder):
    check_resuming(functools.partial(Run, method), stop, carry, folder)


@pytest.mark.parametrize("method", [hook, diloco])
def test_also_when_saved_in_the_background(method, folder):
    check_resuming(functools.partial(Run, method), 4, through_an_asynchronous_checkpoint, folder)


@pytest.mark.parametrize("as_communicator", [False, True])
def test_groups_with_different_models_share_a_checkpoint(as_communicator, pair, folder):
    group = ringlet.torch.communicator(pair) if as_communicator else pair
    check_resuming(functools.partial(Run, scaffold, group), 4, through_a_checkpoint, folder)


def test_also_with_fsdp2_in_each_slice(folder):
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("slice", "host"))
    wrap = functools.partial(fully_shard, mesh=mesh["host"])
    make = functools.partial(Run, diloco, mesh.get_group("slice"), wrap=wrap)
    check_resuming(make, 4, through_a_checkpoint, folder)


@pytest.mark.parametrize("method", [hook, scaffold])
def test_a_checkpoint_of_two_ranks_loads_on_four_and_back(method, rank, folder):
    two = dist.new_group([0, 1])
    expected = flat(Network())
    if rank < 2:
        small = Run(method, two).train(3)
        checkpoint.save(small.parts, checkpoint_id=folder / "two", process_group=two)
        expected = flat(small.model)
    dist.broadcast(expected, 0)

    large = Run(method, seed=1)
    planner = checkpoint.DefaultLoadPlanner(allow_partial_load=True)
    checkpoint.load(large.parts, checkpoint_id=folder / "two", planner=planner)
    assert_same(flat(large.model), expected)
    assert is_replicated(flat(large.train(3, 6).model))

    checkpoint.save(large.parts, checkpoint_id=folder / "four")
    if rank < 2:
        checkpoint.load(small.parts, checkpoint_id=folder / "four", process_group=two)
        assert_same(flat(small.model), flat(large.model))
        assert is_replicated(flat(small.train(6, 9).model), two)


@pytest.mark.parametrize("method", [hook, scaffold])
def test_a_rank_with_no_state_joins_as_new(method, rank):
    old, new = Run(method).train(3), Run(method, seed=1)
    if rank != 0 or method is hook:
        new.model.load_state_dict(old.model.state_dict())
    new.ours.load_state_dict(old.ours.state_dict() if rank != 0 else None)
    assert_same(flat(new.model), flat(old.model))
    assert is_replicated(flat(new.train(3, 6).model))


def own(state):
    return state["own"]["2"]


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda state: state.update(version=2), "format is 2"),
        (lambda state: state.pop("shared"), "not from the state_dict"),
        (lambda state: state.update(own={"2": 7}), "not from the state_dict"),
        (lambda state: own(state).pop("optimizer"), "another method"),
        (lambda state: own(state).pop("residual/0"), "residual/0"),
        (lambda state: own(state).update(seat="x"), "not a tensor"),
        (lambda state: own(state).update({"parameters/1": torch.zeros(2)}), "parameters/1"),
        (lambda state: own(state)["optimizer"][0]["param_groups"].clear(), "parameter groups"),
    ],
)
def test_if_one_ranks_state_is_refused_all_keep_theirs(damage, words, rank):
    state = Run(diloco).train(2).ours.state_dict()
    if rank == 2:
        damage(state)
    run = Run(diloco).train(5)
    with pytest.raises(ValueError, match=words if rank == 2 else "rank 2"):
        run.ours.load_state_dict(state)
    assert_same(flat(run.train(5, 9).model), flat(Run(diloco).train(9).model))


@pytest.mark.parametrize("method", [hook, scaffold])
def test_states_of_the_first_format_still_load(method, alone, rank):
    """A sample is what a lone rank 0 saved after 4 steps."""
    if rank == 0:
        sample = torch.load(SAMPLES / f"{method.__name__}-v1.pt", weights_only=True)
        run = Run(method, alone, seed=1)
        run.ours.load_state_dict(sample)
        state = run.ours.state_dict()
        for part in "shared", "own":
            tensors = {k: x for k, x in sample[part]["0"].items() if torch.is_tensor(x)}
            assert_same({name: state[part]["0"][name] for name in tensors}, tensors)
