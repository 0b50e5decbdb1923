"""Profile likelihood, of parameters and of fluxes alike.

A quantity is pulled towards a target by one extra residual, and everything is fitted again. Wherever it comes to
rest, that is the best fit for its value, so no equality has to be met and an unreachable target does no harm.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pyisossa._errors import SolverError
from pyisossa._fitting.covariance import covariance_limits
from pyisossa._fitting.descent import Descent, Stopping
from pyisossa._fitting.estimate import Estimate
from pyisossa._fitting.interface import Residuals
from pyisossa._fitting.noise import Differentiable, quietened
from pyisossa._fitting.quantities import Quantities
from pyisossa._kernels import Floats

PULL = 10.0  # the extra residual at the beginning of a step, in units of the height that is sought
CLOSE = 0.02  # an end is interpolated once a point's height is within this share of the one sought
FAR = 1e4  # a profile that is still low at this multiple of the quantity's size is open
MOST_POINTS = 40
MOST_ITERATIONS = 100
QUIET = 0.4  # the scatter of the SSA's sum of squares that a profile can bear


class _Pulled(NamedTuple):
    surface: Residuals
    quantity: Quantities
    target: float
    weight: float

    def residuals(self, x: Floats) -> Floats:
        return np.append(self.surface.residuals(x), self.weight * (self.quantity.values(x) - self.target))

    def jacobian(self, x: Floats) -> Floats:
        return np.vstack([self.surface.jacobian(x), self.weight * self.quantity.slopes(x)])


class _Stop(NamedTuple):
    distance: float  # from the estimate, in the direction of the walk
    rise: float  # of the sum of squares, in units of the error's variance
    x: Floats

    @property
    def height(self) -> float:
        """In standard errors: close to linear in the distance."""
        return math.sqrt(max(self.rise, 0.0))


class Profiler:
    """The job that follows one side of each quantity in a series. A step climbs up to `stride` of the height."""

    def __init__(self, estimate: Estimate, quantities: Quantities, level: float, stride: float) -> None:
        self._quantities, self._stride, self._region, self._x = quantities, stride, estimate.region, estimate.x
        self._surface = Differentiable(quietened(estimate.problem, estimate.x, QUIET * estimate.sd**2), self._region)
        self._z, self._sd = estimate.quantile(level), estimate.sd
        self._values, self._slopes = quantities.values(self._x), quantities.slopes(self._x)
        self._errors = estimate.standard_errors(self._slopes)
        self._sizes = np.maximum(np.abs(self._values), (np.abs(self._slopes) * estimate.scale).max(axis=1, initial=0.0))
        self._guesses = np.abs(np.array(covariance_limits(estimate, quantities, level)) - self._values)
        self._bottom = self._x
        if estimate.problem.stochastic:  # less noise has its best fit elsewhere
            self._bottom = Descent(self._surface, self._region, Stopping(negligible=0.01)).run(self._x).point.x
        self._cost = float(np.sum(self._surface.residuals(self._bottom) ** 2))

    @property
    def tasks(self) -> list[list[int]]:
        return [
            [first, sign] for first in range(0, len(self._values), self._quantities.series_length) for sign in (-1, 1)
        ]

    def __call__(self, task: list[int]) -> list[dict[str, Any]]:
        first, sign = task
        sides: list[dict[str, Any]] = []
        warm = None
        for number in range(first, first + self._quantities.series_length):
            if (
                sides
                and self._values[number] == self._values[number - 1]
                and np.array_equal(*self._slopes[[number, number - 1]])
            ):
                sides.append(sides[-1])
                continue
            value = self._values[number]
            end, stops = self._walk(number, sign, warm)
            near = min(stops, key=lambda stop: abs(stop.height - self._z))
            warm = near.x if abs(near.height - self._z) < 0.2 * self._z else None
            points = [[float(value + sign * stop.distance), float(stop.rise)] for stop in stops]
            sides.append({"end": float(value + sign * end), "points": points})
        return sides

    def _room(self, number: int, sign: int) -> float:
        if self._quantities.linear:
            return self._region.furthest(self._x, sign * self._slopes[number])
        room = self._values[number] - self._quantities.least[number]
        return room if sign < 0 and room >= 0 else math.inf

    def _walk(self, number: int, sign: int, warm: Floats | None) -> tuple[float, list[_Stop]]:
        """The distance at which the profile reaches the height z, and the stops on the way."""
        z, size, room = self._z, self._sizes[number], self._room(number, sign)
        quantity, value = self._quantities.one(number), self._values[number]
        inner, outer = _Stop(sign * (quantity.values(self._bottom)[0] - value), 0.0, self._bottom), None
        stops = [inner]
        if not self._errors[number] or not room:
            return 0.0, stops
        guess = self._guesses[int(sign > 0), number]
        target = inner.distance + self._stride * (
            guess if 0 < guess < 5 * size else min(z * self._errors[number], size)
        )
        for _ in range(MOST_POINTS):
            target = min(target, room)
            step = target - inner.distance
            weight = PULL * z * self._sd / max(step, min(0.3 * inner.distance, room - inner.distance))
            pulled = _Pulled(self._surface, quantity, value + sign * target, weight)
            stop, failures = self._settle(pulled, inner.x if warm is None else warm, value, sign)
            warm = None
            if stop is not None:
                stops.append(stop)
                if abs(stop.height - z) < CLOSE * z:
                    other = inner if outer is None or stop.height > z else outer
                    return min(_crossing(other, stop, z), room), stops
            if stop is not None and stop.height > z:
                outer = stop
            elif stop is None or stop.distance - inner.distance < 0.02 * step:
                # At a wall: the model's own limit, unless it is only the solver that cannot go on.
                return (room if failures else max(inner.distance, stops[-1].distance)), stops
            else:
                behind, inner = inner, stop
                if outer is not None and outer.distance <= inner.distance:
                    outer = None
            if outer is not None:
                gap = outer.distance - inner.distance
                if gap < 1e-3 * min(outer.distance, room - inner.distance):
                    return _crossing(inner, outer, z), stops
                target = inner.distance + np.clip(_crossing(inner, outer, z) - inner.distance, 0.1 * gap, 0.9 * gap)
            elif inner.distance > FAR * size or inner.distance > (1 - 1e-8) * room:
                break
            else:
                ahead = _crossing(behind, inner, min(z, inner.height + 1.05 * self._stride * z))
                target = min(ahead, (1 + 9 * self._stride) * inner.distance) if inner.distance > 0 else target + step
        return (room if outer is None else outer.distance), stops

    def _settle(self, pulled: _Pulled, start: Floats, value: float, sign: int) -> tuple[_Stop | None, int]:
        variance = self._sd**2
        stopping = Stopping(1e-9, MOST_ITERATIONS, 1e-3 * variance, self._cost + 0.02 * variance)
        try:
            point, _, work = Descent(pulled, self._region, stopping).run(start)
        except SolverError:
            return None, 1
        pull = point.residuals[-1]
        distance = sign * (pulled.target + pull / pulled.weight - value)
        return _Stop(distance, (point.cost - pull**2 - self._cost) / variance, point.x), work["failures"]


def _crossing(first: _Stop, second: _Stop, height: float) -> float:
    """Where the line through two stops reaches a height; infinitely far if it does not climb."""
    run, climb = second.distance - first.distance, second.height - first.height
    return second.distance + (height - second.height) * run / climb if run * climb > 0 else math.inf
