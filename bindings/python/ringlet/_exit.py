"""Tells the extension modules how the interpreter ends. exit.hpp and gil.hpp act on it."""

import atexit
import contextlib
import sys
import threading
from collections.abc import Callable


def watch(abort_started: Callable[[], None], python_ends: Callable[[], None]) -> None:
    """Calls `abort_started` after an uncaught exception, and `python_ends` before finalisation."""
    hook = _Hook(abort_started, python_ends)
    atexit.register(hook)
    # threading's exit functions run before threads are joined and before atexit's, both of which
    # may wait for a started call. That interface is private, so the atexit hook checks too.
    with contextlib.suppress(AttributeError, RuntimeError):
        threading._register_atexit(_abort_if_raised, abort_started)  # type: ignore[attr-defined]


def _abort_if_raised(abort_started: Callable[[], None]) -> None:
    traceback = getattr(sys, "last_traceback", None)
    # A prompt or a test runner also notes exceptions there, and then goes on.
    if traceback and not traceback.tb_frame.f_back and not hasattr(sys, "ps1"):
        abort_started()


class _Hook:
    """An atexit function whose __del__ signals the end of Python.

    atexit drops its functions only after the last has run, and those functions may still need
    threads.
    """

    def __init__(self, abort_started: Callable[[], None], python_ends: Callable[[], None]) -> None:
        self._abort_started = abort_started
        self._python_ends = python_ends

    def __call__(self) -> None:
        _abort_if_raised(self._abort_started)

    def __del__(self) -> None:
        # multiprocessing also clears atexit's functions, in a child process that has just started.
        if not threading.main_thread().is_alive():
            self._python_ends()
