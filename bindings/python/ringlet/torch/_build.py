"""Compiles the C++ backend, once for each build of torch, whose C++ interface is not stable."""

import hashlib
import sysconfig
from collections.abc import Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import torch

from ringlet._compiler import SOURCES, build_library
from ringlet._errors import StartupError

MODULE = "ringlet_c10d"

_TORCH_LIBRARIES = Path(torch.__file__).parent / "lib"


def build() -> Path:
    """Gives the path of the compiled backend. Any number of processes may call at once."""
    if not torch.compiled_with_cxx11_abi():
        raise StartupError(f"torch {torch.__version__} has the old C++ ABI; use 2.8 or later")
    # Builds of one version, by PyPI and conda-forge say, differ in their libraries.
    size = (_TORCH_LIBRARIES / "libtorch_python.so").stat().st_size
    facts = torch.version.git_version, size, EXTENSION_SUFFIXES[0]
    name = f"torch-{torch.__version__}-{hashlib.sha256(repr(facts).encode()).hexdigest()[:8]}"
    source = SOURCES / "bindings/python/c10d/module.cpp"
    return build_library(f"the backend for torch {torch.__version__}", name, source, _flags())


def include_flags() -> list[str]:
    from torch.utils.cpp_extension import include_paths

    python = sysconfig.get_path("include")
    if not Path(python, "Python.h").exists():
        raise StartupError(
            f"cannot compile the backend for torch: Python's headers are not in {python}. "
            "Install them, such as Debian's python3-dev"
        )
    folders = [*include_paths(), python]
    # Naming the compiler's own folder, as conda's torch may, would break its #include_next.
    return [f"-isystem{folder}" for folder in folders if folder != "/usr/include"]


def _flags() -> Iterator[str]:
    """Lazy, since torch is slow to name its folders, and mostly nothing needs compiling."""
    yield from include_flags()
    yield from (f"-L{_TORCH_LIBRARIES}", "-lc10", "-ltorch_cpu", "-ltorch_python")
