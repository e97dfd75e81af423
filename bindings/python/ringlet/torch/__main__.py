"""Compiles the backend for the installed torch, ahead of its first use, and prints its path."""

import argparse
import sys

from ringlet import Error
from ringlet.torch._build import build

argparse.ArgumentParser(prog="python -m ringlet.torch", description=__doc__).parse_args()
try:
    print(build())
except Error as error:
    sys.exit(f"ringlet: {error}")
