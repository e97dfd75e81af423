"""Every process of two slices runs the tests in this folder, with two CPU devices each."""

import jax
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import ringlet.jax
from ringlet.jax import _layout

jax.config.update("jax_num_cpu_devices", 2)


@pytest.fixture(scope="session")
def slices():
    return ringlet.jax.init(2)


@pytest.fixture(scope="session")
def mesh(slices):
    """The first axis runs across the hosts, and the second within each."""
    return Mesh(np.reshape(jax.devices(), (2, 2)), ("data", "model"))


@pytest.fixture(scope="session")
def place(mesh):
    def place(values, *spec, mesh=mesh):
        sharding = NamedSharding(mesh, PartitionSpec(*spec))
        return jax.make_array_from_callback(values.shape, sharding, lambda at: values[at].copy())

    return place


@pytest.fixture(scope="session")
def expect():
    """Checks each of this host's shards, and so every copy, against NumPy's arrays."""

    def check(path, array, values, tolerance):
        assert (array.shape, array.dtype) == (values.shape, values.dtype), path
        for shard in array.addressable_shards:
            got, wanted = np.float64(shard.data), np.float64(np.asarray(values)[shard.index])
            np.testing.assert_allclose(got, wanted, tolerance, tolerance, err_msg=str(path))

    def expect(tree, wanted, tolerance=0):
        jax.tree.map_with_path(lambda *leaves: check(*leaves, tolerance), tree, wanted)

    return expect


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(_layout, "PIECE", 16)
