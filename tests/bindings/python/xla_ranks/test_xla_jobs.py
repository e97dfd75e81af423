"""What needs a process of its own. Each rank starts one."""

import os
import subprocess
import sys

TEAM_UNDER_SPMD = """
import sys, numpy as np, torch, torch_xla, torch_xla.distributed.spmd as spmd, ringlet.torch
from ringlet.torch import _device_steps

torch_xla.runtime.use_spmd()
_device_steps.BATCH_BYTES = 64
rank = int(sys.argv[1])
model = torch.nn.Linear(4, 8, bias=False).to("xla")
torch.nn.init.zeros_(model.weight)
spmd.mark_sharding(model.weight, spmd.Mesh(np.arange(2), (2,), ("x",)), ("x", None))
sharding = torch_xla._XLAC._get_xla_sharding_spec(model.weight)
inner = torch.optim.SGD(model.parameters(), lr=1)
team = ringlet.torch.join(f"host0:{sys.argv[2]}", min_size=2)
if sys.argv[3] == "hook":
    hook, optimizer = ringlet.torch.DDPHook(model, "none", group=team), inner
else:
    optimizer = ringlet.torch.LocalSGD(inner, 2, group=team)
slopes = torch.arange(32.0).view(8, 4)
for _ in range(4):
    optimizer.zero_grad()
    (model.weight * slopes.to("xla") * (1 + 2 * rank)).sum().backward()
    optimizer.step()
    torch_xla.sync()
assert model.weight.cpu().equal(-8 * slopes), model.weight
assert torch_xla._XLAC._get_xla_sharding_spec(model.weight) == sharding != ""
"""


def test_a_team_averages_parameters_that_spmd_has_sharded(rank):
    ours = {name: x for name, x in os.environ.items() if "RANK" not in name and "SIZE" not in name}
    for port, method in enumerate(["local steps", "hook"], 21500):
        command = sys.executable, "-c", TEAM_UNDER_SPMD, str(rank), str(port), method
        subprocess.run(command, env=ours | {"CPU_NUM_DEVICES": "2"}, check=True, timeout=120)
