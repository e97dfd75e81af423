"""Compiles the C++ backend, once for each build of torch, whose C++ interface is not stable."""

import fcntl
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import torch

from ringlet._errors import StartupError
from ringlet._paths import PACKAGE, include_dir, library_dir

MODULE = "ringlet_c10d"

_SOURCES = PACKAGE / "src"
_TORCH_LIBRARIES = Path(torch.__file__).parent / "lib"


def build() -> Path:
    """Gives the path of the compiled backend. Any number of processes may call at once."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    target = cache / "ringlet" / f"torch-{torch.__version__}-{_digest()}" / f"{MODULE}.so"
    try:
        if not target.exists():
            _build_once(target)
    except OSError as error:
        raise StartupError(
            f"cannot build the PyTorch backend in {target.parent}: {error}. It needs a C++20 "
            "compiler (set CXX) and a folder that it can write (set XDG_CACHE_HOME)"
        ) from error
    return target


def compile_flags() -> list[str]:
    from torch.utils.cpp_extension import include_paths  # Slow to import.

    folders = [*include_paths(), sysconfig.get_path("include")]
    # Naming the compiler's own folder, as conda's torch may, would break its #include_next.
    includes = [f"-isystem{folder}" for folder in folders if folder != "/usr/include"]
    return ["-std=c++20", "-O2", "-DNDEBUG", *includes]


def _digest() -> str:
    """Covers all that the result depends on, but no path, so that hosts can share a cache."""
    # Builds of one version, by PyPI and conda-forge say, differ in their libraries.
    size = (_TORCH_LIBRARIES / "libtorch_python.so").stat().st_size
    facts = torch.version.git_version, size, EXTENSION_SUFFIXES[0]
    digest = hashlib.sha256(repr(facts).encode())
    for path in sorted([Path(__file__), *PACKAGE.rglob("*.[ch]pp")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def _build_once(target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with open(target.parent / "lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)  # It ends with its holder, however that dies.
        except OSError:
            pass  # On a file system without locks each rank compiles, which is only slower.
        else:
            for abandoned in target.parent.glob("partial-*"):
                shutil.rmtree(abandoned, ignore_errors=True)
        if target.exists():
            return
        with tempfile.TemporaryDirectory(prefix="partial-", dir=target.parent) as folder:
            partial = Path(folder) / target.name
            _compile(partial)
            with open(partial, "rb") as written:
                os.fsync(written.fileno())
            partial.replace(target)


def _compile(output: Path) -> None:
    if not torch.compiled_with_cxx11_abi():
        raise StartupError(f"torch {torch.__version__} has the old C++ ABI; use 2.8 or later")
    print(f"ringlet: compiling the backend for torch {torch.__version__}, once", file=sys.stderr)
    # There is no run path: all these libraries are loaded by the time that the backend is.
    command = [
        *shlex.split(os.environ.get("CXX") or "c++"),
        *(f"-I{_SOURCES}", f"-I{include_dir()}", *compile_flags()),
        *("-shared", "-fPIC", "-fvisibility=hidden", "-o", str(output)),
        str(_SOURCES / "bindings/python/c10d/module.cpp"),
        *(f"-L{library_dir()}", "-lringlet"),
        *(f"-L{_TORCH_LIBRARIES}", "-lc10", "-ltorch_cpu", "-ltorch_python"),
    ]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode != 0:
        raise StartupError(
            f"cannot compile the PyTorch backend:\n{shlex.join(command)}\n{result.stderr}"
        )
