"""Loads the C++ runtime that the interpreter would choose, before the extension module loads one.

A process gets only one libstdc++. The extension module would load the system's, which is too old
for conda's torch and jax.
"""

import contextlib
import ctypes

with contextlib.suppress(OSError):
    ctypes.CDLL("libstdc++.so.6")
