"""Sends the library's log lines to `logging`."""

import atexit
import logging
import os
import socket
import threading

from ringlet import _core

_LEVELS = {1: logging.WARNING, 2: logging.INFO, 3: logging.DEBUG}


class _Relay:
    """Passes the lines on in a thread of its own."""

    def __init__(self, logger: logging.Logger) -> None:
        self._logger = logger
        self._process = os.getpid()
        self._reading, self._writing = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._reading.setblocking(True)
        self._thread = threading.Thread(target=self._run, name="ringlet-log", daemon=True)
        self._thread.start()
        _core._log_to(self._writing.fileno())

    def _run(self) -> None:
        with self._reading:
            while line := self._reading.recv(1 << 16):
                self._logger.log(_LEVELS[line[0]], "%s", line[1:].decode(errors="replace"))

    def close(self) -> None:
        _core._log_to(-1)
        if self._process == os.getpid():
            self._writing.shutdown(socket.SHUT_WR)
            self._thread.join()
        self._writing.close()


_relays: list[_Relay] = []


def set_log_sink(logger: logging.Logger | str | None = "ringlet") -> None:
    """Sends the process's log lines to a logger, or to the one of that name. None restores stderr.

    RINGLET_LOG still says which lines are written. All earlier lines have reached the earlier
    logger when this returns.
    """
    if not isinstance(logger, logging.Logger | str | None):
        raise TypeError(f"expected a logging.Logger, its name or None, not {logger!r}")
    while _relays:
        _relays.pop().close()
    if logger is not None:
        _relays.append(_Relay(logging.getLogger(logger) if isinstance(logger, str) else logger))


atexit.register(set_log_sink, None)
