"""Every rank of one job runs the tests in this folder: 0 and 1 on one host, 2 and 3 on another."""

import shutil
import tempfile
from datetime import timedelta
from pathlib import Path

import pytest
import torch.distributed as dist


@pytest.fixture(scope="session", autouse=True)
def default_group():
    dist.init_process_group("ringlet", timeout=timedelta(seconds=60))
    yield
    dist.destroy_process_group()


@pytest.fixture(scope="session")
def pair():
    """A group of this rank and its counterpart on the other host."""
    return dist.new_subgroups_by_enumeration([[0, 2], [1, 3]])[0]


@pytest.fixture(scope="session")
def alone():
    return dist.new_subgroups(1)[0]


@pytest.fixture
def rank():
    return dist.get_rank()


@pytest.fixture
def folder(rank):
    """A temporary folder that all ranks share."""
    name = [tempfile.mkdtemp() if rank == 0 else None]
    dist.broadcast_object_list(name)
    yield Path(name[0])
    dist.barrier()
    if rank == 0:
        shutil.rmtree(name[0])
