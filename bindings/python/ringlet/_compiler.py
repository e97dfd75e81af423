"""Compiles a source that needs a framework's headers, once for each version of the framework."""

import fcntl
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from ringlet._errors import StartupError
from ringlet._paths import PACKAGE, include_dir, library_dir

SOURCES = PACKAGE / "src"


def build_library(what: str, framework: str, source: Path, flags: Iterable[str]) -> Path:
    """Gives the path of the compiled source. Any number of processes may call at once.

    `what` names the result in messages, and `framework` tells the cached builds apart.
    """
    digest = hashlib.sha256()  # Of no path, so that hosts can share a cache.
    for path in [Path(__file__), source, *sorted(PACKAGE.rglob("*.hpp"))]:
        digest.update(path.read_bytes())
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    target = cache / "ringlet" / f"{framework}-{digest.hexdigest()[:16]}" / f"{source.stem}.so"
    try:
        if not target.exists():
            _build_once(what, target, source, flags)
    except OSError as error:
        raise StartupError(
            f"cannot build {what}: {error}. It needs a compiler that can be run (set CXX), "
            "and a folder that can be written (set XDG_CACHE_HOME)"
        ) from error
    return target


def _build_once(what: str, target: Path, source: Path, flags: Iterable[str]) -> None:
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
        compiler = _find_compiler(what)
        flags = list(flags)  # A missing header raises here, before anything is announced.
        print(
            f"ringlet: compiling {what} into {target.parent}. "
            "This happens once, and may take a minute.",
            file=sys.stderr,
        )
        with tempfile.TemporaryDirectory(prefix="partial-", dir=target.parent) as folder:
            partial = Path(folder) / target.name
            _compile(what, compiler, partial, source, flags)
            with open(partial, "rb") as written:
                os.fsync(written.fileno())
            partial.replace(target)


def _find_compiler(what: str) -> list[str]:
    compiler = shlex.split(os.environ.get("CXX", "")) or ["c++"]
    if shutil.which(compiler[0]) is None:
        raise StartupError(
            f"cannot compile {what}: there is no compiler '{compiler[0]}'. "
            "Install a C++20 compiler, such as Debian's g++, or set CXX to one"
        )
    return compiler


def _compile(what: str, compiler: list[str], output: Path, source: Path, flags: list[str]) -> None:
    # There is no run path: the libraries are loaded by the time that the result is.
    command = [
        *compiler,
        *("-std=c++20", "-O2", "-DNDEBUG", f"-I{SOURCES}", f"-I{include_dir()}"),
        *("-shared", "-fPIC", "-fvisibility=hidden", "-o", str(output), str(source)),
        *(f"-L{library_dir()}", "-lringlet", *flags),
    ]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode != 0:
        raise StartupError(
            f"cannot compile {what}. It needs a C++20 compiler, such as g++ 12; CXX chooses one.\n"
            f"{shlex.join(command)}\n{result.stderr}"
        )
