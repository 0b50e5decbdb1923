"""The EMU engine: stiff, error-controlled, with exact sensitivities, for constant or changing fluxes."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from pyisossa._engines.interface import Settings, Solution
from pyisossa._engines.probe import Probe
from pyisossa._engines.start import starting_point
from pyisossa._engines.stiff import Integrator, direction_sizes
from pyisossa._errors import InputError
from pyisossa._kernels import Floats
from pyisossa._model.system import System

RELATIVE_STEP = 3e-4
DIFFERENCING_RTOL = 1e-11


class EmuEngine:
    def __init__(self, system: System, probes: Sequence[Probe], times: Floats, settings: Settings) -> None:
        if np.isinf(times[-1]) and system.uses_time:
            raise InputError("a rate or share changes with t, so there is no stationary state; ask for finite times")
        self._system = system
        self._integrator = Integrator.of(system, probes)
        self._times = times
        self._settings = settings

    @cached_property
    def _differenced(self) -> list[int]:
        """The sensitivity equations see neither a jump move, nor how much label a closed system keeps for ever."""
        if np.isinf(self._times[-1]) and self._system.starts_labelled:
            return list(range(self._system.graph.n_parameters))
        return self._system.jump_movers

    def solve(self, parameters: Floats, seeds: Floats | None = None) -> Solution:
        """With `seeds`, d parameter / d direction, the solution has sensitivities in those directions."""
        solution = self._run(parameters, seeds, self._settings.rtol)
        if seeds is not None and solution.sensitivities is not None and self._differenced:
            for direction in np.flatnonzero(seeds[self._differenced].any(axis=0)):
                solution.sensitivities[:, :, direction] = self._difference(parameters, seeds[:, direction])
        return solution

    def _run(self, parameters: Floats, seeds: Floats | None, rtol: float) -> Solution:
        states = starting_point(self._system, parameters, seeds, rtol)
        return self._integrator.run(parameters, seeds, states, self._times, rtol, progress=self._settings.progress)

    def _difference(self, parameters: Floats, seed: Floats) -> Floats:
        """To second order, and forwards only, since the parameter may be at a bound."""
        step = RELATIVE_STEP / direction_sizes(parameters, seed[:, None])[0]
        here, near, far = (self._run(parameters + n * step * seed, None, DIFFERENCING_RTOL).values for n in range(3))
        return (4 * near - 3 * here - far) / (2 * step)
