"""Intervals from the covariance, cut to what is feasible and skewed where a parameter's effect saturates."""

import math

import numpy as np

from pyisossa._fitting.descent import Evaluator
from pyisossa._fitting.ellipsoid import Ellipsoid
from pyisossa._fitting.estimate import Estimate
from pyisossa._fitting.quantities import Quantities
from pyisossa._kernels import Floats

SYMMETRIC = 0.1  # an interval within this share of its value needs no skew
FOLLOWS = 0.9  # the correlation from which a quantity takes on a parameter's skew


def covariance_limits(estimate: Estimate, quantities: Quantities, level: float) -> tuple[Floats, Floats]:
    x, region, z = estimate.x, estimate.region, estimate.quantile(level)
    values, slopes = quantities.values(x), quantities.slopes(x)
    ellipsoid = Ellipsoid(estimate, z)
    distinct, rows = np.unique(slopes, axis=0, return_inverse=True)  # a constant flux is the same at all times
    errors = estimate.standard_errors(distinct)
    falls, rises = (list(map(ellipsoid.extreme, sign * distinct, errors)) for sign in (-1, 1))
    reach = np.array([[each.reach for each in side] for side in (falls, rises)])[:, rows]
    tops, unskewed = np.array([each.position for each in rises])[rows], reach[1].copy()
    units = np.eye(len(x))
    own_errors = estimate.standard_errors(units)
    for number in np.flatnonzero(region.logarithmic & ~estimate.saturated & (z * own_errors > SYMMETRIC * x)).tolist():
        top, slope = ellipsoid.extreme(units[number], own_errors[number]), slopes[:, number]
        if not SYMMETRIC * x[number] < top.reach < region.upper[number] - x[number]:
            continue
        # The quantities that owe their error to this parameter, and rise in proportion to it.
        follows = (tops @ top.position > FOLLOWS) & (slope * top.reach > 0.5 * unskewed)
        follows &= slope * (x[number] + top.reach) > 0.5 * values
        if follows.any():
            down, up = _skew(estimate, number, top.reach, ellipsoid.axes @ top.position)
            alone = quantities.linear & (np.count_nonzero(slopes[follows], axis=1) == 1)
            reach[0, follows] = np.minimum(reach[0, follows], np.where(alone, down, np.inf))
            reach[1, follows] = np.maximum(reach[1, follows], unskewed[follows] * up / top.reach)
    if quantities.linear:
        for side, sign in enumerate((-1, 1)):
            for row, slope in enumerate(sign * distinct):
                feasible = slope @ ellipsoid.axes @ (falls, rises)[side][row].position
                beyond = (reach[side, rows == row] > (1 + 1e-9) * feasible).any()
                limit = region.furthest if beyond else region.furthest_in_bounds
                reach[side, rows == row] = np.minimum(reach[side, rows == row], limit(x, slope))
    lower = values - reach[0]
    rounding = 1e-9 * np.maximum(np.abs(values), np.nan_to_num(reach[1], posinf=0.0))
    lower[(lower < 1e-5 * rounding) & (lower > -rounding) & (values >= 0)] = 0.0
    return np.maximum(lower, np.where(values < quantities.least, -np.inf, quantities.least)), values + reach[1]


def _skew(estimate: Estimate, number: int, reach: float, moves: Floats) -> tuple[float, float]:
    """The most that a positive parameter can fall and rise, given the linear model's reach and the move to it.

    A change d is taken to have the effect d / (1 + d / K). That is exact both for a parameter that acts linearly and
    for one that acts through its reciprocal, as an exchange flux near equilibrium does. One simulation at the upper
    end gives K, from the share of the predicted change of the residuals that comes true.
    """
    x, region = estimate.x, estimate.region
    predicted = estimate.jacobian @ moves
    if moves[number] < 0.5 * reach:  # so loose that the ellipsoid was shortened
        return math.inf, math.inf
    size = max(x[number], 1e-12 * reach)
    rise = reach / size
    powers = np.divide(moves, x * rise, out=np.zeros_like(x), where=np.abs(moves) < 2 * x * rise)
    probe = np.where(region.logarithmic, x * (1 + rise) ** powers, x + np.clip(moves, -estimate.scale, estimate.scale))
    saturated = estimate.saturated
    probe[saturated] = x[saturated] / np.maximum(1 - moves[saturated] / x[saturated], 0.1)
    probe[number] = x[number] + reach
    point = Evaluator().point(estimate.problem, region.nearest(probe))
    if point.cost == math.inf:
        return math.inf, math.inf
    change = point.residuals - estimate.residuals
    share = float(np.clip((change @ predicted) / (predicted @ predicted), 1 / (1 + rise), 1.0))
    # Only a probe that stayed in the valley may shorten the lower half.
    in_valley = change @ change < 2 * predicted @ predicted
    return reach * share if in_valley else math.inf, reach * share / (2 * share - 1) if share > 0.5 else math.inf
