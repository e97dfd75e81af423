import concurrent.futures
import os
import signal
import sysconfig
import time

import pytest
import torch
import torch.distributed as dist

import ringlet
from ringlet.torch._build import build
from ringlet.torch._keys import unused_part

BUILD = "from ringlet.torch._build import build; print(build().read_text())"


@pytest.fixture
def compiler(tmp_path, monkeypatch):
    """A fake compiler that pauses halfway through its output. Call the fixture for its pids."""
    script, log = tmp_path / "compiler", tmp_path / "runs"
    log.touch()
    script.write_text(f"""#!/bin/sh
        while [ "$1" != -o ]; do shift; done
        printf half >"$2"; echo $$ >>{log}; sleep "${{PAUSE:-0}}"; printf -- -whole >>"$2"
    """)
    script.chmod(0o755)
    monkeypatch.setenv("CXX", str(script))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return lambda: log.read_text().split()


def test_importing_torch_only_registers_the_backend(spawn, output_of):
    program = """
        import sys, torch.distributed as dist
        assert "ringlet" in dist.Backend.backend_list and "ringlet" not in sys.modules
        assert dist.Backend.default_device_backend_map["cpu"] == "gloo"
    """
    output_of(spawn(program))


def test_ranks_that_start_together_compile_once(compiler, monkeypatch):
    monkeypatch.setenv("PAUSE", "0.3")
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: build().read_text(), range(4))) == {"half-whole"}
    assert len(compiler()) == 1


def test_a_rank_killed_while_it_compiles_leaves_nothing(compiler, spawn):
    victim = spawn(BUILD, PAUSE=5)
    while not compiler():
        assert victim.poll() is None
        time.sleep(0.02)
    victim.kill()
    target = build()
    os.kill(int(compiler()[0]), signal.SIGKILL)
    assert target.read_text() == "half-whole"
    assert {path.name for path in target.parent.iterdir()} == {"lock", target.name}


def test_another_torch_gets_its_own_build(compiler, monkeypatch):
    first = build()
    monkeypatch.setattr(torch, "__version__", "99.0")
    assert build() != first and len(compiler()) == 2


def test_only_the_first_use_says_that_it_compiles(compiler, capsys):
    target = build()
    said = capsys.readouterr().err
    assert f"compiling the backend for torch {torch.__version__} into {target.parent}" in said
    assert build() == target and capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("variable", "value", "words"),
    [
        ("CXX", "false", r"needs a C\+\+20 compiler"),
        ("CXX", "absent", "there is no compiler 'absent'"),
        ("XDG_CACHE_HOME", "/dev/null", "set XDG_CACHE_HOME"),
    ],
)
def test_a_failed_build_is_explained(compiler, monkeypatch, variable, value, words):
    monkeypatch.setenv(variable, value)
    with pytest.raises(ringlet.StartupError, match=words):
        build()


def test_missing_python_headers_are_named(compiler, monkeypatch, tmp_path):
    monkeypatch.setattr(sysconfig, "get_path", lambda name: str(tmp_path))
    with pytest.raises(ringlet.StartupError, match="python3-dev"):
        build()
    assert not compiler()


def test_keys_left_by_a_half_made_group_do_no_harm():
    store = dist.HashStore()
    store.set("ringlet/reply-to/1", "stale")
    store.set("stale", "old prefix")
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        for _ in range(2):
            first = pool.submit(unused_part, store, 0, 2)
            time.sleep(0.02)
            second = unused_part(store, 1, 2)
            assert not second.check(["key"])
            first.result().set("key", "value")
            assert second.check(["key"])


def test_groups_are_made_again_and_a_killed_rank_is_named(spawn, output_of, tmp_path):
    program = f"""
        import os, torch, torch.distributed as dist
        rank, store = int(os.environ["RANK"]), dist.FileStore("{tmp_path}/store", 2)
        for again in False, True:
            if again:
                dist.destroy_process_group()
                dist.set_debug_level(dist.DebugLevel.DETAIL)
            dist.init_process_group("ringlet", rank=rank, world_size=2, store=store)
            dist.all_reduce(x := torch.ones(1))
            assert x == 2
        dist.set_debug_level(dist.DebugLevel.OFF)
        group = dist.new_group()
        dist.barrier(group)
        if rank == 1:
            os.kill(os.getpid(), 9)
        try:
            dist.all_reduce(x, group=group)
        except dist.DistBackendError as error:
            print(error)
        dist.destroy_process_group()
    """
    survivor, _ = (spawn(program, RANK=rank, GLOO_SOCKET_IFNAME="lo") for rank in range(2))
    assert "rank 1" in output_of(survivor)
