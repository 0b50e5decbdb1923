"""Intervals from the covariance, skewed where a parameter's effect saturates and cut to what is feasible."""

import math

import numpy as np
import pandas as pd
from scipy import linalg, optimize, special

from pyisossa._fitting.descent import Evaluator
from pyisossa._fitting.estimate import Estimate
from pyisossa._fitting.quantities import Quantities
from pyisossa._kernels import Floats

SYMMETRIC = 0.1  # an interval within this share of its value needs no skew
FOLLOWS = 0.9  # the correlation from which a quantity takes on a parameter's skew
SHOWN = 0.1  # the least share with which a parameter is named in an undetermined combination


def covariance_limits(estimate: Estimate, quantities: Quantities, level: float) -> tuple[Floats, Floats]:
    x, z = estimate.x, estimate.quantile(level)
    values, slopes = quantities.values(x), quantities.slopes(x)
    errors = estimate.standard_errors(slopes)
    reach = np.array([z * errors, z * errors])  # downwards, upwards
    own_errors = estimate.standard_errors(np.eye(len(x)))
    uncertain = estimate.region.logarithmic & np.isfinite(own_errors) & (z * own_errors > SYMMETRIC * x)
    roots = slopes @ estimate.root
    for number in np.flatnonzero(uncertain & (own_errors > 0)).tolist():
        # The quantities that owe their error to this parameter, and rise in proportion to it.
        slope, error = slopes[:, number], own_errors[number]
        follows = (roots @ estimate.root[number] > FOLLOWS * errors * error) & (slope * error > 0.5 * errors)
        follows &= slope * (x[number] + z * error) > 0.5 * values
        if follows.any():
            down, up = _skew(estimate, number, z * error, z)
            alone = np.count_nonzero(slopes[follows], axis=1) == 1
            reach[0, follows] *= np.where(alone & quantities.linear, down, 1.0)
            reach[1, follows] *= up
    if quantities.linear:
        known: dict[bytes, list[float]] = {}
        for row, slope in enumerate(slopes):
            key = slope.tobytes()
            if key not in known:
                known[key] = [
                    estimate.region.furthest(x, s * slope, r) for s, r in zip((-1, 1), reach[:, row], strict=True)
                ]
            reach[:, row] = known[key]
    lower = values - reach[0]
    lower[np.abs(lower) < 1e-9 * np.abs(values)] = 0.0
    return np.maximum(lower, np.where(values < quantities.least, -np.inf, quantities.least)), values + reach[1]


def _skew(estimate: Estimate, number: int, reach: float, z: float) -> tuple[float, float]:
    """Factors on the two halves of a positive parameter's symmetric interval.

    The residuals are taken to be linear in some power of the parameter: 1 for a rate, -1 for an exchange flux near
    equilibrium or a Michaelis constant far above its substrate. One simulation at the interval's upper end finds the
    power, from the share of the move that the linear model reads back out of the residuals.
    """
    x, region = estimate.x, estimate.region
    if x[number] + reach >= region.upper[number]:
        return 1.0, 1.0
    rise = reach / max(x[number], 1e-12 * reach)
    moves = estimate.root @ estimate.root[number]
    moves *= reach / moves[number]
    powers = np.divide(moves, x * rise, out=np.zeros_like(x), where=np.abs(moves) < 2 * x * rise)
    probe = np.where(region.logarithmic, x * (1 + rise) ** powers, x + np.clip(moves, -estimate.scale, estimate.scale))
    probe[number] = x[number] + reach
    point = Evaluator().point(estimate.problem, region.nearest(probe))
    if point.cost == math.inf:
        return 1.0, math.inf
    change = point.residuals - estimate.residuals
    read_back = float(estimate.inverse[number] @ change) / reach * rise
    if read_back >= rise or not estimate.sd:
        return 1.0, 1.0
    power = -1.0
    if read_back > special.boxcox1p(rise, -1.0):
        power = optimize.brentq(lambda power: special.boxcox1p(rise, power) - read_back, -1.0, 1.0)
    up = special.inv_boxcox1p(rise, power) / rise if power * rise > -1 else math.inf
    # Only a probe that stayed in the valley may shorten the lower half.
    in_valley = np.linalg.norm(change) < 1.5 * z * estimate.sd and power * rise < 1
    return (-special.inv_boxcox1p(-rise, power) / rise if in_valley else 1.0), up


def undetermined_combinations(estimate: Estimate, loose: list[int], level: float) -> pd.DataFrame:
    """For the loose free parameters, the simplest directions in which they can move almost unseen."""
    names = estimate.problem.names
    spread = estimate.root / np.where(estimate.scale > 0, estimate.scale, 1.0)[:, None]
    axes, lengths, _ = np.linalg.svd(spread, full_matrices=False)
    wide = axes[
        :, (estimate.quantile(level) * lengths > 0.5) | (np.arange(len(lengths)) < (~estimate.spectrum.seen).sum())
    ]
    # The echelon form gives each direction one leading parameter, which no other direction moves.
    count = min(wide.shape[1], len(loose))
    directions = np.zeros((0, len(names)))
    leading: list[int] = []
    if count:
        triangle, order = linalg.qr(wide[loose].T, mode="r", pivoting=True)
        leading = [loose[place] for place in order[:count][np.abs(triangle.diagonal()[:count]) > SHOWN]]
        directions = np.linalg.pinv(wide[leading]).T @ wide.T
    rows = []
    for lead, direction in sorted(zip(leading, directions, strict=True), key=lambda pair: pair[0]):
        members = [lead, *(n for n in np.argsort(-np.abs(direction)) if n != lead and abs(direction[n]) >= SHOWN)]
        rows.append({names[n]: direction[n] for n in members})
    named = {name for row in rows for name in row}
    rows += [{names[number]: 1.0} for number in loose if names[number] not in named]
    scales = dict(zip(names, estimate.scale, strict=True))
    relative = dict(zip(names, estimate.scale == estimate.x, strict=True))

    def described(row: dict[str, float]) -> str:
        if len(row) == 1:
            return f"{next(iter(row))} alone"
        return ", ".join(
            f"{name} {share:+.2g}%" if relative[name] else f"{name} {share * scales[name] / 100:+.2g}"
            for name, share in row.items()
        )

    return pd.DataFrame({"parameters": [", ".join(row) for row in rows], "direction": list(map(described, rows))})
