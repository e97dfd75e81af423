"""Checkpoints that are loaded on other slices than they were saved on."""

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as checkpoint
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.optim import AdamW
from training import Network, assert_same, flat, is_replicated, loss_of

import ringlet.torch


class Job:
    """All four ranks, as slices that are each sharded by FSDP2 unless they have one rank."""

    def __init__(self, slices, seed=0, as_communicator=False, model=None, **options):
        mesh = init_device_mesh("cpu", (slices, 4 // slices), mesh_dim_names=("slice", "host"))
        self.slice, self.mates = mesh.get_local_rank("slice"), mesh.get_group("host")
        self.model = model or Network(seed)
        if slices < 4:
            fully_shard(self.model, mesh=mesh["host"])
        self.group = mesh.get_group("slice")
        if as_communicator:
            self.group = ringlet.torch.communicator(self.group)
        inner = AdamW(self.model.named_parameters(), lr=0.01)
        self.optimizer = ringlet.torch.DiLoCo(inner, 4, group=self.group, **options)
        self.state = {"model": self.model, "optimizer": self.optimizer, "step": 0}

    def train(self, steps, apart=False):
        """Unless the slices train apart, the result does not depend on the job's shape."""
        for _ in range(steps):
            self.optimizer.zero_grad()
            loss_of(self.model, self.state["step"], self.slice if apart else 0).backward()
            self.optimizer.step()
            self.state["step"] += 1
        return self

    def values(self):
        parameters = self.model.parameters()
        return [x.full_tensor() if hasattr(x, "placements") else x for x in parameters]


@pytest.mark.parametrize("as_communicator", [False, True])
@pytest.mark.parametrize(("before", "after"), [(2, 1), (2, 4), (1, 2), (4, 2)])
def test_a_run_goes_on_in_mid_round_with_other_slices(before, after, as_communicator, folder):
    saved = Job(before, as_communicator=as_communicator).train(6)
    checkpoint.save(saved.state, checkpoint_id=folder)
    resumed = Job(after, seed=1, as_communicator=as_communicator)
    ringlet.torch.load(resumed.state, folder)
    assert (resumed.state["step"], resumed.optimizer.sync.rounds) == (6, 1)
    assert_same(resumed.values(), saved.values())
    torch.testing.assert_close(resumed.train(7).values(), saved.train(7).values())


@pytest.mark.parametrize("steps", [4, 6])
def test_on_the_same_slices_it_goes_on_bit_for_bit(steps, folder):
    options = {"codec": "int4:links=all", "fragments": 2, "overlap": 1}
    saved, resumed = Job(2, **options).train(steps, apart=True), Job(2, seed=1, **options)
    checkpoint.save(saved.state, checkpoint_id=folder)
    ringlet.torch.load(resumed.state, folder)
    assert_same(resumed.train(7, apart=True).values(), saved.train(7, apart=True).values())


def test_a_fragment_on_its_way_lands_on_other_slices(folder):
    options = {"codec": "int8:links=all", "fragments": 2, "overlap": 1}
    saved, resumed = Job(2, **options).train(4, apart=True), Job(4, seed=1, **options)
    checkpoint.save(saved.state, checkpoint_id=folder)
    ringlet.torch.load(resumed.state, folder)
    resumed.train(3, apart=True).optimizer.synchronise()
    assert is_replicated(flat(resumed.model))


def test_the_slice_that_survives_saves_under_the_first_keys(folder):
    job = Job(2, as_communicator=True).train(8)
    job.optimizer.sync.join(job.group.split(job.slice))  # As after a loss of the other.
    if job.slice == 1:
        checkpoint.save(job.state, checkpoint_id=folder, process_group=job.mates)
    dist.barrier()
    smaller = Job(2, seed=1, as_communicator=True)
    smaller.optimizer.sync.join(smaller.group.split(smaller.slice))
    if job.slice == 0:
        checkpoint.load(smaller.state, checkpoint_id=folder, process_group=job.mates)
        assert smaller.optimizer.sync.rounds == 2
        assert_same(smaller.train(5).values(), job.train(5).values())


def test_a_partial_load_without_the_wrapper_keeps_the_loaded_model(folder):
    saved, resumed = Job(2).train(4), Job(2, seed=1)
    checkpoint.save({"model": saved.model}, checkpoint_id=folder)
    planner = checkpoint.DefaultLoadPlanner(allow_partial_load=True)
    checkpoint.load(resumed.state, checkpoint_id=folder, planner=planner)
    assert_same(resumed.values(), saved.values())
    with pytest.raises(ValueError, match='no Ringlet state under "optimizer"'):
        ringlet.torch.load(resumed.state, folder)


def test_another_model_or_a_missing_shard_is_refused(folder, rank):
    saved = {"optimizer": Job(2).train(4).optimizer}
    checkpoint.save(saved, checkpoint_id=folder / "all")
    with pytest.raises(ValueError, match="another model or method"):
        other = Job(4, model=torch.nn.Linear(3, 3)).optimizer
        ringlet.torch.load({"optimizer": other}, folder / "all")

    if rank == 0:
        checkpoint.save(saved, checkpoint_id=folder / "one", no_dist=True)
    dist.barrier()
    with pytest.raises(ValueError, match="only a part of"):
        ringlet.torch.load({"optimizer": Job(4).optimizer}, folder / "one")


def layers(*names):
    return torch.nn.ModuleDict({name: torch.nn.Linear(2, 2) for name in names})


@pytest.mark.parametrize(
    ("names", "options", "words"),
    [("ba", {}, "another order"), ("ab", {"outer_momentum": 0}, "another model or method")],
)
def test_a_refused_checkpoint_leaves_the_model(names, options, words, folder):
    checkpoint.save(Job(4, model=layers("a", "b")).state, checkpoint_id=folder)
    job = Job(4, model=layers(*names), **options)
    before = flat(job.model)
    with pytest.raises(ValueError, match=words):
        ringlet.torch.load(job.state, folder)
    assert_same(flat(job.model), before)


def test_all_raise_if_one_cannot_see_the_checkpoint(folder, rank):
    job = Job(4)
    checkpoint.save(job.state, checkpoint_id=folder)
    with pytest.raises((ValueError, FileNotFoundError), match=r"elsewhere|No such file"):
        ringlet.torch.load(job.state, folder / "elsewhere" if rank == 1 else folder)


def test_a_hook_loads_only_its_own_models_residuals(folder):
    def state_of(model):
        model = torch.nn.parallel.DistributedDataParallel(model)
        return {"model": model, "hook": ringlet.torch.DDPHook(model, "int8")}

    saved, resumed = state_of(Network()), state_of(Network(1))
    loss_of(saved["model"], 0).backward()
    checkpoint.save(saved, checkpoint_id=folder)
    ringlet.torch.load(resumed, folder)
    assert_same(resumed["hook"].state_dict()["own"], saved["hook"].state_dict()["own"])
    with pytest.raises(ValueError, match="another model or method"):
        ringlet.torch.load(state_of(layers("a")), folder)


def test_a_snapshot_undoes_a_change_of_the_parameters():
    job = Job(4).train(4)
    before, snapshot = flat(job.model), job.optimizer.state_dict()
    torch.nn.init.zeros_(job.model.first.weight)
    job.optimizer.load_state_dict(snapshot)
    assert flat(job.model).equal(before) and job.optimizer.sync.rounds == 1


def test_a_copy_of_the_model_is_followed_but_other_values_are_refused():
    job = Job(4)
    job.model.to("cpu:0")
    assert is_replicated(flat(job.train(4, apart=True).model))
    job.model.first.weight.data = torch.zeros_like(job.model.first.weight)
    with pytest.raises(ValueError, match="added or moved"):
        job.optimizer.state_dict()


def test_a_missing_file_is_an_error_on_all_ranks(folder, rank):
    saved = Job(4).train(1)
    checkpoint.save({"optimizer": saved.optimizer}, checkpoint_id=folder)
    if rank == 0:
        (folder / "__2_0.distcp").unlink()
    dist.barrier()
    with pytest.raises((ringlet.InvalidArgument, checkpoint.CheckpointException)):
        ringlet.torch.load({"optimizer": saved.optimizer}, folder)
    dist.barrier()


def test_a_rank_whose_shards_are_all_empty_keeps_up():
    job = Job(1, model=torch.nn.Linear(8, 3)).train(4)
    assert job.optimizer.sync.rounds == 1
