"""Turns what a program has registered with its team into bytes, and back.

The parts are the arrays' bytes, and last a pickle of all else. Only plain data is unpickled, so
neither another member nor a checkpoint can run code here.
"""

import importlib
import io
import pickle
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

from ringlet._errors import InvalidArgument, Mismatch

_LARGEST_BRIEF = 1024  # The largest array, in bytes, that a brief copy of the state includes.
_PLAIN = {
    "builtins": {"bytearray", "complex", "dict", "float", "int", "list", "range", "set", "slice"},
    "collections": {"Counter", "OrderedDict", "defaultdict", "deque"},
}
# By the package that an array's type, or one of its bases, is from.
_ARRAY_MODULES = {
    "numpy": "ringlet._numpy_state",
    "torch": "ringlet.torch._tensor_state",
    "jax": "ringlet.jax._array_state",
    "jaxlib": "ringlet.jax._array_state",
}


class _Arrays(Protocol):
    """A module for one framework's arrays."""

    def describe(self, array: Any, /) -> Any:
        """Returns the array's type and shape as plain data, or None if it is not an array."""

    def parts_of(self, array: Any, /) -> Iterable[Any]: ...
    def rebuild(self, form: Any, parts: Iterator[memoryview], own: Iterable[Any], /) -> Any:
        """`own` has the arrays that the program holds now."""

    def overwrite(self, array: Any, new: Any, /) -> bool:
        """False if the array cannot take those values in place."""


def _arrays_of(package: str) -> _Arrays:
    return importlib.import_module(_ARRAY_MODULES[package])  # type: ignore[return-value]


def _package_of(value: Any) -> str | None:
    packages = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return next((package for package in packages if package in _ARRAY_MODULES), None)


def _leaves(tree: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(tree, dict | list | tuple):
        for key, branch in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from _leaves(branch, (*path, repr(key)))
    elif hasattr(tree, "shape"):
        yield path, tree


class _Saver(pickle.Pickler):
    """Pickles a state. With `brief`, large arrays are left out, and only their paths are saved."""

    def __init__(self, state: Any, put: Callable[[Any], None], brief: bool) -> None:
        self.file = io.BytesIO()
        super().__init__(self.file, protocol=4)
        self._put = put
        self._paths = {id(array): path for path, array in _leaves(state)} if brief else {}
        self.dump(state)

    def persistent_id(self, value: Any) -> Any:
        package = _package_of(value)
        form = package and _arrays_of(package).describe(value)
        if not package or form is None:
            return None
        if id(value) in self._paths and value.nbytes > _LARGEST_BRIEF:
            return None, self._paths[id(value)]
        for part in _arrays_of(package).parts_of(value):
            self._put(part)
        return package, form

    def reducer_override(self, value: Any) -> Any:
        is_code = isinstance(value, type | types.FunctionType | types.BuiltinFunctionType)
        if is_code and value.__name__ not in _PLAIN.get(value.__module__, ()):
            raise InvalidArgument(
                f"it holds a {value.__qualname__}, and only arrays, numbers, texts and "
                "containers of them can be registered"
            )
        return NotImplemented


class _MissingArrayError(Exception):
    """The program lacks an array that a brief names. The brief is then skipped."""


class _Loader(pickle.Unpickler):
    def __init__(self, parts: list[memoryview], own: dict[Any, Any]) -> None:
        super().__init__(io.BytesIO(parts[-1]))
        self._parts, self._own = iter(parts), own

    def persistent_load(self, pid: Any) -> Any:
        package, form = pid
        if package:
            return _arrays_of(package).rebuild(form, self._parts, self._own.values())
        if form not in self._own:
            raise _MissingArrayError
        return self._own[form]

    def find_class(self, module: str, name: str) -> Any:
        if name not in _PLAIN.get(module, ()):
            raise Mismatch(f"the registered state holds a {module}.{name}, which is not plain data")
        return super().find_class(module, name)


class Registered:
    def __init__(self, name: str, state: Any, load: Callable[[Any], object] | None) -> None:
        self._owner = state
        self._get: Callable[[], Any]
        self._set: Callable[[Any], object]
        if load:
            self._get, self._set = state, load
        elif hasattr(state, "load_state_dict"):
            self._get, self._set = state.state_dict, state.load_state_dict
        elif isinstance(state, dict | list) or _can_be_overwritten(state):
            self._get, self._set = lambda: state, lambda new: _replace(name, state, new)
        else:
            raise InvalidArgument(
                f'the state "{name}" cannot be changed in place; put it in a dict, '
                "or pass a function that gives it and one that loads it"
            )
        if error := self.save(lambda _: None, brief=True):
            raise InvalidArgument(f'the state "{name}" cannot be registered: {error}')

    def save(self, put: Callable[[Any], None], brief: bool) -> str | None:
        """Returns any error as text: the error is for the newcomer, and must not stop the donor."""
        try:
            saver = _Saver(self._get(), put, brief)
        except Exception as error:
            return str(error) or repr(error)
        put(saver.file.getvalue())
        return None

    def load(self, parts: list[memoryview], _brief: bool) -> None:
        # An optimizer that has not stepped has only its parameters to show how state is spread.
        own = dict(_leaves(getattr(self._owner, "param_groups", []), ("groups",)))
        try:
            state = _Loader(parts, own | dict(_leaves(self._get()))).load()
        except _MissingArrayError:
            return
        self._set(state)


def _can_be_overwritten(state: Any) -> bool:
    package = _package_of(state)
    return bool(package and hasattr(state, "shape") and _arrays_of(package).overwrite(state, state))


def _replace(name: str, old: Any, new: Any) -> None:
    if _merged(old, new) is not old:
        raise Mismatch(f'the state "{name}" has another form here than in the team')


def _merged(old: Any, new: Any) -> Any:
    """Returns `new`, stored in the arrays and containers of `old` wherever they fit."""
    if old is new:
        return old
    if isinstance(old, dict) and isinstance(new, dict):
        merged = {key: _merged(old.get(key), value) for key, value in new.items()}
        old.clear()
        for key, value in merged.items():
            old[key] = value
        return old
    if isinstance(old, list | tuple) and type(old) is type(new):
        items = [*map(_merged, old, new), *new[len(old) :]]
        if isinstance(old, tuple):
            return tuple(items)
        old[:] = items
        return old
    package = _package_of(old)
    fits = package and package == _package_of(new) and _arrays_of(package).overwrite(old, new)
    return old if fits else new
