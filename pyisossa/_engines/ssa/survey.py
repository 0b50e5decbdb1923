"""What a run would need, from the rate equations alone, so that a hopeless one is refused before it starts."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyisossa._engines.dsa_driver import LateProgress, failure
from pyisossa._engines.interface import Settings, TooLargeError
from pyisossa._engines.ssa.plan import SsaPlan
from pyisossa._errors import SolverError, listed
from pyisossa._kernels import Floats, Status, core
from pyisossa._model.system import System

MIN_MOLECULES = 5  # in a measured pool at its fullest
MAX_EVENTS = 1e11  # over all blocks of replicates and all tracers
MAX_BYTES = 4 * 2**30  # for the pools of one job
MAX_MOLECULES = 1e15  # in a pool without atoms, which is only counted


class RefusedError(TooLargeError, SolverError):
    """A run that Ω does not suit. That depends on the parameters, so to a fit it is one failed trial."""


class Survey(NamedTuple):
    events: float  # of one trajectory
    peaks: Floats  # of the states, then of the coefficients
    fullest: Floats  # the most molecules in each pool


def survey(system: System, plan: SsaPlan, registers: Floats, horizon: float, settings: Settings) -> Survey:
    n_states, n_steps = len(system.kinetics.state_names), len(system.network.steps)
    peaks, totals = np.zeros((2, n_states + len(system.functions.coefficients)))
    handle = core.survey_open(plan.survey_words, registers, settings.omega, horizon)
    try:
        with LateProgress(horizon, "SSA, rate equations", settings.progress) as progress:
            while True:
                status, culprit, time = core.survey_advance(handle, peaks, totals)
                if status != Status.PAUSED:
                    break
                progress.reach(time)
    finally:
        core.survey_close(handle)
    if status != Status.FINISHED:
        raise failure(system, "SSA", status, time, culprit)
    events = float(plan.events_by_step @ totals[n_states : n_states + n_steps]) * settings.omega
    return Survey(events, peaks, settings.omega * peaks[n_states + n_steps :][: system.network.n_pools])


def room_and_reserve(plan: SsaPlan, found: Survey, exponential: bool) -> NDArray[np.int64]:
    """The molecules that each pool should have room for, and those that it holds beyond its size.

    Under fixed intervals, a pool too small to hold molecules gets a few, to pass on what flows through it.
    """
    margin = 4 + 2 * plan.count_spread
    reserve = margin * (found.fullest < MIN_MOLECULES) * (not exponential)
    room = found.fullest + margin + reserve + 5 * np.sqrt(found.fullest) * exponential
    return np.array([room, reserve], dtype=np.int64) * (plan.bits > 0)


def check(system: System, plan: SsaPlan, found: Survey, omega: float, passes: int, pool_bytes: float) -> None:
    """`passes` is how often the events will be replayed, and `pool_bytes` the memory of one block of replicates."""
    excess = max(
        found.events * passes / MAX_EVENTS, pool_bytes / MAX_BYTES, found.fullest.max(initial=0) / MAX_MOLECULES
    )
    sparse = plan.probed[found.fullest[plan.probed] < MIN_MOLECULES]
    if excess > 1:
        if found.events * passes > MAX_EVENTS:
            need = f"{found.events * passes:.1e} events, over its limit of {MAX_EVENTS:.0e}"
        else:
            need = f"{found.fullest.sum():.1e} molecules, too many for its {MAX_BYTES / 2**30:g} GB of pools"
        raise RefusedError(
            f"with omega = {omega:g} the SSA would need {need}. Lower omega below {omega / excess:.2g}, ask for "
            'fewer replicates or an earlier last time, or use method="emu"'
        )
    if sparse.size:
        names = [system.network.species[pool].name for pool in sparse]
        fewest = found.fullest[sparse].min()
        remedy = f"Raise omega to {_rounded_up(omega * MIN_MOLECULES / fewest):g} or more, " if fewest > 0 else ""
        raise RefusedError(
            f"with omega = {omega:g} the SSA has too few molecules to measure {listed(names)}: never more than "
            f"{fewest:.2g} in the smallest, where {MIN_MOLECULES} are needed. "
            f'{remedy}{"leave" if remedy else "Leave"} such pools out of `measured`, or use method="emu"'
        )


def _rounded_up(value: float) -> float:
    """To two significant figures."""
    unit = 10.0 ** (math.floor(math.log10(min(value, 1e300))) - 1)
    return (min(value, 1e300) // unit + 1) * unit
