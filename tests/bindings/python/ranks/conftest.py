"""Every rank of one job runs the tests in this folder."""

import pytest

import ringlet


@pytest.fixture(scope="session")
def world():
    with ringlet.init(timeout=60) as world:
        yield world


@pytest.fixture
def comm(world):
    """Each test gets its own communicator, so that a failure does not reach other tests."""
    return world.duplicate()
