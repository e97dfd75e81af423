"""The package's entry points.

They are outside it so that `import torch` loads none of Ringlet, and cannot be broken by it.
"""

import os
import signal
import sys
from typing import Any, NoReturn


def register_torch_backend() -> None:
    """Called at the end of every `import torch`."""
    import torch
    import torch.distributed as dist

    if dist.is_available():
        devices = ["cpu", "cuda"] if torch.backends.cuda.is_built() else ["cpu"]  # type: ignore[no-untyped-call]
        dist.Backend.register_backend(
            "ringlet", _create_backend, extended_api=True, devices=devices
        )


def _create_backend(options: Any, _backend_options: object) -> Any:
    from ringlet.torch._backend import create_backend

    return create_backend(options)


def ringlet() -> NoReturn:
    _become("ringlet")


def ringlet_perf() -> NoReturn:
    _become("ringlet-perf")


def _become(command: str) -> NoReturn:
    # Python ignores these, and the program would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    path = os.path.join(os.path.dirname(__file__), "ringlet", "bin", command)
    os.execv(path, [path, *sys.argv[1:]])
