"""Every rank of one job runs the tests in this folder, with no import of ringlet."""

from datetime import timedelta

import pytest
import torch.distributed as dist


@pytest.fixture(scope="session", autouse=True)
def default_group():
    dist.init_process_group("ringlet", timeout=timedelta(seconds=120))
    yield
    dist.destroy_process_group()


@pytest.fixture(scope="session")
def gloo():
    return dist.new_group(backend="gloo")


@pytest.fixture
def rank():
    return dist.get_rank()


@pytest.fixture
def size():
    return dist.get_world_size()
