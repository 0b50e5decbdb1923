"""The EMU engine: stiff, error-controlled, with exact sensitivities, for constant or changing fluxes."""

from collections.abc import Sequence

import numpy as np

from pyisossa._engines.interface import Settings, Solution
from pyisossa._engines.probe import Probe
from pyisossa._engines.start import starting_point
from pyisossa._engines.stiff import Integrator
from pyisossa._errors import InputError
from pyisossa._kernels import Floats
from pyisossa._model.system import System


class EmuEngine:
    def __init__(self, system: System, probes: Sequence[Probe], times: Floats, settings: Settings) -> None:
        if np.isinf(times[-1]) and system.uses_time:
            raise InputError("a rate or share changes with t, so there is no stationary state; ask for finite times")
        self._system = system
        self._integrator = Integrator.of(system, probes)
        self._times = times
        self._settings = settings

    def solve(self, parameters: Floats, seeds: Floats | None = None) -> Solution:
        """With `seeds`, d parameter / d direction, the solution has sensitivities in those directions."""
        rtol = self._settings.rtol
        states = starting_point(self._system, parameters, seeds, rtol)
        return self._integrator.run(parameters, seeds, states, self._times, rtol, progress=self._settings.progress)
