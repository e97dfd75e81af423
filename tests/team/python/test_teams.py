"""Teams in Python, PyTorch and JAX. Tests with "slowly" in their names do not run by default."""

import collections
import pickle
import signal
import subprocess

import numpy as np
import pytest

import ringlet
from ringlet._registered import Registered


def test_a_loop_with_no_recovery_code_outlives_a_preemption(members):
    program = """
        import signal, sys, time
        import numpy as np, ringlet

        team = ringlet.join(on_change=lambda change: print("left", change.left, sync.rounds > 0))
        signal.signal(signal.SIGTERM, lambda *_: (team.leave(), sys.exit()))
        params, position = np.zeros(5), {"steps": 0}
        team.register("position", position)
        sync = ringlet.DiLoCo(team, params, local_steps=2)
        while True:
            time.sleep(0.005)
            params += team.rank + 1
            position["steps"] += 1
            if sync.step(weight=1 + team.rank):
                seen = params[0], position
                print(f"round {sync.rounds}: {team.size} members, model {seen}", flush=True)
    """
    members.list(2)
    for host in 0, 1:
        members.start(host, program)
    members.train_together(0, 1)
    members.signal(0, signal.SIGTERM)
    members.finish(0)
    members.train_together(1)
    members.start(0, program)
    members.train_together(0, 1)
    assert f"left ['host0:{members.port}'] True" in members.output[1]


def test_the_doctor_names_the_member_that_a_round_waits_for(members, tmp_path):
    program = """
        import os, sys, time
        import numpy as np, ringlet

        team = ringlet.join()
        sync = ringlet.LocalSGD(team, np.zeros(5), local_steps=1)
        while True:
            time.sleep(60 if os.path.exists(sys.argv[1]) else 0.02)
            if sync.step():
                print(f"round {sync.rounds}: {team.size} members, model 0", flush=True)
    """

    def run(*words):
        return subprocess.run(["ringlet", *words], capture_output=True, text=True, check=False)

    members.list(2)
    for host in 0, 1:
        members.start(host, program, tmp_path / f"hang{host}")
    members.train_together(0, 1)
    assert "All is well" in run("doctor").stdout
    assert f"Members: host0:{members.port}, host1:{members.port}" in run("top", "--once").stdout
    (tmp_path / "hang1").touch()
    blame = f"(member host1:{members.port}) has not arrived at the team's round"
    members.until(lambda: blame in run("doctor").stdout)


def test_ctrl_c_ends_the_wait_for_a_team(members):
    members.list(2)
    members.start(0, "import ringlet\nprint('waits', flush=True)\nringlet.join()")
    members.until(lambda: "founding the job takes 2" in "".join(members.output[0]))
    members.signal(0, signal.SIGINT)
    assert members.finish(0, -signal.SIGINT)[-1] == "KeyboardInterrupt"


def test_a_founder_that_loads_its_first_state_misses_no_round(members):
    program = """
        import sys, numpy as np, ringlet

        team, params = ringlet.join(), np.zeros(1)
        team.register("position", {"steps": 0})
        sync = ringlet.LocalSGD(team, params, local_steps=1)
        if sys.argv[1] == "2":
            sync.load_state_dict(sync.state_dict())  # As accelerate's prepare does.
        params += int(sys.argv[1])
        sync.step()
        print(sync.rounds, params[0])
    """
    members.list(2)
    for host in 0, 1:
        members.start(host, program, 2 + 2 * host)
    assert [members.finish(host)[-1] for host in (0, 1)] == 2 * ["1 3.0"]


def test_the_examples_of_the_page_run(members, tmp_path):
    program = """
        import os, re, signal, sys
        import jax, numpy as np, optax, torch
        import ringlet, ringlet.jax, ringlet.torch

        page = open("docs/preemptible.md").read()
        os.chdir(sys.argv[1])
        params, lr, gradient = np.ones(4, np.float32), 0.1, lambda params: params - 3
        train_step = lambda params, state: (params * 0.99, state)
        for example in re.findall("^```python(.*?)^```", page, re.MULTILINE | re.DOTALL):
            if "jax" in example:
                print(np.allclose(params, 3, atol=0.01), hook.rounds)
                params, optimizer = jax.numpy.ones(4), optax.adam(0.1)
            exec(example)
            team.leave()
        print(sync.rounds)
    """
    members.list(1)
    members.start(0, program, tmp_path, RINGLET_PEER_TIMEOUT="200ms")
    assert members.finish(0)[-2:] == ["True 100", "50"]


def test_the_hook_keeps_odd_gradients_and_refuses_what_would_part_the_models(members):
    program = """
        import gc, pytest, torch, ringlet.torch
        from torch.utils.checkpoint import checkpoint

        class Model(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.table = torch.nn.Embedding(4, 2, sparse=True)
                self.used, self.unused = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)

            def forward(self):
                x = checkpoint(self.used, self.table(torch.tensor([1])), use_reentrant=True)
                return checkpoint(self.used, x, use_reentrant=True).sum()

        model = Model()
        hook = ringlet.torch.DDPHook(model, None, group=ringlet.torch.join())
        model().backward()
        assert hook.rounds == 1 and model.table.weight.grad.is_sparse
        assert model.unused.weight.grad is None
        with pytest.raises(ringlet.InvalidArgument, match="no_sync"):
            model().backward()
        with pytest.raises(ringlet.InvalidArgument, match="team.register"):
            torch.optim.Adam(model.used.parameters()).step()
        del model, hook
        gc.collect()
        print(ringlet.join().size)  # It would be refused if the first team were still there.
    """
    members.list(1)
    members.start(0, program, RINGLET_PEER_TIMEOUT="200ms")
    assert members.finish(0)[-1] == "1"


def carry(state, into, brief=False):
    parts = []
    assert Registered("x", state, None).save(lambda part: parts.append(bytes(part)), brief) is None
    Registered("x", into, None).load([*map(memoryview, parts)], brief)


def test_registered_state_is_changed_in_place_and_a_brief_leaves_large_arrays():
    def state(value):
        plain = {"epoch": value, "seen": collections.Counter({value: 1}), "best": np.float32(value)}
        return plain | {"order": [np.full((40, 30), value)[:, ::2]], "small": np.full(2, value)}

    own = state(0)
    order = own["order"][0]
    carry(state(1), own, brief=True)
    assert (own["epoch"], own["small"][0], order[0, 0]) == (1, 1, 0)
    carry(state(2), own)
    assert (own["seen"], own["best"], order[-1, -1]) == ({2: 1}, 2, 2)
    assert own["order"][0] is order and type(own["best"]) is np.float32
    with pytest.raises(ringlet.Mismatch, match="another form"):
        carry(np.zeros(2), np.zeros(3))


def test_a_brief_finds_large_arrays_by_their_paths():
    own = {"b": np.full(500, 2.0), "a": np.full(500, 1.0), "record": np.zeros(2, "i4,f8")}
    carry({"a": np.zeros(500), "b": np.zeros(500), "record": np.ones(2, "i4,f8")}, own, brief=True)
    assert (own["a"][0], own["b"][0], own["record"][1].tolist()) == (1, 2, (1, 1))


def test_only_plain_data_is_registered_or_loaded():
    with pytest.raises(ringlet.InvalidArgument, match=r'"x" cannot be registered.*Popen'):
        Registered("x", {"run": subprocess.Popen}, None)
    for fixed in 3, np.float32(3), np.broadcast_to(3, [2]):
        with pytest.raises(ringlet.InvalidArgument, match="put it in a dict"):
            Registered("x", fixed, None)
    with pytest.raises(ringlet.Mismatch, match="not plain data"):
        Registered("x", {}, None).load([memoryview(pickle.dumps(print))], False)


TORCH = """
    import os, sys, time, zlib
    import torch, torch.distributed as dist, ringlet.torch

    network = model = torch.nn.Sequential(torch.nn.Linear(40, 30), torch.nn.Linear(30, 1))
    if "WORLD_SIZE" in os.environ:
        dist.init_process_group("ringlet")
        if sys.argv[1] == "hook":
            model = torch.nn.parallel.DistributedDataParallel(network)
        else:
            from torch.distributed.fsdp import fully_shard
            fully_shard(network)
    optimizer = inner = torch.optim.Adam(network.parameters(), lr=0.01)
    team = ringlet.torch.join()
    if sys.argv[1] == "hook":
        team.register("optimizer", optimizer)
        counter = ringlet.torch.DDPHook(model, "int8", group=team)
    else:
        optimizer = ringlet.torch.DiLoCo(inner, 2, group=team)
        counter = optimizer.sync
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9999)
    team.register("scheduler", scheduler)
    while True:
        before = counter.rounds
        time.sleep(0.02)
        optimizer.zero_grad()
        model(torch.randn(8, 40)).square().mean().backward()
        optimizer.step()
        scheduler.step()
        if counter.rounds != before and os.environ.get("RANK", "0") == "0":
            weight = network[0].weight
            digest = zlib.crc32(getattr(weight, "_local_tensor", weight).detach().numpy())
            seen = digest, inner.param_groups[0]["lr"], int(inner.state[weight]["step"])
            print(f"round {counter.rounds}: {team.size} members, model {seen}", flush=True)
"""


@pytest.mark.parametrize("method", ["hook", "diloco"])
def test_a_torch_newcomer_gets_the_model_the_optimizer_and_the_schedule(members, method):
    members.list(1)
    members.start(0, TORCH, method)
    members.train_together(0)
    members.start(1, TORCH, method)
    members.train_together(0, 1)
    members.signal(0, signal.SIGKILL)
    members.train_together(1)


@pytest.mark.parametrize("method", ["hook", "diloco"])
def test_torch_slices_slowly_come_and_go_as_one(members, method):
    def start(member, port):
        job = {"MASTER_ADDR": f"host{member}", "MASTER_PORT": port, "WORLD_SIZE": 2}
        for rank in 0, 1:
            members.start((member, rank), TORCH, method, host=member + 2 * rank, RANK=rank, **job)

    members.list(2)
    for member in 0, 1:
        start(member, members.port + 5)
    members.train_together((0, 0), (1, 0))
    members.signal((0, 1), signal.SIGKILL)
    members.finish((0, 0), 1)
    members.train_together((1, 0))
    start(0, members.port + 6)
    members.train_together((0, 0), (1, 0))


# The state begins on one device, and jit spreads it as it likes.
JAX = """
    import os, time, zlib
    import jax, jax.numpy as jnp, numpy as np, ringlet.jax
    from jax.sharding import Mesh, NamedSharding, PartitionSpec as P

    jax.config.update("jax_num_cpu_devices", 2)
    if "COORDINATOR" in os.environ:
        jax.distributed.initialize(os.environ["COORDINATOR"], 2, int(os.environ["PROCESS"]))
    mesh = Mesh(jax.devices(), "x")
    rows = NamedSharding(mesh, P("x"))
    params = {"w": jax.make_array_from_callback((64, 32), rows, np.ones((64, 32), "f").__getitem__)}
    state = {"count": jnp.zeros((), int), "key": jax.random.key(0), "moment": jnp.zeros((64, 32))}

    @jax.jit
    def train(params, state, target):
        columns = NamedSharding(mesh, P(None, "x"))
        moment = jax.lax.with_sharding_constraint(state["moment"] * 0 + 7, columns)
        key = jax.random.fold_in(state["key"], 1)
        state = {"count": state["count"] + 1, "key": key, "moment": moment}
        return {"w": params["w"] + 0.01 * (target - params["w"])}, state

    team = ringlet.jax.join()
    sync = ringlet.jax.DiLoCo(team, 2)
    params, state = sync.init(params, state=state)
    if sync.rounds:
        print("got", state["moment"].sharding.spec, state["moment"].addressable_data(0)[0, 0])
    while True:
        before = sync.statistics.rounds
        time.sleep(0.02)
        params, state = train(params, state, team.rank)
        params, state = sync.step(params, state=state)
        if sync.statistics.rounds != before and jax.process_index() == 0:
            key = np.asarray(jax.random.key_data(state["key"])).tolist()
            seen = zlib.crc32(np.asarray(params["w"].addressable_data(0))), int(state["count"]), key
            print(f"round {sync.rounds}: {team.size} members, model {seen}", flush=True)
"""


def test_a_jax_newcomer_gets_the_state_as_jit_has_sharded_it(members):
    members.list(1)
    members.start(0, JAX)
    members.train_together(0)
    members.start(1, JAX)
    members.train_together(0, 1)
    assert any(line.endswith("(None, 'x') 7.0") for line in members.output[1]), members.output[1]


def test_jax_slices_slowly_come_and_go_as_one(members):
    def start(member, port):
        for index in 0, 1:
            job = {"COORDINATOR": f"host{member}:{port}", "PROCESS": index}
            members.start((member, index), JAX, host=member + 2 * index, **job)

    members.list(2)
    for member in 0, 1:
        start(member, members.port + 5)
    members.train_together((0, 0), (1, 0))
    for fault in signal.SIGSTOP, signal.SIGCONT, signal.SIGKILL:
        for index in 0, 1:
            members.signal((1, index), fault)
        members.train_together((0, 0), *[(1, 0)] * (fault == signal.SIGCONT))
    start(1, members.port + 6)
    members.train_together((0, 0), (1, 0))


@pytest.mark.parametrize("example", ["torch_team.py", "jax_team.py"])
def test_an_example_slowly_trains_while_each_is_killed_cut_off_and_paused(members, example):
    def start(host):
        members.start(host, f"examples/{example}", "--rounds", 500)

    members.list(3)
    del members.variables["RINGLET_PEER_TIMEOUT"]
    for host in range(3):
        start(host)
    for victim in range(3):

        def change_link(how, host=f"host{victim}"):
            subprocess.run(["scripts/testnet", how, host], check=True)

        for strike, undo in [
            (lambda host: members.signal(host, signal.SIGKILL), start),
            (lambda _: change_link("cut"), lambda _: change_link("mend")),
            (
                lambda host: members.signal(host, signal.SIGSTOP),
                lambda host: members.signal(host, signal.SIGCONT),
            ),
        ]:
            members.train_together(0, 1, 2)
            strike(victim)
            members.train_together(*{0, 1, 2} - {victim})
            undo(victim)
    start(3)
    members.train_together(0, 1, 2, 3)
    accuracies = {members.finish(host)[-1] for host in range(4)}
    print(example, accuracies)
    assert len(accuracies) == 1 and float(accuracies.pop().split()[-1].rstrip("%")) > 86
