import ast
import importlib.metadata
import re
import subprocess
from pathlib import Path

import ringlet

EXAMPLES = Path(__file__).parents[4] / "examples"


def run(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True, timeout=60).stdout


def test_the_commands_are_installed():
    assert ringlet.__version__ in run("ringlet", "info")
    assert "allreduce" in run("ringlet-perf", "--help")


def test_the_shared_libraries_lie_together():
    # A shared_module would stray to the top of the wheel.
    files = [file for file in importlib.metadata.files("ringlet") if file.match("libringlet*")]
    assert {file.locate().parent for file in files} == {ringlet.library_dir()}


def test_a_c_program_links_with_the_packaged_library(tmp_path):
    libraries = ringlet.library_dir()
    flags = [f"-I{ringlet.include_dir()}", f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lringlet"]
    run("cc", EXAMPLES / "allreduce.c", "-o", tmp_path / "program", *flags)
    assert "rank 0 of 1" in run(tmp_path / "program")


def test_the_example_runs():
    assert "rank 0 of 1" in run("python", EXAMPLES / "allreduce.py")


def test_the_stubs_have_the_modules_names_and_parameters():
    def parameters(function):
        return [a.arg for a in function.args.args + function.args.kwonlyargs if a.arg != "self"]

    def compare(body, owner):
        stubs = {node.name: node for node in body if getattr(node, "name", "_")[0] != "_"}
        assert stubs.keys() == {name for name in vars(owner) if name[0] != "_"}
        for name, stub in stubs.items():
            real = getattr(owner, name)
            if isinstance(stub, ast.ClassDef):
                compare(stub.body, real)
            elif not isinstance(real, property):
                assert parameters(stub) == re.findall(r"(\w+): ", real.__nb_signature__[0][0])

    stubs = Path(ringlet.__file__).with_name("_core.pyi")
    compare(ast.parse(stubs.read_text()).body, ringlet._core)
