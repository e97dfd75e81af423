"""Makes one host's failure everyone's. All are collective.

A host that went on alone would wait in its next JAX program for hosts that wait for it in shrink.
"""

from ringlet._core import Communicator

def share(comm: Communicator, error: Exception | None, /) -> None:
    """If any rank has an error, all raise: their own, or else the lowest rank's."""

def decide(comm: Communicator, error: Exception | None, /) -> None:
    """As share, with one verdict also when a rank is lost in the middle of it."""

def text_from(comm: Communicator, root: int, text: str, /) -> str: ...
def expect_same(
    comm: Communicator, subject: str, terms: dict[str, str], names_of_ranks: list[str], /
) -> None: ...
