"""The states at t = 0: the given pools, or the steady state of other parameter values."""

import numpy as np

from pyisossa._engines.stiff import Integrator, grouped
from pyisossa._kernels import Floats
from pyisossa._model.system import System

FOREVER = np.array([np.inf])
SPARE = np.zeros(1)  # f2py takes no empty arrays


def initial_states(system: System, parameters: Floats) -> Floats:
    states = starting_point(system, parameters, None)[:-1]
    pools = states[: system.kinetics.n_pool_states]
    np.maximum(pools, 0.0, out=pools)
    return states


def starting_point(system: System, parameters: Floats, seeds: Floats | None, rtol: float = 1e-6) -> Floats:
    """The states and their slopes, as `Integrator.run` takes them."""
    index = system.kinetics.initial_index
    if not index:
        return SPARE.copy()
    point = np.concatenate([parameters[index], () if seeds is None else grouped(seeds[index]), SPARE])
    if system.steady_state is not None:
        overridden = list(system.steady_state)
        parameters = parameters.copy()
        parameters[overridden] = list(system.steady_state.values())
        if seeds is not None:
            seeds = seeds.copy()
            seeds[overridden] = 0.0
        Integrator.of(system, ()).run(parameters, seeds, point, FOREVER, rtol, frozen=True)
    return point
