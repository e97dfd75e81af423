"""Methods that let the ranks train apart, and average their parameters now and then."""

from collections.abc import Callable
from typing import Any

from ringlet._core import Communicator
from ringlet._core import aggregation as _native
from ringlet._errors import InvalidArgument
from ringlet.aggregation._arguments import Codecs, Tree, _codecs, _named
from ringlet.aggregation._synchroniser import Synchroniser
from ringlet.team import Team

# How the core uses a borrowed tensor, in the order of the C++ enumeration.
_READ, _OVERWRITE = 0, 1


class LocalSGD(Synchroniser):
    """Averages the ranks' `params` in place after every `local_steps` steps.

    All ranks start from rank 0's parameters. `params` is an array, or nested dicts, lists and
    tuples of arrays, which you must update in place. An array's name is its path, such as
    "layers/0/w".

    In a round, the ranks average how far they have moved from the shared model. An outer step of
    SGD with Nesterov's momentum moves that model, and all ranks go on from it.

    - `outer_lr`, `outer_momentum`: the outer step's. The defaults make it a plain average.
    - `warmup_steps`: the number of first rounds that are plain averages of one step each.
    - `max_rounds`: after this many rounds, `finished` is true and step is refused. 0 is no limit.
    - `participation`: the share of the ranks that is drawn for each round, by `seed`.
    - `fragments`: streams the model in this many pieces, whose turns are spread over the round.
    - `overlap`, `blend`: a fragment travels during `overlap` further steps. The local parameters
      then move the fraction `blend` of the way to the shared model.
    - `part_bytes`: how much is exchanged and agreed on at a time.
    - `codec`: a codec's text, or a dict of them by name. What it drops is sent later, unless
      `feedback` is false.
    - `name`: the label in messages and metrics.
    """

    _core: _native.LocalSteps
    _controls = 0
    _keep, _error_decay = 0, 0.95

    def __init__(
        self,
        comm: Communicator | Team,
        params: Tree,
        local_steps: int,
        *,
        outer_lr: float = 1.0,
        outer_momentum: float = 0.0,
        warmup_steps: int = 0,
        max_rounds: int = 0,
        participation: float = 1.0,
        fragments: int = 1,
        overlap: int = 0,
        blend: float = 0.5,
        part_bytes: int = 8 << 20,
        codec: Codecs = None,
        feedback: bool = True,
        seed: int = 0,
        name: str = "parameters",
        _borrow: Callable[[str, int], Any] | None = None,
    ) -> None:
        named = _named(params)
        self._core = _native.LocalSteps.make(
            self._place(comm),
            named,
            _codecs(codec, named),
            local_steps=local_steps,
            outer_lr=outer_lr,
            outer_momentum=outer_momentum,
            controls=self._controls,
            warmup_steps=warmup_steps,
            max_rounds=max_rounds,
            participation=participation,
            fragments=fragments,
            overlap=overlap,
            blend=blend,
            part_bytes=part_bytes,
            borrow=_borrow,
            keep=self._keep,
            error_decay=self._error_decay,
            feedback=feedback,
            seed=seed,
            name=name,
        )

    def correct(self, grads: Tree) -> None:
        """Adds SCAFFOLD's correction to the gradients, in place. Other methods do nothing."""
        if self._controls:
            self._core.correct(_named(grads))

    def step(self, lr: float | None = None, *, weight: float | None = None) -> bool:
        """Call it after each local step. Returns True if it changed the parameters.

        Only SCAFFOLD needs `lr`, the step's learning rate. On a team, a member counts in a round by
        the sum of its steps' weights, such as tokens. If any member gives none, all count alike.
        """
        if lr is None and self._controls:
            raise InvalidArgument("SCAFFOLD needs the size of each step: step(lr)")
        return self._core.step(float(lr or 0), None if weight is None else float(weight))

    def synchronise(self) -> None:
        """Collective. Runs a round now. A rank that has not stepped since the last adds nothing."""
        self._core.synchronise()

    @property
    def takes_part(self) -> bool:
        """Whether this rank was drawn for the round. If not, it need only call step."""
        return self._core.takes_part()

    @property
    def rounds(self) -> int:
        """The rounds so far, including those before a restore or before this rank joined."""
        return self._core.rounds()

    @property
    def finished(self) -> bool:
        """True after max_rounds rounds. step is then refused."""
        return self._core.finished()


class Scaffold(LocalSGD):
    """Local SGD that corrects each rank's drift with control variates, for data that differ.

    Call correct(grads) before each update, and step(lr) after it. `option` says how a rank finds
    its control variate:

    - 2 infers it from the distance moved, which assumes plain SGD. A round sends one copy of the
      model if all ranks' learning rates have the same sum, and otherwise two.
    - 1 uses the round's first gradient, or the one given to set_control. A round sends two copies.

    With control_variates=False, this is local SGD. It takes LocalSGD's options, except `fragments`
    and `overlap`.
    """

    def __init__(
        self,
        comm: Communicator | Team,
        params: Tree,
        local_steps: int,
        *,
        option: int = 2,
        control_variates: bool = True,
        **options: Any,
    ) -> None:
        if option not in (1, 2):
            raise InvalidArgument(f"SCAFFOLD's options are 1 and 2, not {option!r}")
        self._controls = option if control_variates else 0
        super().__init__(comm, params, local_steps, **options)

    def set_control(self, grads: Tree) -> None:
        """For option 1: this rank's gradient at the shared model, in place of the round's first."""
        self._core.set_control(_named(grads))


class DiLoCo(LocalSGD):
    """Local SGD with Nesterov's momentum between rounds. It takes LocalSGD's options.

    For streaming DiLoCo, pass `fragments` and `overlap`.
    """

    def __init__(
        self,
        comm: Communicator | Team,
        params: Tree,
        local_steps: int,
        *,
        outer_lr: float = 0.7,
        outer_momentum: float = 0.9,
        **options: Any,
    ) -> None:
        super().__init__(
            comm, params, local_steps, outer_lr=outer_lr, outer_momentum=outer_momentum, **options
        )


class SparseLoCo(LocalSGD):
    """Local SGD that sends only the `keep` largest of every 4096 changes, in two bits each.

    The rest stay in a residual, which is multiplied by `error_decay` in each round and sent later.
    It takes LocalSGD's options, except a codec and outer momentum.
    """

    def __init__(
        self,
        comm: Communicator | Team,
        params: Tree,
        local_steps: int,
        *,
        keep: int = 64,
        error_decay: float = 0.95,
        **options: Any,
    ) -> None:
        if not 1 <= keep <= 1024:
            raise InvalidArgument(f"keep must be from 1 to 1024, not {keep}")
        self._keep, self._error_decay = keep, error_decay
        super().__init__(comm, params, local_steps, **options)
