"""Two ranks run the tests in this folder, each with XLA's CPU device."""

from datetime import timedelta

import pytest
import torch.distributed as dist


@pytest.fixture(scope="session", autouse=True)
def default_group():
    dist.init_process_group("ringlet", timeout=timedelta(seconds=60))
    yield
    dist.destroy_process_group()


@pytest.fixture
def rank():
    return dist.get_rank()
