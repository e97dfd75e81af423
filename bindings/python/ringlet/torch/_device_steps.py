"""Local steps for parameters on a device. The core borrows each piece as a tensor of its own."""

import collections
import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from ringlet import aggregation
from ringlet._core import Communicator
from ringlet._errors import InvalidArgument
from ringlet.aggregation import _OVERWRITE, _READ
from ringlet.team import Team
from ringlet.torch._devices import form_of, settle, to_device, to_host

BATCH_BYTES = 8 << 20  # Of the pieces that are on the host at one time.

Tensors = Mapping[str, torch.Tensor]


class _Piece(NamedTuple):
    tensor: str
    rows: slice | None  # None is all of it.
    form: torch.Tensor

    def of(self, tensors: Tensors) -> torch.Tensor:
        return tensors[self.tensor][self.rows] if self.rows else tensors[self.tensor]


def _pieces(name: str, tensor: torch.Tensor) -> Iterator[tuple[str, _Piece]]:
    form = form_of(tensor)
    if form.nbytes <= BATCH_BYTES:
        yield name, _Piece(name, None, form)
        return
    step = max(1, BATCH_BYTES // form[0].nbytes)
    for first in range(0, len(form), step):
        rows = slice(first, first + step)
        yield f"{name}[{first}]", _Piece(name, rows, form[rows])


class _Lender:
    """Lends the core host copies of the parameters' pieces, one batch at a time."""

    def __init__(self, tensors: Tensors) -> None:
        self.tensors = tensors
        self.pieces = dict(piece for name in tensors for piece in _pieces(name, tensors[name]))
        self.batches: list[list[str]] = []
        self._batch_of: dict[str, list[str]] = {}
        room = -1
        for name, piece in self.pieces.items():
            if piece.form.nbytes > room:
                self.batches.append([])
                room = BATCH_BYTES
            room -= piece.form.nbytes
            self.batches[-1].append(name)
            self._batch_of[name] = self.batches[-1]
        self._batch: list[str] | None = None
        self._lent: dict[str, torch.Tensor] = {}
        self._written: list[str] = []

    def read(self, names: list[str], tensors: Tensors) -> dict[str, torch.Tensor]:
        """Returns host copies of the named pieces, even of those that are on the host already."""
        settle(list(tensors.values()))
        with torch.no_grad():
            parts = [self.pieces[name].of(tensors) for name in names]
            parts = [part.clone() if part.is_cpu else part for part in parts]
        return {name: x.contiguous() for name, x in zip(names, to_host(parts), strict=True)}

    def lend(self, name: str, access: int) -> torch.Tensor:
        if self._batch is not self._batch_of[name]:
            self._hand_back()
            self._batch = self._batch_of[name]
        if name not in self._lent and access == _OVERWRITE:
            self._lent[name] = self.pieces[name].form.new_empty(self.pieces[name].form.shape)
        elif name not in self._lent:
            self._lent |= self.read([x for x in self._batch if x not in self._lent], self.tensors)
        if access != _READ:
            self._written.append(name)
        return self._lent[name]

    def finish(self) -> None:
        if self._written:
            self._hand_back()
            settle(list(self.tensors.values()))
        self._batch, self._lent = None, {}

    def _hand_back(self) -> None:
        lent, written = self._lent, sorted(set(self._written))
        self._lent, self._written = {}, []
        with torch.no_grad():
            for name in written:
                self.pieces[name].of(self.tensors).copy_(lent[name])


class DeviceSteps:
    """Wraps a local-step method, such as ringlet.LocalSGD, for parameters on a device."""

    def __init__(
        self,
        method: type[aggregation.LocalSGD],
        comm: Communicator | Team,
        tensors: Tensors,
        local_steps: int,
        codec: aggregation.Codecs = None,
        **options: Any,
    ) -> None:
        self._lender = lender = _Lender(tensors)
        self._correction: dict[str, torch.Tensor] = {}
        self._wants_gradient = options.get("option") == 1
        codecs = aggregation._codecs(codec, dict(tensors))
        self._core = self._lending(method)(
            comm,
            {name: piece.form for name, piece in lender.pieces.items()},
            local_steps,
            codec={name: codecs.get(piece.tensor, "") for name, piece in lender.pieces.items()},
            _borrow=lender.lend,
            **options,
        )

    def __getattr__(self, name: str) -> Any:
        if name in ("save", "load"):
            raise InvalidArgument("with parameters on a device, save the optimizer's state_dict")
        found = getattr(self._core, name)
        return self._lending(found) if name in ("step", "synchronise", "join") else found

    def state_dict(self) -> dict[str, Any]:
        """Joins the pieces' state into whole parameters, so that it also loads on the CPU."""
        parts = collections.defaultdict(list)
        state: dict[str, Any] = self._core.state_dict()
        for kind in {"/".join(path.split("/")[:2]) for path in state}:
            for name, piece in self._lender.pieces.items():
                if piece.rows and (path := f"{kind}/{name}") in state:
                    parts[f"{kind}/{piece.tensor}"].append(state.pop(path))
        return state | {path: np.concatenate(arrays) for path, arrays in parts.items()}

    def load_state_dict(self, state: Mapping[str, Any] | None) -> None:
        """Restores the parameters first, because the core's state omits borrowed ones."""
        state, tensors = dict(state or {}), self._lender.tensors
        fitting = {
            name: state.pop(key)
            for name, tensor in tensors.items()
            if (key := f"own/parameters/{name}") in state
            and (state[key].shape, state[key].dtype) == (tensor.shape, tensor.dtype)
        }
        for path in [*state]:
            *kind, tensor = path.split("/", 2)
            cut = {
                "/".join([*kind, name]): state[path][piece.rows]
                for name, piece in self._lender.pieces.items()
                if piece.rows
                and piece.tensor == tensor
                and state[path].shape == tensors[tensor].shape
            }
            if cut:
                del state[path]
                state |= cut
        targets = [tensors[name] for name in fitting]
        with contextlib.ExitStack() as undo:
            undo.callback(to_device, targets, [tensor.detach().clone() for tensor in targets])
            to_device(targets, list(fitting.values()))
            self._lending(self._core.load_state_dict)(state)
            undo.pop_all()

    def correct(self, grads: Tensors) -> None:
        """The correction goes to the device once a round."""
        if not self._correction:
            self._fetch_correction(grads)
            if self._wants_gradient:
                self._show(grads, self._core.correct)
        for name, grad in grads.items():
            grad.add_(self._correction[name])

    def set_control(self, grads: Tensors) -> None:
        assert isinstance(self._core, aggregation.Scaffold)
        self._show(grads, self._core.set_control)

    def _fetch_correction(self, grads: Tensors) -> None:
        for name, grad in grads.items():
            wide = torch.promote_types(grad.dtype, torch.float32)
            self._correction[name] = torch.zeros_like(grad, dtype=wide)
        for name, piece in self._lender.pieces.items():
            if piece.tensor in grads:
                place = piece.of(self._correction)
                values = torch.zeros(place.shape, dtype=place.dtype, device="cpu")
                self._core.correct({name: values})
                place.copy_(values)

    def _show(self, grads: Tensors, take: Callable[[Tensors], None]) -> None:
        for batch in self._lender.batches:
            names = [name for name in batch if self._lender.pieces[name].tensor in grads]
            take(self._lender.read(names, grads))

    def _lending(self, call: Callable[..., Any]) -> Callable[..., Any]:
        def lending(*arguments: Any, **options: Any) -> Any:
            result = True
            try:
                result = call(*arguments, **options)
                return result
            finally:
                self._lender.finish()
                if result is not False:  # Only a step that changed nothing returns False.
                    self._correction = {}

        return lending
