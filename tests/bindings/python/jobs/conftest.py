"""The tests in this folder start processes of their own."""

import os
import socket
import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def spawn():
    """Starts a Python program with more variables, and kills it after the test."""
    processes = []

    def spawn(program, **variables):
        process = subprocess.Popen(
            [sys.executable, "-c", textwrap.dedent(program)],
            env=os.environ | {name: str(value) for name, value in variables.items()},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        processes.append(process)
        return process

    yield spawn
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture
def output_of():
    def output_of(process, status=0):
        output, _ = process.communicate(timeout=60)
        assert process.returncode == status, output
        return output

    return output_of


@pytest.fixture
def port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture
def start_rank(spawn, port):
    return lambda rank, program: spawn(
        program, RINGLET_RENDEZVOUS=f"127.0.0.1:{port}", RINGLET_RANK=rank, RINGLET_SIZE=2
    )
