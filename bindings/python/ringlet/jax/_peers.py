"""The communicators of a compiled program's collectives: one for each device's position."""

import ctypes
import functools
import itertools
import threading
import weakref

import jax
import jaxlib.version
from jax._src import dispatch

from ringlet._compiler import SOURCES, build_library
from ringlet._core import Communicator
from ringlet._errors import InvalidArgument

TARGET = "ringlet_collective"

_numbers = itertools.count()


@functools.cache
def _handler() -> ctypes.CDLL:
    path = build_library(
        "the collectives inside jit",
        f"jaxlib-{jaxlib.version.__version__}",
        SOURCES / "bindings/python/for_jax/xla_handler.cpp",
        [f"-isystem{jax.ffi.include_dir()}"],
    )
    library = ctypes.CDLL(str(path))
    library.ringlet_xla_open.argtypes = [ctypes.c_int64, ctypes.c_void_p]
    library.ringlet_xla_close.argtypes = [ctypes.c_int64]
    capsule = jax.ffi.pycapsule(library.ringlet_xla_collective)
    jax.ffi.register_ffi_target(TARGET, capsule, platform="cpu")
    return library


def _withdraw(number: int, _kept_until_now: Communicator) -> None:
    _handler().ringlet_xla_close(number)


class Peers:
    """One communicator across the slices for each position of a device.

    The CPU's XLA handler and the host callbacks make these in the same way, so a slice that uses
    one pairs up with a slice that uses the other.
    """

    def __init__(self, parent: Communicator) -> None:
        self.size = parent.size
        self._parent: Communicator | None = parent
        self._number = next(_numbers)
        self._lock = threading.Lock()
        self._by_position: dict[int, Communicator] = {}
        self._withdraw: weakref.finalize[..., Peers] | None = None

    def __repr__(self) -> str:
        return f"<{self.size} slices>"

    def at(self, position: int) -> Communicator:
        with self._lock:
            parent = self._open()
            if position not in self._by_position:
                self._by_position[position] = parent.subset(range(self.size), position)
            return self._by_position[position]

    def number(self) -> int:
        """Returns the number by which the XLA handler knows these peers, and registers them."""
        with self._lock:
            parent = self._open()
            if not self._withdraw:
                _handler().ringlet_xla_open(self._number, parent._address())
                self._withdraw = weakref.finalize(self, _withdraw, self._number, parent)
            return self._number

    def close(self) -> None:
        """Makes the programs that were compiled for these peers fail from now on."""
        try:
            jax.effects_barrier()
        except Exception:
            # JAX would hand a failed program's token, and so its error, to all later ones.
            dispatch.runtime_tokens.clear()
        with self._lock:
            self._parent = None
            self._by_position.clear()
            if self._withdraw:
                self._withdraw()

    def _open(self) -> Communicator:
        if not self._parent:
            raise InvalidArgument("these slices have been replaced, by shrink or admit")
        return self._parent
