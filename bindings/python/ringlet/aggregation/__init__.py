"""For training loops: gradient buckets, local SGD, SCAFFOLD, DiLoCo and SparseLoCo.

A tree is an array, or dicts, lists and tuples of trees. None is left out. An array's name is its
path, such as "layers/0/w", or "tensor" if it is the whole tree.
"""

from ringlet.aggregation._arguments import Codecs as Codecs
from ringlet.aggregation._arguments import Tree as Tree
from ringlet.aggregation._arguments import _codecs as _codecs
from ringlet.aggregation._arguments import _is_lossy as _is_lossy
from ringlet.aggregation._gradients import Aggregator, Balancer
from ringlet.aggregation._gradients import Bucket as Bucket
from ringlet.aggregation._local_steps import _OVERWRITE as _OVERWRITE
from ringlet.aggregation._local_steps import _READ as _READ
from ringlet.aggregation._local_steps import DiLoCo, LocalSGD, Scaffold, SparseLoCo
from ringlet.aggregation._synchroniser import Statistics as Statistics
from ringlet.aggregation._synchroniser import Synchroniser as Synchroniser

__all__ = ["Aggregator", "Balancer", "DiLoCo", "LocalSGD", "Scaffold", "SparseLoCo"]
