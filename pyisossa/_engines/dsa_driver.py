"""What the DSA and the SSA share in calling their kernels."""

from time import monotonic
from typing import Any, Self

from pyisossa._engines.start import initial_states
from pyisossa._errors import SolverError
from pyisossa._kernels import Floats, Status
from pyisossa._model.graph import FIRST_STATE
from pyisossa._model.system import System
from pyisossa._progress import progress_bar

BAR_AFTER_SECONDS = 0.2


def starting_registers(system: System, parameters: Floats) -> Floats:
    """The rate program's registers at t = 0."""
    registers = system.program().registers(parameters)
    states = initial_states(system, parameters)
    registers[FIRST_STATE : FIRST_STATE + len(states)] = states
    return registers


def failure(system: System, method: str, status: int, time: float, culprit: int) -> Exception:
    """The error for a kernel's status. Without pool states, `culprit` may count among the pools."""
    kinetics = system.kinetics
    names = kinetics.state_names or [species.name for species in system.network.species]
    if status == Status.STIFF or (status == Status.STEP_TOO_SMALL and (kinetics.balanced or not culprit)):
        subject = names[culprit - 1] if culprit else "a rate"
        return SolverError(
            f"the model is too stiff for the {method}: at t = {time:g}, {subject} changes far faster than the "
            'length of the run. Use method="emu", which is made for stiff models'
        )
    return system.failure(status, time, culprit)


class LateProgress:
    """A progress bar that costs nothing until a run has lasted a while."""

    def __init__(self, total: float, description: str, show: bool) -> None:
        self._arguments = (total, description, show)
        self._bar: Any = None
        self._due = monotonic() + BAR_AFTER_SECONDS

    def reach(self, done: float) -> None:
        if self._bar is None:
            if monotonic() < self._due:
                return
            self._bar = progress_bar(*self._arguments)
        self._bar.update(min(done, self._arguments[0]) - self._bar.n)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
