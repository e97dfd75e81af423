"""Compressed gradients and local steps for PyTorch. The "ringlet" backend needs no import."""

from ringlet.torch._backend import communicator
from ringlet.torch._checkpoint import load
from ringlet.torch._hook import DDPHook
from ringlet.torch._optimizers import DiLoCo, LocalSGD, Scaffold, SparseLoCo
from ringlet.torch._team import join

__all__ = [
    "DDPHook",
    "DiLoCo",
    "LocalSGD",
    "Scaffold",
    "SparseLoCo",
    "communicator",
    "join",
    "load",
]
