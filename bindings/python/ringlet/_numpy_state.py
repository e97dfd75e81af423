"""NumPy's arrays and scalars in registered state. _registered.py has the interface."""

from collections.abc import Iterator
from typing import Any

import numpy as np


def describe(array: Any) -> Any:
    if not isinstance(array, np.ndarray | np.generic) or array.dtype.hasobject:
        return None
    is_addition = array.dtype.kind == "V" and not array.dtype.names  # Such as bfloat16.
    kind = array.dtype.name if is_addition else np.lib.format.dtype_to_descr(array.dtype)
    return kind, array.shape, isinstance(array, np.generic)


def parts_of(array: Any) -> list[Any]:
    return [np.ascontiguousarray(array).reshape(-1).view(np.uint8)]


def rebuild(form: Any, parts: Iterator[memoryview], _own: object) -> Any:
    kind, shape, is_scalar = form
    array = np.frombuffer(next(parts), np.uint8).copy().view(np.dtype(kind)).reshape(shape)
    return array[()] if is_scalar else array


def overwrite(array: Any, new: Any) -> bool:
    fits = isinstance(array, np.ndarray) and array.flags.writeable
    if fits := fits and (array.shape, array.dtype) == (new.shape, new.dtype):
        array[...] = new
    return fits
