"""Loads the C++ runtime that the interpreter would choose, before the extension module does.

A process gets only one. Ours would be the system's, which is too old for conda's torch and jax.
"""

import contextlib
import ctypes

with contextlib.suppress(OSError):
    ctypes.CDLL("libstdc++.so.6")
