"""PyTorch's own distributed tests, which start their ranks themselves. Choose some with -k."""

import multiprocessing
import os

import pytest
from torch.testing._internal.common_distributed import DistTestCases

os.environ["BACKEND"] = "ringlet"
os.environ.setdefault("WORLD_SIZE", "8")  # With fewer, it skips its tests of subgroups.
for feature in "ddp", "subgroup":
    DistTestCases.backend_feature[feature].add("ringlet")

# Its decorators read all of the above.
from torch.testing._internal.distributed import distributed_test as suite  # noqa: E402


@pytest.fixture(autouse=True)
def known_failure(request):
    if request.node.name == "test_ddp_logging_data_cpu":
        reason = 'torch logs the name of every backend that is not its own as "custom"'
        request.applymarker(pytest.mark.xfail(reason=reason))


class TestRinglet(suite.TestDistBackend, suite.DistributedTest._DistTestBase):
    def setUp(self):
        super().setUp()
        # A spawned rank would take seconds to import torch, for each test.
        self._start_processes(multiprocessing.get_context("fork").Process)
