"""The states at t = 0."""

from pyisossa._kernels import Floats
from pyisossa._model.system import System


def initial_states(system: System, parameters: Floats) -> Floats:
    return parameters[system.kinetics.initial_index]
