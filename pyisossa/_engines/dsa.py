"""The deterministic simulation algorithm (section 3.2 of Thommen et al.): every isotopomer, by Runge-Kutta."""

from collections.abc import Sequence

import numpy as np

from pyisossa._engines.dsa_driver import LateProgress, failure, starting_registers
from pyisossa._engines.dsa_plan import DsaPlan
from pyisossa._engines.interface import Settings, Solution
from pyisossa._engines.probe import Probe
from pyisossa._kernels import Floats, Status, core
from pyisossa._model.system import System, cached

LOCAL_SHARE = 0.2  # of rtol, allowed for the error of one step
# A stiff model is refused once it promises to need more steps, or more steps × isotopomers, than these.
MAX_STIFF_STEPS = 200_000
MAX_STIFF_WORK = 1e9
MIN_STIFF_STEPS = 2_000


class DsaEngine:
    def __init__(self, system: System, probes: Sequence[Probe], times: Floats, settings: Settings) -> None:
        self._system = system
        self._times = times
        self._settings = settings
        self._plan = cached(system.compiled, ("dsa", *probes), lambda: DsaPlan(system, probes))

    def solve(self, parameters: Floats) -> Solution:
        plan, times, settings = self._plan, self._times, self._settings
        most_steps = max(MIN_STIFF_STEPS, min(MAX_STIFF_STEPS, MAX_STIFF_WORK / (1 + plan.n_isotopomers)))
        registers = starting_registers(self._system, parameters)
        values = np.zeros((len(times), plan.n_columns))
        handle = core.dsa_open(plan.words, plan.numbers, registers, LOCAL_SHARE * settings.rtol, times[-1], most_steps)
        try:
            with LateProgress(times[-1], "DSA", settings.progress) as progress:
                while True:
                    status, culprit, time, work = core.dsa_advance(handle, times, values.T)
                    if status != Status.PAUSED:
                        break
                    progress.reach(time)
        finally:
            core.dsa_close(handle)
        if status != Status.FINISHED:
            raise failure(self._system, "DSA", status, time, culprit)
        fractions = values[:, plan.n_reported :]
        np.clip(fractions, 0, 1, out=fractions)
        return Solution(values, work={"steps": int(work[0]), "evaluations": int(work[1])})
