"""The ranges of Thommen et al., section 2.3: each parameter alone, while the reduced chi-square stays below 1."""

import math

import numpy as np

from pyisossa._errors import InputError
from pyisossa._fitting.descent import Evaluator
from pyisossa._fitting.estimate import Estimate
from pyisossa._fitting.profile import FAR
from pyisossa._kernels import Floats

PRECISION = 0.01  # of an end, relative to its distance from the estimate and from the bound
STOPS = (0.25, 0.5, 0.75, 1.0)  # shares of each range at which fluxes are computed for the bands


class Scanner:
    """The job that moves one parameter one way. It uses no derivatives, so the SSA's noise only blurs the ends."""

    def __init__(self, estimate: Estimate) -> None:
        self._problem, self._region, self._x, self._scale = (
            estimate.problem,
            estimate.region,
            estimate.x,
            estimate.scale,
        )
        self._limit = estimate.dof * estimate.sd**2
        if estimate.estimate_sd:
            raise InputError("one-at-a-time ranges need known standard deviations; choose another method")
        if not estimate.ssr < self._limit:
            raise InputError(
                f"no parameters have a reduced chi-square below 1: the best sum of squares is {estimate.ssr:.4g} on "
                f"{estimate.dof:g} degrees of freedom. Check the model and the sd, or choose another method"
            )
        self.tasks = [[number, sign] for number in range(len(self._x)) for sign in (-1, 1)]

    def __call__(self, task: list[int]) -> list[float]:
        """The end of the range, and the furthest value that was simulated, as changes of the parameter."""
        number, sign = task
        direction = sign * np.eye(1, len(self._x), number)[0]
        room, size = self._region.span(self._x, direction)[1], self._scale[number]
        inner, outer = 0.0, math.inf
        while outer - inner > PRECISION * min(outer, room - inner) or outer == math.inf:
            if outer == math.inf and (inner >= room or inner > FAR * size):
                return [sign * room, sign * inner]
            if min(outer, room - inner) < 1e-9 * size:
                break
            distance = min(max(4 * inner, 0.2 * size), room) if outer == math.inf else (inner + outer) / 2
            if self._accepts(self._x + distance * direction):
                inner = distance
            else:
                outer = distance
        return [sign * inner, sign * inner]

    def _accepts(self, x: Floats) -> bool:
        point = Evaluator().point(self._problem, self._region.nearest(x))
        return point.cost < math.inf and float(np.sum(point.residuals[: self._problem.n_data] ** 2)) < self._limit

    def points(self, ends: list[list[float]]) -> Floats:
        """The estimate, and accepted parameter sets spread over each range."""
        moves = [
            share * reached * np.eye(1, len(self._x), number)[0]
            for (number, _), (_, reached) in zip(self.tasks, ends, strict=True)
            for share in STOPS
        ]
        return np.array([self._x, *(self._region.entered(self._x + move) for move in moves)])
