"""Training across slices, each of which is a JAX job of its own.

>>> slices = ringlet.jax.init(2)
>>> sync = ringlet.jax.DiLoCo(slices, local_steps=100)
>>> params = sync.init(params)
>>> params = sync.step(params)  # After each step of the optimizer.
"""

from ringlet.jax._average import Averager, broadcast
from ringlet.jax._collectives import (
    all_gather,
    all_to_all,
    pmax,
    pmean,
    pmin,
    ppermute,
    psum,
    psum_scatter,
)
from ringlet.jax._local import DiLoCo, LocalSGD, Scaffold, SparseLoCo
from ringlet.jax._planning.plan import Plan, plan
from ringlet.jax._slices import Slices, init, rejoin
from ringlet.jax._team import join

__all__ = [
    "Averager",
    "DiLoCo",
    "LocalSGD",
    "Plan",
    "Scaffold",
    "Slices",
    "SparseLoCo",
    "all_gather",
    "all_to_all",
    "broadcast",
    "init",
    "join",
    "plan",
    "pmax",
    "pmean",
    "pmin",
    "ppermute",
    "psum",
    "psum_scatter",
    "rejoin",
]
