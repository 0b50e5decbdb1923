"""Calls to the stiff integrator in fortran/stiff."""

from collections.abc import Sequence

import numpy as np

from pyisossa._engines.emu_plan import LANES, PLAIN_ALIGNMENT, plan_emu
from pyisossa._engines.interface import Solution, TooLargeError
from pyisossa._engines.probe import Probe
from pyisossa._engines.sparse import Factorisation
from pyisossa._errors import SolverError
from pyisossa._kernels import Floats, Status, Words, core, pack
from pyisossa._model.system import System, cached
from pyisossa._progress import progress_bar

MAX_STEPS = 1_000_000
MAX_STEPS_TO_SETTLE = 100_000
MAX_NUMBERS = 1_000_000_000  # in working memory and results: 8 GB
NUMBERS_PER_SLICE = 100_000_000  # steps × memory between looks for Ctrl-C: some tens of milliseconds
NOTHING = np.zeros(1)


def local_tolerance(rtol: float, driven: bool) -> float:
    """The error allowed in one step. At order 5 the global error grows as its power 5/6.

    A system that is `driven` by functions of time need not relax, so more of its errors add up.
    """
    return max((0.03 if driven else 0.12) * rtol * min(1.0, (rtol / 1e-6) ** 0.2), 2e-14)


def grouped(slopes: Floats) -> Floats:
    """(item, direction) as (group, item, lane), padded with zeros."""
    n_items, n_directions = slopes.shape
    padded = np.zeros((n_items, -(-n_directions // LANES), LANES))
    padded.reshape(n_items, LANES * padded.shape[1])[:, :n_directions] = slopes
    return padded.transpose(1, 0, 2).ravel()


def _newton_words(pattern: Sequence[Sequence[int]]) -> Words:
    factors = Factorisation([dict(enumerate(pattern))], from_row_sums=False)
    offsets = [range(0, width * len(pattern), width) for width in (PLAIN_ALIGNMENT, LANES)]
    slots = [factors.slots[row][column] for row, columns in enumerate(pattern) for column in columns]
    return pack(*factors.tables(*offsets), slots)


class Integrator:
    """A system and its probes, ready to run from any states with any parameters."""

    def __init__(self, system: System, probes: Sequence[Probe]) -> None:
        self.system = system
        self.plan = plan_emu(system, probes)
        self.n_columns = len(system.functions.reported) + len(system.sources) * self.plan.n_outcomes
        self._prepared: dict[int, tuple[Words, int]] = {}

    @classmethod
    def of(cls, system: System, probes: Sequence[Probe]) -> "Integrator":
        return cached(system.compiled, (cls, *probes), lambda: cls(system, probes))

    def _prepare(self, n_groups: int) -> tuple[Words, int]:
        program = self.system.program(sensitivities=n_groups > 0)
        newton = cached(self.system.compiled, "newton", lambda: _newton_words(program.jacobian_pattern))
        words = np.concatenate([program.words, newton, self.plan.words])
        self._prepared[n_groups] = prepared = (words, core.stiff_memory(words, n_groups))
        return prepared

    def run(
        self,
        parameters: Floats,
        seeds: Floats | None,
        states: Floats,
        times: Floats,
        rtol: float,
        *,
        frozen: bool = False,
        progress: bool = False,
    ) -> Solution:
        """`seeds` is d parameter / d direction. `states` holds the states, their grouped slopes and one spare
        number; it is left with those at the last time. With `frozen`, rate laws see the moment before t = 0.
        """
        n_directions = 0 if seeds is None else seeds.shape[1]
        n_groups = -(-n_directions // LANES)
        words, length = self._prepared.get(n_groups) or self._prepare(n_groups)
        n_values = len(times) * self.n_columns
        if length + n_values * (1 + LANES * n_groups) > MAX_NUMBERS:
            raise TooLargeError("this job needs over 8 GB; ask for fewer times, fragments or free parameters")
        values, slopes, packed_seeds = np.empty(n_values or 1), NOTHING, NOTHING
        if seeds is not None and n_groups:
            slopes = np.empty(n_values * LANES * n_groups or 1)
            unused = np.ones(-n_directions % LANES)
            packed_seeds = np.concatenate([grouped(seeds), direction_sizes(parameters, seeds), unused])
        registers = self.system.program(n_groups > 0).registers(parameters)
        budget = max(1, min(NUMBERS_PER_SLICE // length, MAX_STEPS_TO_SETTLE // 5))
        arguments = (words, self.plan.numbers, registers, times, packed_seeds, states, np.empty(length), values, slopes)
        options = (n_groups, local_tolerance(rtol, self.system.uses_time), frozen, budget)
        status, time, culprit, steps = core.stiff_advance(*arguments, *options, False)
        if status == Status.PAUSED:
            endless = np.isinf(times[-1])
            with progress_bar(None if endless else times[-1], "EMU", progress) as bar:
                while status == Status.PAUSED and steps < (MAX_STEPS_TO_SETTLE if endless else MAX_STEPS):
                    bar.update(time - bar.n)
                    status, time, culprit, more = core.stiff_advance(*arguments, *options, True)
                    steps += more
            if status == Status.PAUSED and not endless:
                raise SolverError(
                    f"{MAX_STEPS:,} steps reached only t = {time:g}; look for a rate that oscillates or switches "
                    "very fast, or raise rtol"
                )
        if status != Status.FINISHED:
            raise self.system.failure(Status.NO_STEADY_STATE if status == Status.PAUSED else status, time, culprit)
        sensitivities = None
        if seeds is not None:
            shape = (len(times), self.n_columns, LANES * n_groups)
            sensitivities = slopes[: n_values * shape[2]].reshape(shape)[:, :, :n_directions]
        work = {"steps": steps, "units": self.plan.n_units, "operations": max(steps, 1) * self.plan.n_operations}
        return Solution(values[:n_values].reshape(len(times), -1), sensitivities, None, work)


def direction_sizes(parameters: Floats, seeds: Floats) -> Floats:
    """How fast each direction moves the logarithm of a parameter: the unit for its sensitivities' error."""
    magnitudes = np.abs(parameters)
    return (np.abs(seeds) / np.where(magnitudes > 1e-100, magnitudes, 1.0)[:, None]).max(axis=0, initial=1e-100)
