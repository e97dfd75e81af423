"""An exception for each of the core's error codes."""

from collections.abc import Callable, Sequence


class Error(RuntimeError):
    """The base of Ringlet's errors. `ranks` lists the ranks at fault, where they are known.

    Every error but InvalidArgument fails the communicator: outputs are undefined, and later calls
    repeat the error.
    """

    def __init__(self, message: str, ranks: Sequence[int] = ()) -> None:
        super().__init__(message)
        self.ranks = list(ranks)
        """The ranks at fault, where they are known."""


class InvalidArgument(Error, ValueError):
    """The call was refused, and nothing has happened."""


class StartupError(Error):
    """A bad setting, or the ranks could not find each other."""


class Mismatch(Error):
    """Ranks disagree about a call."""


class PeerLost(Error):
    """A rank died, left or fell silent."""


class Timeout(Error):
    """The call passed its deadline while all ranks lived."""


class Aborted(Error):
    """A rank aborted the communicator, or its wait was interrupted."""


class SystemFailure(Error):
    """The operating system or UCX refused."""


class OutcomeUnknown(Error):
    """This rank was expelled, or is cut off from a quorum.

    The others may go on without it. It can come back only through a new init.
    """


# In the order of ringlet::ErrorCode.
BY_CODE = dict(
    enumerate(
        [
            InvalidArgument,
            StartupError,
            Mismatch,
            PeerLost,
            Timeout,
            Aborted,
            SystemFailure,
            OutcomeUnknown,
        ],
        start=1,
    )
)


def attempt(action: Callable[[], object]) -> Exception | None:
    """Runs `action`, and returns the exception that it raised, or None."""
    try:
        action()
    except Exception as error:
        return error
    return None
