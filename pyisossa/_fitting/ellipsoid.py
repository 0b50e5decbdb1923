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
        unbounded = np.full(len(pull), np.inf)
        polytope = Polytope(-unbounded, unbounded, self._rows, self._room)
        position, distance = _furthest(polytope, uncut.position)
        if position is None:
            return uncut
        reach = max(float(pull @ position), 0.0)
        if np.linalg.norm(position * (self._lost + 100 * self._flat)) > 0.05 and position @ position > 0.9:
            # It used a shortened axis. What is left of the pull, where no constraint holds it, says how much.
            beyond = polytope.nearest(1.01 * distance * uncut.position)
            left = pull if beyond is None else (beyond - position) / (0.01 * distance) * length
            size = LONGEST_AXIS * np.linalg.norm(slope * self._estimate.unit)
            if np.linalg.norm(left[self._flat]) > self._estimate.spectrum.leak * size:
                return Extreme(uncut.reach, position)
            reach += np.linalg.norm(left * (1 + self._lost)) - np.linalg.norm(left)
        return Extreme(min(reach, uncut.reach), position)


def _furthest(polytope: Polytope, direction: Floats) -> tuple[Floats | None, float]:
    """The point of the polytope and the unit ball that is furthest in a direction, and the distance t below.

    It is the polytope's nearest point to t × direction, for the t that puts it on the unit sphere. While the same
    constraints hold it, its squared length is linear in t², so a secant finds t in a few tries.
    """
    low, high, last, square = 0.0, math.inf, (0.0, 0.0), 1.0
    for _ in range(MOST_PROJECTIONS):
        position = polytope.nearest(math.sqrt(square) * direction)
        if position is None:
            break
        length = float(position @ position)
        if abs(length - 1) < 2e-3 or (length < 1 and square > 1e13):
            return position, math.sqrt(square)
        low, high = (square, high) if length < 1 else (low, square)
        climb = (length - last[1]) / (square - last[0])
        last, square = (square, length), min(square + (1 - length) / max(climb, 1e-30), 1e4 * square)
        if not low < square < high:
            square = math.sqrt(low * high) if low > 0 and high < math.inf else 2 * last[0]
    return None, math.nan
