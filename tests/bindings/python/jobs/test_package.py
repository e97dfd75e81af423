import ast
import importlib.metadata
import inspect
import re
import subprocess
from pathlib import Path
from types import ModuleType, WrapperDescriptorType

import pytest

import ringlet

EXAMPLES = Path(__file__).parents[4] / "examples"


def run(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True, timeout=60).stdout


def test_the_commands_are_installed():
    assert ringlet.__version__ in run("ringlet", "info")
    assert "allreduce" in run("ringlet-perf", "--help")


def test_the_shared_libraries_lie_together():
    # A library built as meson's shared_module would end up at the top of the wheel.
    files = [file for file in importlib.metadata.files("ringlet") if file.match("libringlet*")]
    assert {file.locate().parent for file in files} == {ringlet.library_dir()}


def test_a_c_program_links_with_the_packaged_library(tmp_path):
    libraries = ringlet.library_dir()
    flags = [f"-I{ringlet.include_dir()}", f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lringlet"]
    run("cc", EXAMPLES / "allreduce.c", "-o", tmp_path / "program", *flags)
    assert "rank 0 of 1" in run(tmp_path / "program")


def test_the_example_runs():
    assert "rank 0 of 1" in run("python", EXAMPLES / "allreduce.py")


def public(names):
    return {name for name in names if name[0] != "_" or name == "__init__"}


def signature(function):
    """The names that a caller can use, with their defaults."""
    arguments = function.args
    missing = len(arguments.args) - len(arguments.defaults)
    defaults = [None] * missing + arguments.defaults[max(0, -missing) :] + arguments.kw_defaults
    return [
        (argument.arg, argument in arguments.kwonlyargs, default and ast.unparse(default))
        for argument, default in zip(arguments.args + arguments.kwonlyargs, defaults, strict=True)
        if argument.arg != "self"
    ]


def compare(body, owner):
    stubs = [node for node in body if isinstance(node, ast.ClassDef | ast.FunctionDef)]
    # A class that has no constructor has a built-in one that refuses.
    names = {
        name
        for name, value in vars(owner).items()
        if not isinstance(value, ModuleType | WrapperDescriptorType)
    }
    assert public(stub.name for stub in stubs) == public(names), owner
    for name in public(names):
        real, overloads = getattr(owner, name), [stub for stub in stubs if stub.name == name]
        if isinstance(real, type):
            compare(overloads[0].body, real)
        elif isinstance(real, property):
            assert ast.unparse(overloads[0].decorator_list) == "property"
        else:
            bound = []
            for text, _, defaults in real.__nb_signature__:
                while "[" in text:  # Not all of nanobind's types are valid Python.
                    text = re.sub(r"\[[^][]*]", "", text)
                # nanobind writes the nth default as a backslash and n.
                text = re.sub(r"\\=?(\d+)", lambda n, d=defaults: repr(d[int(n[1])]), text)
                bound.append(signature(ast.parse(text + ": ...").body[0]))
            assert list(map(signature, overloads)) == bound, (owner, name)


MODULES = {"__init__": ringlet._core} | dict(inspect.getmembers(ringlet._core, inspect.ismodule))


@pytest.mark.parametrize("name", MODULES)
def test_the_stubs_have_the_modules_names_parameters_and_defaults(name):
    folder = Path(ringlet.__file__).with_name("_core")
    files = [name, "calls"] if name == "__init__" else [name]
    stubs = "".join((folder / f"{file}.pyi").read_text() for file in files)
    compare(ast.parse(stubs).body, MODULES[name])
