import contextlib
import math

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP
from training import Network, assert_same, flat, is_replicated, loss_of, train

import ringlet
from ringlet.torch import DDPHook

# With links=all, the tests show the same where there are no test hosts.
INT8 = "int8:rounding=stochastic,links=all"
TOPK = "topk:ratio=0.05,links=all"


def sgd(model):
    return torch.optim.SGD(model.parameters(), lr=0.05)


def with_unused():
    model = Network()
    model.unused = nn.Parameter(torch.ones(3))
    return model


def with_frozen_tied_and_ignored():
    model = Network()
    model.last.bias.requires_grad_(False)
    model.middle.bias = model.first.bias
    model._ddp_params_and_buffers_to_ignore = ["last.weight"]
    return model


class WithSparse(Network):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(2, 8, sparse=True)

    def forward(self, x):
        return super().forward(x + self.table((x[:, 0] > 0).long()))


def channels_last():
    torch.manual_seed(0)
    convolution = nn.Conv2d(2, 3, 2).to(memory_format=torch.channels_last)
    return nn.Sequential(nn.Unflatten(1, (2, 2, 2)), convolution)


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (Network, {}),
        (Network, {"gradient_as_bucket_view": True}),
        (with_unused, {"find_unused_parameters": True}),
        (with_unused, {"static_graph": True}),
        (with_frozen_tied_and_ignored, {}),
        (WithSparse, {}),
        (channels_last, {}),
        (lambda: Network().double(), {}),
    ],
)
def test_without_a_codec_the_results_are_ddps(make, options):
    plain, hooked = (DDP(make(), bucket_cap_mb=0.001, **options) for _ in range(2))
    hook = DDPHook(hooked, None, bucket_bytes=2000)
    for model in plain, hooked:
        train(model, sgd(model), range(4))
    torch.testing.assert_close(flat(hooked), flat(plain), rtol=0, atol=1e-6)
    assert hook.statistics.rounds == 4


@pytest.mark.parametrize(
    "codec",
    ["bf16:links=all", "int4:links=all", "dynamic:error=0.01,links=all", INT8, TOPK,
     "threshold:tau=0.05,links=all", "randomk:ratio=0.2,links=all",
     {"middle.weight": TOPK, "first.weight": INT8}],
    ids=str,
)  # fmt: skip
def test_each_parameters_outputs_and_residuals_add_up_to_its_inputs(codec, rank):
    local, model = Network(), DDP(Network(), bucket_cap_mb=0.001)
    hook = DDPHook(model, codec, bucket_bytes=2000)
    owed = {name: torch.zeros_like(x) for name, x in local.named_parameters()}
    for step in range(4):
        for each in local, model:
            each.zero_grad()
            loss_of(each, step).backward()
        own = hook.state_dict()["own"][str(rank)]
        for name, parameter in model.module.named_parameters():
            assert is_replicated(parameter.grad)
            owed[name] += local.get_parameter(name).grad - parameter.grad
            lost = owed[name] - own.get(f"residual/{name}", 0)
            dist.all_reduce(lost)
            assert lost.abs().max() < 1e-5, (name, step)
    assert model._has_rebuilt_buckets
    dropped = own["residual/middle.weight"].abs().max()
    dist.all_reduce(dropped)
    assert dropped > 1e-5


def test_the_buckets_follow_the_backward_pass():
    model = DDP(Network())
    hook = DDPHook(model, INT8, bucket_bytes=1)
    loss_of(model, 0).backward()
    layers = [bucket.tensors[0].split(".")[0] for bucket in hook._aggregator.buckets]
    assert layers == ["last", "last", "middle", "middle", "first", "first"]


def test_int8_sends_a_quarter_of_the_bytes(pair):
    def sent(codec):
        model = DDP(nn.Linear(8, 30_000), process_group=pair)
        hook = DDPHook(model, codec)
        loss_of(model, 0).backward()
        return hook.statistics.bytes_sent

    assert sent("none") / sent("int8:links=all") == pytest.approx(3.85, abs=0.1)


def test_bf16_gradients_are_summed_in_f32():
    local, model = Network().bfloat16(), DDP(Network().bfloat16())
    DDPHook(model, None)
    for each in local, model:
        loss_of(each, 0).backward()
    expected = local.middle.weight.grad.double()
    dist.all_reduce(expected, dist.ReduceOp.AVG)
    assert_same(model.module.middle.weight.grad, expected.bfloat16())


def test_gradients_accumulate_under_no_sync():
    plain, hooked = DDP(Network()), DDP(Network())
    hook = DDPHook(hooked, None)
    for model in plain, hooked:
        with model.no_sync():
            loss_of(model, 0).backward()
        loss_of(model, 1).backward()
    torch.testing.assert_close(hooked.module.first.bias.grad, plain.module.first.bias.grad)
    assert hook.statistics.rounds == 1


@pytest.mark.parametrize("codec", [INT8, TOPK])
@pytest.mark.parametrize("fault", [math.inf, math.nan])
def test_a_changing_scale_and_an_overflow_leave_no_trace(codec, fault, rank):
    plain, model = (DDP(Network(), bucket_cap_mb=0.001) for _ in range(2))
    DDPHook(plain, codec, bucket_bytes=2000)
    train(plain, sgd(plain), [0, 1, 2, 3, 4, 6, 7, 8])

    scaler, optimizer, scales = torch.amp.GradScaler("cpu", growth_interval=2), sgd(model), []
    DDPHook(model, codec, bucket_bytes=2000, scaler=scaler)
    # Only one bucket of one rank overflows.
    model.module.first.bias.register_hook(lambda x: x * fault if (step, rank) == (5, 1) else x)
    for step in range(9):
        optimizer.zero_grad()
        scaler.scale(loss_of(model, step)).backward()
        scaler.step(optimizer)
        scaler.update()
        scales.append(math.log2(scaler.get_scale()))
    assert scales == [16, 17, 17, 18, 18, 17, 17, 18, 18]
    assert_same(flat(model), flat(plain))


@pytest.mark.parametrize("scaled", [False, True])
def test_ranks_may_run_out_of_data_under_join(scaled, rank):
    plain, hooked = DDP(Network()), DDP(Network())
    scaler = torch.amp.GradScaler("cpu", growth_interval=1, enabled=scaled)
    DDPHook(hooked, None, scaler=scaler if scaled else None)
    with plain.join():
        train(plain, sgd(plain), range(2 + rank))
    with hooked.join():
        optimizer = sgd(hooked)
        for step in range(2 + rank):
            optimizer.zero_grad()
            scaler.scale(loss_of(hooked, step)).backward()
            scaler.step(optimizer)
            scaler.update()
    torch.testing.assert_close(flat(hooked), flat(plain), rtol=0, atol=1e-6)


def test_a_model_on_gloo_takes_a_group_of_ours():
    ours, theirs = DDP(Network()), DDP(Network(), process_group=dist.new_group(backend="gloo"))
    with pytest.raises(ringlet.InvalidArgument, match='backend is "gloo"'):
        DDPHook(theirs, INT8)
    for model in ours, theirs:
        DDPHook(model, INT8, group=dist.group.WORLD)
        train(model, sgd(model), range(3))
    assert_same(flat(theirs), flat(ours))


def test_mistakes_are_named_and_leave_the_model_usable(pair, rank):
    model = DDP(Network())
    skipping = DDP(Network(), find_unused_parameters=True, skip_all_reduce_unused_params=True)
    for words, call in {
        "not Network": lambda: DDPHook(model.module, "int8"),
        "int9": lambda: DDPHook(model, "int9"),
        'for "module.last.bias"': lambda: DDPHook(model, {"module.last.bias": "int8"}),
        "ranks of the model's": lambda: DDPHook(model, "int8", group=pair),
        "every bucket": lambda: DDPHook(skipping, "int8"),
        "c64": lambda: DDPHook(DDP(nn.Linear(2, 2, dtype=torch.cfloat)), None),
        "f64": lambda: DDPHook(DDP(Network().double()), "int8"),
    }.items():
        with pytest.raises(ringlet.InvalidArgument, match=words):
            call()
    with pytest.raises(ringlet.Mismatch, match="int4"):
        DDPHook(model, "int4" if rank == 3 else "int8")
    first = dist.new_group([0])
    with pytest.raises(ValueError, match="not a member") if rank else contextlib.nullcontext():
        ringlet.torch.communicator(first)

    DDPHook(model, "int8")
    train(model, sgd(model), range(2))
    assert is_replicated(flat(model))


def test_powersgd_trains_with_any_buckets_and_resumes_bit_for_bit():
    def make(bucket_bytes):
        model = DDP(Network(), bucket_cap_mb=0.001)
        return model, DDPHook(model, "powersgd:rank=2,links=all", bucket_bytes=bucket_bytes)

    (whole, _), (apart, hook), (resumed, later), plain = (
        make(1 << 20),
        make(1),
        make(1),
        DDP(Network()),
    )
    for model in whole, apart, plain:
        train(model, sgd(model), range(10))
    torch.testing.assert_close(flat(apart), flat(whole))
    moved = (flat(plain) - flat(Network())).norm()
    assert 0 < (flat(apart) - flat(plain)).norm() < 0.1 * moved
    resumed.load_state_dict(apart.state_dict())
    later.load_state_dict(hook.state_dict())
    for model in apart, resumed:
        train(model, sgd(model), range(10, 13))
    assert_same(flat(resumed), flat(apart))
