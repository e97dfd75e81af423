"""Where the package keeps what C and C++ programs need."""

from pathlib import Path

PACKAGE = Path(__file__).parent


def include_dir() -> Path:
    """The folder for -I, which holds ringlet/ringlet.hpp and ringlet/ringlet.h."""
    return PACKAGE / "include"


def library_dir() -> Path:
    """The folder for -L, which holds libringlet and the other shared libraries."""
    return PACKAGE.parent / ".ringlet.mesonpy.libs"
