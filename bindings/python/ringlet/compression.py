"""What calls with a codec keep between them."""

from ringlet._core.compression import ErrorFeedback

__all__ = ["ErrorFeedback"]
