"""The states at t = 0: the given pools, or the steady state of other parameter values."""

import numpy as np

from pyisossa._engines.emu_plan import LANES
from pyisossa._engines.stiff import Integrator, grouped
from pyisossa._kernels import Floats
from pyisossa._model.constraints import CONSTANT, completed
from pyisossa._model.system import System

FOREVER = np.array([np.inf])
DRAINED = 1e-14  # of its given size: what the solver leaves of a pool that settles at zero
SPARE = np.zeros(1)  # f2py takes no empty arrays


def initial_states(system: System, parameters: Floats) -> Floats:
    return starting_point(system, parameters, None)[:-1]


def starting_point(system: System, parameters: Floats, seeds: Floats | None, rtol: float = 1e-6) -> Floats:
    """The states and their slopes, as `Integrator.run` takes them."""
    index = system.kinetics.initial_index
    if not index:
        return SPARE.copy()
    given = _point(index, parameters, seeds)
    if system.steady_state is None:
        return given
    overridden = list(system.steady_state)
    parameters = parameters.copy()
    parameters[overridden] = list(system.steady_state.values())
    parameters = np.array(completed(parameters.tolist(), system.steady_followers))
    if seeds is not None:
        seeds = seeds.copy()
        seeds[overridden] = 0.0
        for number, form in system.steady_followers.items():
            seeds[number] = sum(factor * seeds[key] for key, factor in form.items() if key != CONSTANT)
    point = _point(index, parameters, seeds)
    Integrator.of(system, ()).run(parameters, seeds, point, FOREVER, rtol, frozen=True)
    pools = point[: system.kinetics.n_pool_states]
    pools[pools < DRAINED * given[: len(pools)]] = 0.0
    # A state that was held while the others settled now takes its own initial value.
    held = np.isin(index, overridden)
    groups = (len(point) - 1 - len(index)) // (LANES * len(index))
    return np.where(np.concatenate([held, np.tile(held.repeat(LANES), groups), [False]]), given, point)


def _point(index: list[int], parameters: Floats, seeds: Floats | None) -> Floats:
    return np.concatenate([parameters[index], () if seeds is None else grouped(seeds[index]), SPARE])
