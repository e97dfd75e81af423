from numpy import float32
from numpy.typing import NDArray
from typing_extensions import Buffer

from ringlet._core.calls import _Array

class ErrorFeedback:
    """What codecs have dropped from one tensor on this rank, to be sent with its next call.

    A call that fails, or whose result is not finite, leaves it as it was. It can be pickled.
    """

    def __init__(self) -> None: ...
    @property
    def size(self) -> int:
        """Zero until the first call gives it the tensor's length."""

    def residual(self) -> NDArray[float32]:
        """A flat copy, in the units of the input."""

    def set_residual(self, values: _Array) -> None:
        """Takes finite f32 values, of any length."""

    def undo(self) -> None:
        """Goes back to the state before the latest call, so that a step can be repeated."""

    def save(self) -> bytes: ...
    def restore(self, saved: Buffer) -> None:
        """If the bytes are refused, the state is as it was."""
