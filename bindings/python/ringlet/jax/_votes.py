"""Makes one host's failure everyone's.

A host that went on alone would wait in its next JAX program for hosts that wait for it in shrink.
"""

from collections.abc import Callable

import numpy as np

from ringlet._core import Communicator
from ringlet._errors import BY_CODE, Aborted

_CODES = {kind: code for code, kind in BY_CODE.items()}


def attempt(action: Callable[[], object]) -> Exception | None:
    try:
        action()
    except Exception as error:
        return error
    return None


def text_from(comm: Communicator, root: int, text: str) -> str:
    encoded = text.encode()
    size = np.array([len(encoded)])
    comm.broadcast(size, root)
    received = bytearray(encoded if comm.rank == root else int(size[0]))
    comm.broadcast(received, root)
    return received.decode()


def share(comm: Communicator, error: Exception | None) -> None:
    """Collective. If any rank has an error, all raise: their own, or else the lowest rank's."""
    codes = np.empty(comm.size, np.uint8)
    own = _CODES.get(type(error), _CODES[Aborted]) if error else 0  # type: ignore[arg-type]
    comm.all_gather(np.array([own], np.uint8), codes)
    if codes.any():
        root = int(np.flatnonzero(codes)[0])
        text = text_from(comm, root, str(error))
        raise error or BY_CODE[int(codes[root])](text)


def decide(comm: Communicator, error: Exception | None) -> None:
    """As share, with one verdict also when a rank is lost in the middle of it."""
    if not comm.agree(error is None):
        share(comm, error)
        raise Aborted("another host failed")
