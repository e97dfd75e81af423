"""Optimizers that wrap another, and bring the ranks' parameters together now and then."""

import functools
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import torch
from torch.distributed import ProcessGroup, get_process_group_ranks
from torch.optim import SGD, Optimizer
from torch.utils._pytree import tree_map_only

from ringlet import aggregation
from ringlet._errors import InvalidArgument
from ringlet.team import Team
from ringlet.torch._device_steps import DeviceSteps
from ringlet.torch._devices import is_xla, to_host
from ringlet.torch._replicas import Replicas, ReplicatedSteps
from ringlet.torch._shards import shard_of
from ringlet.torch._state import Group, Member, load
from ringlet.torch._tensor_state import local, placed_like

Closure = Callable[[], Any]


class LocalSGD(Optimizer):
    """Wraps `optimizer`, and averages the ranks' parameters after every `local_steps` steps.

    All ranks make one, and start from rank 0's parameters. Wrap the optimizer last: parameters that
    are later added, converted or moved are refused. Buffers and the inner optimizer's state stay
    each rank's own. Schedulers, closures and scalers work, and a step that a scaler skips still
    counts towards the round.

    - `group`: a "ringlet" process group, a communicator or a team. The default is the whole job. To
      recover from PeerLost by hand, pass ringlet.torch.communicator(), then shrink it and call
      `sync.join`.
    - `replicas`: this slice's ranks that hold the same parameters, as under DDP or tensor
      parallelism. One of them sends each parameter, and broadcasts the result to the rest. They
      must call state_dict together, and a parameter that differs between them must be a DTensor.
    - `options`: those of ringlet.LocalSGD. The attribute `sync` is that underlying object.

    Codecs by name and saved states use the names from named_parameters(), if the inner optimizer
    was given those, and otherwise "0", "1" and so on.
    """

    _method: type[aggregation.LocalSGD] = aggregation.LocalSGD
    # Makes a GradScaler call step even after an overflow, which may occur on this rank alone. If
    # the step went uncounted, this rank would fall behind the others' rounds.
    _step_supports_amp_scaling = True

    def __init__(
        self,
        optimizer: Optimizer,
        local_steps: int,
        *,
        group: Group = None,
        replicas: ProcessGroup | None = None,
        **options: Any,
    ) -> None:
        # Optimizer's own constructor would make a second set of groups and state.
        if not isinstance(optimizer, Optimizer):
            raise InvalidArgument(f"expected an optimizer, not {type(optimizer).__name__}")
        self.optimizer = optimizer
        self._member = Member(group)
        self._tensors = {name: local(parameter) for name, parameter in self._parameters().items()}
        self._types = [tensor.dtype for tensor in self._tensors.values()]
        if isinstance(group, Team):
            group.require("the optimizer", type(optimizer).__name__)
            group.register("optimizer", optimizer)
        make: Any = self._method
        if not all(tensor.is_cpu for tensor in self._tensors.values()):
            make = functools.partial(DeviceSteps, self._method)
        if replicas is not None:
            make = functools.partial(ReplicatedSteps, make, Replicas(self._parameters(), replicas))
            if len({*get_process_group_ranks(replicas)} & {*self._member._ranks}) > 1:
                raise InvalidArgument("replicas must be of this slice, and group of the others")
        self.sync: aggregation.LocalSGD = make(
            self._member.comm, self._tensors, local_steps, **options
        )
        self._given: Any = None  # The inner state that state_dict gave out since the last step.

    def __getattr__(self, name: str) -> Any:
        """The groups, the state, the defaults and the hooks are the inner optimizer's."""
        return getattr(self.optimizer, name)

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} cannot be copied or pickled; save its state_dict")

    def step(self, closure: Closure | None = None, *, weight: float | None = None) -> Any:  # type: ignore[override]
        """Takes a local step, and runs a round if one is due.

        On a team, `weight` says how much the step counts, such as its number of tokens.
        """
        self._given = None
        try:
            self._check_parameters()
            if self.sync.finished:
                raise InvalidArgument(f"the optimizer's {self.sync.rounds} rounds are over")
            rate, loss = 0.0, None
            if not getattr(self, "found_inf", False):
                rate = self._rate()
                self._unscale()
                loss = self._local_step(closure)
            self.sync.step(rate, weight=weight)
        except BaseException:
            for name in "found_inf", "grad_scale":  # A scaler would leave them for the next step.
                vars(self).pop(name, None)
            raise
        return loss

    def synchronise(self) -> None:
        """Collective. Runs a round now, after which all ranks hold the same parameters."""
        self._given = None
        self._check_parameters()
        self.sync.synchronise()

    def zero_grad(self, set_to_none: bool = True) -> None:
        self.optimizer.zero_grad(set_to_none)

    def add_param_group(self, param_group: dict[str, Any]) -> NoReturn:
        raise InvalidArgument("parameters cannot be added once the optimizer is wrapped")

    def state_dict(self) -> dict[str, Any]:
        """Returns the method's state, the inner optimizer's, and this rank's parameters.

        The parameters are included because they differ between ranks in mid-round.
        """
        self._check_parameters()
        # Copies, since a checkpoint is loaded in place, and into the model's entries too.
        copies = to_host([tensor.clone() for tensor in self._tensors.values()])
        own: dict[str, Any] = {
            f"parameters/{name}": copy for name, copy in zip(self._tensors, copies, strict=True)
        }
        # A distributed checkpoint loads only keys that exist already, and a new optimizer's state
        # has none. A tuple is saved and loaded whole, so we wrap the state in one.
        inner = self.optimizer.state_dict()
        if not all(tensor.is_cpu for tensor in self._tensors.values()):
            inner = tree_map_only(torch.Tensor, lambda x: local(x).cpu(), inner)
        own["optimizer"] = self._given = (inner,)
        shards = {name: tuple(shard_of(x)) for name, x in self._parameters().items()}
        return self._member.state_dict(self.sync, own, shards)

    def load_state_dict(self, state_dict: Mapping[str, Any] | None) -> None:
        """Collective. A rank that passes None joins as a new one, with the others' shared state.

        If any rank's state is refused, all ranks raise and keep their state.
        """
        self._check_parameters()
        before = self.optimizer.state_dict()
        if self._would_undo_a_load(state_dict):
            state_dict = None
        try:
            load(self.sync, state_dict, "optimizer", lambda saved: self._load_inner(*saved))
        except Exception:
            self.optimizer.load_state_dict(before)
            raise

    def _would_undo_a_load(self, state: Any) -> bool:
        """Whether `state` is our own last state_dict, which a partial load left unfilled.

        That happens if the checkpoint has the model but not this rank. Loading such a state would
        overwrite the loaded model with the old parameters. A load puts a new tuple around the inner
        state, which tells it apart from a user's own snapshot.
        """
        parts: Any = state.get("own") if isinstance(state, Mapping) else None
        match [*parts.values()] if isinstance(parts, Mapping) and self._given else None:
            case [{"optimizer": [inner] as held, **own}] if (
                inner is self._given[0] and held is not self._given
            ):
                return not all(
                    x.cpu().equal(own.get(f"parameters/{name}", x))  # type: ignore[arg-type]
                    for name, x in self._tensors.items()
                )
        return False

    def _load_inner(self, state: dict[str, Any]) -> None:
        self.optimizer.load_state_dict(state)
        for parameter, entries in self.optimizer.state.items():
            for name, value in entries.items() if hasattr(parameter, "placements") else ():
                if torch.is_tensor(value) and local(value).shape == local(parameter).shape != ():
                    entries[name] = placed_like(value, parameter)

    def _rate(self) -> float:
        return 0.0

    def _local_step(self, closure: Closure | None) -> Any:
        return self.optimizer.step(closure) if closure else self.optimizer.step()

    def _unscale(self) -> None:
        if (scale := getattr(self, "grad_scale", None)) is not None:
            inverse = 1 / scale.item()
            for parameter in self._parameters().values():
                if parameter.grad is not None:
                    parameter.grad.mul_(inverse)

    def _parameters(self) -> dict[str, torch.Tensor]:
        parameters = [parameter for group in self.param_groups for parameter in group["params"]]
        names = [name for group in self.param_groups for name in group.get("param_names", ())]
        if len(set(names)) != len(parameters):
            names = [str(number) for number in range(len(parameters))]
        return dict(zip(names, parameters, strict=True))

    def _check_parameters(self) -> None:
        """Refuses parameters that have moved, since the core would average their old memory."""
        parameters, tensors = self._parameters().values(), self._tensors.values()
        if [x.dtype for x in parameters] != self._types or not all(
            map(_keep_in, parameters, tensors)
        ):
            raise InvalidArgument(
                "parameters were added or moved, as by model.to(); wrap the optimizer after that"
            )


class DiLoCo(LocalSGD):
    """LocalSGD with Nesterov's momentum between rounds. `options` are those of ringlet.DiLoCo."""

    _method = aggregation.DiLoCo


class SparseLoCo(LocalSGD):
    """Local SGD that sends the largest changes only. `options` are those of ringlet.SparseLoCo."""

    _method = aggregation.SparseLoCo


class Scaffold(LocalSGD):
    """LocalSGD that corrects the gradients inside step, and so after any clipping.

    `options` are those of ringlet.Scaffold. The default, option 2, needs plain SGD with one
    learning rate. Otherwise pass option=1.
    """

    _method = aggregation.Scaffold

    def __init__(
        self, optimizer: Optimizer, local_steps: int, *, group: Group = None, **options: Any
    ) -> None:
        super().__init__(optimizer, local_steps, group=group, **options)
        self._corrects = options.get("control_variates", True)
        self._needs_rate = self._corrects and options.get("option", 2) == 2
        if self._needs_rate and not _is_plain_sgd(optimizer):
            warnings.warn(
                "SCAFFOLD's option 2 finds the mean gradient from the distance moved, which holds "
                "only for SGD without momentum; pass option=1",
                stacklevel=2,
            )

    def _rate(self) -> float:
        rates = sorted({float(group["lr"]) for group in self.param_groups})
        if self._needs_rate and len(rates) > 1:
            raise InvalidArgument(f"SCAFFOLD's option 2 needs one lr, not {rates}; pass option=1")
        return rates[0]

    def _local_step(self, closure: Closure | None) -> Any:
        if closure is None:
            self._correct()
            return super()._local_step(None)

        def corrected() -> Any:
            loss = closure()
            self._correct()
            return loss

        return super()._local_step(corrected)

    def _correct(self) -> None:
        """Corrects all parameters' gradients, even of those that this rank's batch did not use."""
        if not self._corrects:
            return
        gradients = {}
        for name, parameter in zip(self._tensors, self._parameters().values(), strict=True):
            if parameter.requires_grad:
                grad = parameter.grad
                parameter.grad = torch.zeros_like(parameter) if grad is None else _dense(grad)
                gradients[name] = local(parameter.grad)
        self.sync.correct(gradients)


def _keep_in(parameter: torch.Tensor, tensor: torch.Tensor) -> bool:
    """Whether the parameter still uses the memory of `tensor`.

    A parameter that has only been copied is pointed back to that memory. Hugging Face's Trainer
    makes such a copy, from "cpu" to "cpu:0".
    """
    now = local(parameter)
    if is_xla(now) or is_xla(tensor):  # Their tensors have no address.
        return now is tensor
    if now.data_ptr() == tensor.data_ptr():
        return True
    is_copy = (
        type(parameter) is torch.nn.Parameter
        and (now.device, now.dtype, now.shape) == (tensor.device, tensor.dtype, tensor.shape)
        and now.stride() == tensor.stride()
        and now.untyped_storage().nbytes() == now.nbytes
        and now.equal(tensor)
    )
    if is_copy:
        parameter.data = tensor
    return is_copy


def _dense(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to_dense() if tensor.is_sparse else tensor


def _is_plain_sgd(optimizer: Optimizer) -> bool:
    return isinstance(optimizer, SGD) and not any(
        group["momentum"] or group["maximize"] for group in optimizer.param_groups
    )
