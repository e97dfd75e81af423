import jax
import numpy as np
import pytest

jax.config.update("jax_num_cpu_devices", 8)


@pytest.fixture(scope="session")
def mesh():
    return jax.sharding.Mesh(np.reshape(jax.devices(), (2, 4)), ("x", "y"))
