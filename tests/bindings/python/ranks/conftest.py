"""Every rank of one job runs the tests in this folder."""

import pytest

import ringlet


@pytest.fixture(scope="session")
def world():
    with ringlet.init(timeout=60) as world:
        yield world


@pytest.fixture
def comm(world):
    """Each test has its own, so that it may fail it."""
    return world.duplicate()
