"""Error feedback: the state that calls with a codec keep from one to the next."""

from ringlet._core.compression import ErrorFeedback

__all__ = ["ErrorFeedback"]
