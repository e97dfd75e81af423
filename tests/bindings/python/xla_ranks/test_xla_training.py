import pytest
import torch
import torch.distributed as dist
import torch_xla
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch_xla.debug import metrics

from ringlet.torch import DDPHook, DiLoCo, LocalSGD, Scaffold, _device_steps, _hook

WRAPPERS = {
    "local_sgd": lambda inner: LocalSGD(inner, 2),
    "streaming": lambda inner: DiLoCo(inner, 2, overlap=1),
    "scaffold": lambda inner: Scaffold(inner, 2),
    "scaffold_1": lambda inner: Scaffold(inner, 2, option=1),
}


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    """The first weight is cut in pieces, and the small tensors travel together."""
    monkeypatch.setattr(_device_steps, "BATCH_BYTES", 400)


class Run:
    def __init__(self, device, method, seed=0):
        torch.manual_seed(seed + dist.get_rank())
        self.device = device
        self.model = nn.Sequential(nn.Linear(8, 33), nn.Tanh(), nn.Linear(33, 2)).to(device)
        if method not in WRAPPERS:
            self.model = DistributedDataParallel(self.model)
            self.hook = DDPHook(self.model, "none") if method == "hook" else None
        inner = torch.optim.SGD(self.model.named_parameters(), lr=0.05)
        self.optimizer = WRAPPERS.get(method, lambda inner: inner)(inner)

    def train(self, *steps):
        for step in range(*steps):
            random = torch.Generator().manual_seed(10 * step + dist.get_rank())
            self.optimizer.zero_grad()
            x = torch.randn(4, 8, generator=random).to(self.device)
            (self.model(x) - dist.get_rank()).square().mean().backward()
            self.optimizer.step()
            torch_xla.sync()
        return self

    def values(self):
        return [parameter.detach().cpu() for parameter in self.model.parameters()]


@pytest.mark.parametrize("method", [*WRAPPERS, "ddp", "hook"])
def test_training_follows_that_on_the_cpu(method):
    runs = [Run(device, method).train(7) for device in (torch_xla.device(), "cpu")]
    torch.testing.assert_close(*(run.values() for run in runs))


@pytest.mark.parametrize("method", ["streaming", "scaffold", "hook"])
def test_later_rounds_compile_nothing(method):
    run = Run(torch_xla.device(), method).train(6)
    metrics.clear_all()
    run.train(6, 12)
    assert metrics.metric_data("ExecuteTime") and not metrics.metric_data("CompileTime")


@pytest.mark.parametrize("first, second", [("xla", "xla"), ("xla", "cpu"), ("cpu", "xla")])
def test_a_state_goes_on_with_either_device(first, second):
    saved, resumed = Run(first, "scaffold").train(3), Run(second, "scaffold", seed=5)
    resumed.optimizer.load_state_dict(saved.optimizer.state_dict())
    torch.testing.assert_close(resumed.train(3, 7).values(), saved.train(3, 7).values())


def test_the_hook_hands_buckets_back_while_the_backward_pass_goes_on(monkeypatch, rank):
    monkeypatch.setattr(_hook, "STAGED_BYTES", 3000)

    def gradients(device):
        torch.manual_seed(0)
        layers = nn.Sequential(*(nn.Linear(16, 16, bias=False) for _ in range(8))).to(device)
        model = DistributedDataParallel(layers, bucket_cap_mb=0.0005)
        hook, held = DDPHook(model, "int8:links=all", bucket_bytes=1024), []
        layers[0].weight.register_hook(lambda _: held.append(len(hook._promised)))
        for _ in range(3):
            model.zero_grad()
            model(torch.full((1, 16), 1.0 + rank, device=device)).sum().backward()
        return [x.grad.cpu() for x in layers.parameters()], held[-1]

    (on_xla, held), (on_cpu, all_held) = gradients("xla"), gradients("cpu")
    torch.testing.assert_close(on_xla, on_cpu, atol=1e-3, rtol=0)
    assert held == 2 < all_held


def test_a_refused_state_leaves_the_parameters(rank):
    state = Run("xla", "scaffold").train(3).optimizer.state_dict()
    state["own"][str(rank)].pop("counters" if rank else "seat")
    run = Run("xla", "scaffold", seed=5)
    before = run.values()
    with pytest.raises(ValueError, match="missing"):
        run.optimizer.load_state_dict(state)
    torch.testing.assert_close(run.values(), before, rtol=0, atol=0)


def test_a_model_that_is_partly_on_the_cpu_loads_whole_and_cannot_be_converted():
    model = nn.Sequential(nn.Linear(2, 2).to("xla"), nn.Linear(2, 2))
    optimizer = LocalSGD(torch.optim.SGD(model.parameters()), 2)
    before, state = [x.tolist() for x in model.parameters()], optimizer.state_dict()
    for parameter in model.parameters():
        nn.init.zeros_(parameter)
    optimizer.load_state_dict(state)
    assert [x.tolist() for x in model.parameters()] == before
    model[0].to(torch.bfloat16)
    with pytest.raises(ValueError, match="added or moved"):
        optimizer.step()
