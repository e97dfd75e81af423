"""The backend, the hook and the optimizers when a rank is killed."""

import signal

import pytest


def test_the_hook_names_the_lost_rank_and_an_optimizer_goes_on(spawn, output_of, tmp_path):
    program = f"""
        import os, signal, torch, torch.distributed as dist
        import ringlet.torch

        rank = int(os.environ["RANK"])
        dist.init_process_group("ringlet", "file://{tmp_path}/store", world_size=3, rank=rank)
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))
        ringlet.torch.DDPHook(model, "int8:links=all")
        for _ in range(2):
            loss = model(torch.ones(2)).sum()
            loss.backward()
        loss = model(torch.ones(2)).sum()

        comm = ringlet.torch.communicator()
        x = torch.nn.Parameter(torch.zeros(()))
        optimizer = ringlet.torch.LocalSGD(torch.optim.SGD([x], lr=1), 2, group=comm)
        scaler = torch.amp.GradScaler("cpu")
        for step in range(6):
            if (rank, step) == (0, 3):
                os.kill(os.getpid(), signal.SIGKILL)
            optimizer.zero_grad()
            scaler.scale(-rank * x).backward()
            try:
                scaler.step(optimizer)
            except ringlet.PeerLost:
                comm = comm.shrink()
                optimizer.sync.join(comm)
            scaler.update()
        print("x is", x.item())
        try:
            loss.backward()
        except ringlet.PeerLost as error:
            print("lost", error.ranks)
        comm.barrier()
    """
    victim, *survivors = (spawn(program, RANK=rank) for rank in range(3))
    output_of(victim, -signal.SIGKILL)
    for survivor in survivors:
        # Two steps at the mean rate of all ranks, 1, and four at the survivors', 1.5.
        assert output_of(survivor).splitlines()[-2:] == ["x is 8.0", "lost [0]"]


def test_shrink_group_leaves_out_a_dead_rank_and_then_an_idle_one(spawn, output_of, tmp_path):
    program = f"""
        import os, signal, time, torch, torch.distributed as dist
        from torch.distributed.distributed_c10d import shrink_group

        rank = int(os.environ["RANK"])
        dist.init_process_group("ringlet", "file://{tmp_path}/store", world_size=3, rank=rank)

        def total():
            x = torch.tensor(10**rank)
            dist.all_reduce(x)
            return x.item()

        total()
        if rank == 0:
            os.kill(os.getpid(), signal.SIGKILL)
        try:
            total()
        except dist.DistBackendError:
            shrink_group([0])
        first = dist.get_rank(), total()
        if rank == 1:
            time.sleep(600)
        dist.barrier(async_op=True)  # The idle rank never comes to it.
        shrink_group([0])
        print(first, (dist.get_rank(), total()))
    """
    victim, _idle, last = (spawn(program, RANK=rank) for rank in range(3))
    output_of(victim, -signal.SIGKILL)
    assert output_of(last).splitlines()[-1] == "(1, 110) (0, 100)"


def test_reconfigure_drops_a_dead_rank_and_takes_in_a_new_one(spawn, output_of, tmp_path):
    dist = pytest.importorskip("torch.distributed")
    if not hasattr(dist, "_reconfigure"):
        pytest.skip("this torch has no reconfigure")
    program = f"""
        import os, signal, pytest, torch, torch.distributed as dist

        name = os.environ["NAME"]
        store = dist.FileStore("{tmp_path}/store")
        alone = {{"rank": 0, "world_size": 1, "enable_reconfigure": True}}
        dist.init_process_group("ringlet", store=store, **alone)
        with pytest.raises(RuntimeError, match="no ranks until it is reconfigured"):
            dist.barrier()
        store.set(name, dist._get_reconfigure_handle())
        for uuid, names in enumerate(["ab", "cb"]):
            if name in names:
                dist._reconfigure(uuid, [store.get(other).decode() for other in names]).wait()
                x = torch.tensor(ord(name))
                dist.all_reduce(x)
                print(names, dist.get_rank(), dist.get_world_size(), x.item(), flush=True)
            if name == "a":
                store.get("summed")
                os.kill(os.getpid(), signal.SIGKILL)
            if name == "b":
                store.set("summed", "yes")
        with pytest.raises(RuntimeError, match="has been used"):
            dist._reconfigure(1, [dist._get_reconfigure_handle()])
    """
    a, b, c = (spawn(program, NAME=name) for name in "abc")
    output_of(a, -signal.SIGKILL)
    assert output_of(b).splitlines()[-2:] == ["ab 1 2 195", "cb 1 2 197"]
    assert output_of(c).splitlines()[-1] == "cb 0 2 197"
