import copy
import math

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Replicate, Shard
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.optim import SGD, AdamW
from training import Network, assert_same, flat, is_replicated, loss_of, train

import ringlet
from ringlet.torch import DiLoCo, LocalSGD, Scaffold, SparseLoCo


@pytest.mark.parametrize("with_closure", [False, True])
@pytest.mark.parametrize(
    ("method", "answers"),
    [
        (LocalSGD, {1: 0.4463129088, 2: 0.6038861631, 30: 0.6898782674}),
        (Scaffold, {1: 0.4463129088, 2: 0.6833774407, 30: 0.8}),
    ],
)
def test_known_answers(method, answers, with_closure, pair):
    x = nn.Parameter(torch.zeros((), dtype=torch.float64))
    optimizer = method(SGD([x], lr=0.05), 10, group=pair)

    def closure():
        optimizer.zero_grad()
        loss = x**2 / 2 if pair.rank() == 0 else 2 * (x - 1) ** 2
        loss.backward()
        return loss

    for rounds, answer in answers.items():
        while optimizer.sync.rounds < rounds:
            if with_closure:
                assert optimizer.step(closure) >= 0
            else:
                closure()
                optimizer.step()
        assert x.item() == pytest.approx(answer, abs=1e-9)


def test_scaffolds_option_1_finds_the_optimum_with_momentum(pair):
    x = nn.Parameter(torch.zeros(()))
    optimizer = Scaffold(SGD([x], lr=0.02, momentum=0.5), 5, group=pair, option=1)
    for _ in range(150):
        optimizer.zero_grad()
        (x**2 / 2 if pair.rank() == 0 else 2 * (x - 1) ** 2).backward()
        optimizer.step()
    assert x.item() == pytest.approx(0.8, abs=1e-4)


def test_diloco_is_torchs_nesterov_around_adamw(rank):
    model = Network(seed=rank)
    train(model, DiLoCo(AdamW(model.parameters(), lr=0.01), 3), range(9))

    local, shared = Network(), Network()
    inner = AdamW(local.parameters(), lr=0.01)
    outer = SGD(shared.parameters(), lr=0.7, momentum=0.9, nesterov=True)
    for first in 0, 3, 6:
        train(local, inner, range(first, first + 3))
        for x, y in zip(shared.parameters(), local.parameters(), strict=True):
            x.grad = (x - y).detach()
            dist.all_reduce(x.grad, dist.ReduceOp.AVG)
        outer.step()
        local.load_state_dict(shared.state_dict())
    torch.testing.assert_close(flat(model), flat(shared), rtol=0, atol=1e-5)
    assert is_replicated(flat(model))


@pytest.mark.parametrize("method", [LocalSGD, Scaffold])
def test_one_local_step_is_ddp_also_with_a_frozen_tensor(method):
    ours, theirs = Network(), Network()
    for model in ours, theirs:
        model.middle.weight.requires_grad_(False)
    train(ours, method(SGD(ours.parameters(), lr=0.05), 1), range(5))
    train(DDP(theirs), SGD(theirs.parameters(), lr=0.05), range(5))
    torch.testing.assert_close(flat(ours), flat(theirs), rtol=0, atol=1e-6)
    assert_same(ours.middle.weight, Network().middle.weight)


@pytest.mark.parametrize("scheduled", ["wrapper", "inner"])
def test_scaffold_follows_a_schedule_and_pulls_parameters_without_gradients(scheduled, rank):
    def loss(a, b):
        return (a - rank).square().sum() + ((b - 1).square().sum() if rank == 0 else 0)

    a, b = (nn.Parameter(torch.zeros(2)) for _ in range(2))
    optimizer = Scaffold(SGD([a, b], lr=0.1), 3)
    schedule = torch.optim.lr_scheduler.ExponentialLR(
        optimizer if scheduled == "wrapper" else optimizer.optimizer, 0.9
    )
    expected = [torch.zeros(2), torch.zeros(2)]
    sync = ringlet.Scaffold(ringlet.torch.communicator(), expected, 3)
    for step in range(8):
        optimizer.zero_grad()
        loss(a, b).backward()
        optimizer.step()
        schedule.step()

        grads = [2 * (expected[0] - rank), 2 * (expected[1] - 1) * (rank == 0)]
        sync.correct(grads)
        for x, grad in zip(expected, grads, strict=True):
            x -= 0.1 * 0.9**step * grad
        sync.step(0.1 * 0.9**step)
    torch.testing.assert_close([a, b], expected)


@pytest.mark.parametrize("unscale_first", [False, True])
@pytest.mark.parametrize("method", [DiLoCo, Scaffold])
def test_a_rank_that_overflows_alone_keeps_up_with_the_rounds(method, unscale_first, rank):
    overflows = {1: [1], 2: [3, 4, 5]}.get(rank, [])  # Rank 2 loses a whole round.
    plain, model = Network(), Network()
    reference, optimizer = (method(SGD(x.parameters(), lr=0.05), 3) for x in (plain, model))
    scaler = torch.amp.GradScaler("cpu", growth_interval=2)
    for step in range(9):
        if step in overflows:
            reference.sync.step(0)
        else:
            train(plain, reference, [step])
        optimizer.zero_grad()
        scaler.scale(loss_of(model, step) * (math.inf if step in overflows else 1)).backward()
        if unscale_first:
            scaler.unscale_(optimizer)
        scaler.step(optimizer)
        scaler.update()
    assert optimizer.sync.rounds == 3
    assert is_replicated(flat(model))
    assert_same(flat(model), flat(plain))


@pytest.mark.parametrize("method", [DiLoCo, Scaffold, SparseLoCo])
def test_replicas_share_the_sending_and_change_no_result(method, rank):
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("slice", "host"))
    across, mates = mesh.get_group("slice"), mesh.get_group("host")

    def make(replicas):
        model = DDP(Network(seed=rank), process_group=mates)
        return model, method(SGD(model.parameters(), lr=0.05), 3, group=across, replicas=replicas)

    def bytes_for_two_rounds(model, optimizer):
        before = optimizer.sync.statistics.bytes_sent
        train(model, optimizer, range(7))
        sent = torch.tensor(optimizer.sync.statistics.bytes_sent - before)
        dist.all_reduce(sent, group=mates)
        return sent

    alone, shared = make(None), make(mates)
    assert bytes_for_two_rounds(*shared) < (
        0.9 if method is SparseLoCo else 0.6
    ) * bytes_for_two_rounds(*alone)
    assert_same(flat(shared[0]), flat(alone[0]))

    for saved, resumed in (shared, make(None)), (alone, make(mates)):
        resumed[1].load_state_dict(saved[1].state_dict())
        for run in saved, resumed:
            train(*run, range(7, 11))
        assert_same(flat(resumed[0]), flat(saved[0]))


def test_what_one_replica_refuses_is_refused_by_all_and_changes_nothing(rank):
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("slice", "host"))
    options = {"group": mesh.get_group("slice"), "replicas": mesh.get_group("host")}
    with pytest.raises(ValueError, match="replicas differ"):
        DiLoCo(SGD(Network(seed=rank).parameters()), 1, **options)

    models = Network(), Network()
    trained, fresh = (DiLoCo(SGD(x.parameters(), lr=0.1), 1, **options) for x in models)
    train(DDP(models[0], process_group=options["replicas"]), trained, range(2))
    state = trained.state_dict()
    (shared,) = state["shared"].values()
    shared["model/0"] = shared["model/0"][:1]
    with pytest.raises(ValueError, match="does not fit"):
        fresh.load_state_dict(state)
    assert fresh.sync.rounds == 0
    assert_same(flat(models[1]), flat(Network()))


def test_replicas_each_send_their_own_shard(rank):
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("slice", "host"))
    placements = [Shard(0), Replicate(), Replicate()]
    parameters = [
        nn.Parameter(DTensor.from_local(torch.zeros(3), mesh["host"], [x])) for x in placements
    ]
    across, mates = mesh.get_group("slice"), mesh.get_group("host")
    optimizer = LocalSGD(SGD(parameters), 1, group=across, replicas=mates)
    for x, change in zip(parameters, (rank, rank // 2, rank // 2), strict=True):
        x.detach().to_local().add_(change)
    optimizer.step()
    assert [x.to_local()[0].item() for x in parameters] == [1 + rank % 2, 0.5, 0.5]


def test_slices_may_train_with_ddp_or_fsdp2():
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("slice", "host"))
    replicated = DDP(Network(), process_group=mesh.get_group("host"))
    sharded = fully_shard(Network(), mesh=mesh["host"])
    for model in replicated, sharded:
        optimizer = Scaffold(SGD(model.parameters(), lr=0.05), 3, group=mesh.get_group("slice"))
        train(model, optimizer, range(7))
        optimizer.synchronise()
    assert is_replicated(flat(replicated))
    whole = [parameter.full_tensor() for parameter in sharded.parameters()]
    torch.testing.assert_close(whole, list(replicated.parameters()), rtol=0, atol=1e-6)


def test_codecs_go_by_name_and_a_communicator_serves_as_a_group():
    model = Network().bfloat16()
    optimizer = LocalSGD(
        SGD(model.named_parameters(), lr=0.05),
        2,
        group=ringlet.torch.communicator(),
        codec={"middle.weight": "int4:links=all"},
    )
    train(model, optimizer, range(3))
    assert not is_replicated(flat(model))
    optimizer.synchronise()
    assert is_replicated(flat(model))
    residuals = [name for name in optimizer.sync.state_dict() if "residual" in name]
    assert residuals == ["own/residual/middle.weight"]


def test_a_step_after_the_last_round_changes_nothing():
    model = Network()
    optimizer = LocalSGD(SGD(model.parameters(), lr=0.05), 2, max_rounds=1)
    train(model, optimizer, range(2))
    end = flat(model)
    with pytest.raises(ringlet.InvalidArgument, match="rounds are over"):
        train(model, optimizer, [2])
    assert_same(flat(model), end)


def test_mistakes_are_named():
    model = Network()
    groups = [{"params": model.first.parameters(), "lr": 1}, {"params": model.last.parameters()}]
    optimizer = Scaffold(SGD(groups, lr=0.05), 2)
    for words, call in {
        "not Network": lambda: LocalSGD(model, 2),
        "local_steps must be 1 or more": lambda: LocalSGD(SGD(model.parameters()), 0),
        "needs one lr": optimizer.step,
        "cannot be added": lambda: optimizer.add_param_group({"params": model.middle.bias}),
        "added or moved": lambda: (model.double(), optimizer.step()),
    }.items():
        with pytest.raises(ringlet.InvalidArgument, match=words):
            call()
    with pytest.raises(TypeError, match="save its state_dict"):
        copy.deepcopy(optimizer)
    with pytest.warns(UserWarning, match="option=1"):
        Scaffold(AdamW(model.parameters()), 2)
