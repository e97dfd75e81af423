"""The tests in this folder start processes of their own, on four test hosts."""

import itertools
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[4]

_ports = itertools.count(20000)


@pytest.fixture
def address():
    if "TESTNET_HOSTS" not in os.environ:
        pytest.skip("there are no test hosts")
    return lambda host: f"host{host}:{next(_ports)}"


@pytest.fixture
def run(address):
    processes = []

    def run(*command, **variables):
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=ROOT,
            env=os.environ | {name: str(value) for name, value in variables.items()},
            stdout=subprocess.PIPE,
            text=True,
        )
        processes.append(process)
        return process

    yield run
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture
def start(run, address):
    """Starts a Python program on each of the hosts. They meet at a rendezvous."""

    def start(hosts, *arguments):
        job = {"RINGLET_RENDEZVOUS": address(hosts[0]), "RINGLET_SIZE": len(hosts)}
        return [
            run(*on, sys.executable, *arguments, RINGLET_RANK=rank, **job)
            for rank, on in enumerate(("scripts/testnet", "on", f"host{host}") for host in hosts)
        ]

    return start


@pytest.fixture
def lines_of():
    def lines_of(process, *statuses):
        output, _ = process.communicate(timeout=200)
        assert process.returncode in (statuses or [0]), output
        # Gloo's threads print too, in fragments that can end up anywhere between ours.
        return re.findall(r"(?:step \d+:|test accuracy|outcome:) .*", output)

    return lines_of
