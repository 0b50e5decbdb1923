"""The covariance's confidence ellipsoid, cut by the bounds and constraints."""

import math
from typing import NamedTuple

import numpy as np

from pyisossa._fitting.estimate import Estimate
from pyisossa._fitting.quadratic import Polytope
from pyisossa._kernels import Floats

LONGEST_AXIS = 1e3  # in parameter sizes. Longer axes are shortened for the sake of rounding, and made up for after
MOST_PROJECTIONS = 25


class Extreme(NamedTuple):
    reach: float  # how far a quantity can rise
    position: Floats  # where it does, in the unit ball


class Ellipsoid:
    """The feasible points x + axes @ position with |position| <= 1, where each axis is z standard errors long.

    In real networks the cut matters: pools and fluxes at zero could otherwise turn negative, and make up for
    almost any change in the rest.
    """

    def __init__(self, estimate: Estimate, z: float) -> None:
        self._estimate, self._z = estimate, z
        region, x, spectrum = estimate.region, estimate.x, estimate.spectrum
        lengths = z * estimate.sd / np.maximum(spectrum.values, spectrum.floor)
        shortened = np.where(spectrum.seen, np.minimum(lengths, LONGEST_AXIS), LONGEST_AXIS)
        of_noise = z * estimate.root[:, len(x) :]
        self.axes = np.hstack([estimate.unit[:, None] * spectrum.directions.T * shortened, of_noise])
        self._flat = np.pad(~spectrum.seen, (0, of_noise.shape[1]))
        self._lost = np.pad(np.maximum(lengths / np.maximum(shortened, 1e-300) - 1, 0.0), (0, of_noise.shape[1]))
        # On its way down, a sizeable positive parameter can have any effect, so its bound counts in the logarithm.
        down = x - region.lower
        sizeable = estimate.sizeable
        with np.errstate(divide="ignore"):
            down[sizeable] = x[sizeable] * np.log(x[sizeable] / region.lower[sizeable])
        # A saturated one is linear in its reciprocal, which can fall no further than to zero.
        up = np.where(estimate.saturated, x * (1 - x / np.maximum(region.upper, 1e-300)), region.upper - x)
        down[estimate.saturated] = np.inf
        rows = np.vstack([-self.axes, self.axes, region.rows @ self.axes])
        room = np.maximum(np.concatenate([down, up, region.limits - region.rows @ x]), 0.0)
        cutting = np.linalg.norm(rows, axis=1) > room
        self._rows, self._room = rows[cutting], room[cutting]

    def extreme(self, slope: Floats, error: float) -> Extreme:
        """For a quantity with these derivatives and this standard error."""
        pull = slope @ self.axes
        if error < math.inf:
            pull[self._flat] = 0.0
        length, terms = np.linalg.norm(pull), slope * self._estimate.scale
        if terms[self._estimate.saturated].sum() > 0.1 * np.linalg.norm(terms):  # it grows along with a saturated one
            return Extreme(math.inf, pull / length)
        uncut = Extreme(self._z * error, pull / (length or 1.0))
        if (self._rows @ uncut.position <= self._room).all():
            return uncut
        position = self._furthest(uncut.position)
        if position is None:
            return uncut
        reach, size = max(float(pull @ position), 0.0), np.linalg.norm(slope * self._estimate.unit)
        unseen = np.linalg.norm(position[self._flat])
        if unseen > 0.01 and reach * unseen > LONGEST_AXIS * self._estimate.spectrum.leak * size:
            return Extreme(uncut.reach, position)
        return Extreme(min(reach * math.hypot(1, np.linalg.norm(position * self._lost)), uncut.reach), position)

    def _furthest(self, direction: Floats) -> Floats | None:
        """The optimum is the polytope's nearest point to t × direction, for the t that puts it on the unit sphere.

        While the same constraints hold it, its squared length is linear in t², so a secant finds t in a few tries.
        """
        unbounded = np.full(len(direction), np.inf)
        polytope = Polytope(-unbounded, unbounded, self._rows, self._room)
        low, high, last, square = 0.0, math.inf, (0.0, 0.0), 1.0
        for _ in range(MOST_PROJECTIONS):
            position = polytope.nearest(math.sqrt(square) * direction)
            if position is None:
                return None
            length = float(position @ position)
            if abs(length - 1) < 2e-3 or (length < 1 and square > 1e13):
                return position
            low, high = (square, high) if length < 1 else (low, square)
            climb = (length - last[1]) / (square - last[0])
            last, square = (square, length), min(square + (1 - length) / max(climb, 1e-30), 1e4 * square)
            if not low < square < high:
                square = math.sqrt(low * high) if 0 < low and high < math.inf else 2 * last[0]
        return None
