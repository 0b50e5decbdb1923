"""Curves through time courses, for their values and derivatives: P-splines, or straight lines between samples."""

from collections import defaultdict
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pyisossa._errors import InputError, unknown
from pyisossa._kernels import Floats

if TYPE_CHECKING:
    from scipy.interpolate import BSpline

DERIVATIVES = ("spline", "differences")
FEWEST_SEGMENTS, MOST_SEGMENTS = 4, 30
SPARE_TIMES = 5  # with fewer coefficients than times, clean data and not the penalty decide the slopes at the ends
PENALTIES = np.logspace(-16, 2, 91)  # the candidates for REML, relative to the largest squared singular value


class Samples(NamedTuple):
    """Replicates reduced to what least squares needs. Tables are (time, species); a gap has weight 0."""

    times: Floats
    means: Floats
    weights: Floats
    scatter: Floats  # by species: the weighted sum of squares of replicates about their means
    counts: Floats  # by species: the number of measurements


class MixedModel:
    """y = fixed @ b + random @ u + noise, with b unknown and u normal, reduced to independent components.

    With u of variance 1, component i of y has the variance `spreads[i]`² + noise², and the rest noise² alone.
    `y` may have several columns.
    """

    def __init__(self, fixed: Floats, random: Floats, y: Floats) -> None:
        left, sizes, right = np.linalg.svd(fixed, full_matrices=False)
        rank = int((sizes > 1e-10 * sizes.max(initial=0)).sum())
        span = left[:, :rank]
        self._solve_fixed = (right[:rank].T / sizes[:rank]) @ span.T
        self._random, self._y = random, y
        self.freedom = len(y) - rank
        left, spreads, right = np.linalg.svd(random - span @ (span.T @ random), full_matrices=False)
        kept = (spreads > 1e-13 * np.linalg.norm(random)) & (np.arange(len(spreads)) < self.freedom)
        self.spreads, self._directions = spreads[kept], right[kept].T
        remainder = y - span @ (span.T @ y)
        self.components = left[:, kept].T @ remainder
        self.rest = ((remainder - left[:, kept] @ self.components) ** 2).sum(axis=0)

    def effects(self, penalty: Floats) -> tuple[Floats, Floats]:
        """The b and u that minimise |residual|² + penalty × |u|², with a penalty for each column of y."""
        spreads = self.spreads[:, None]
        u = self._directions @ (self.components * spreads / (spreads**2 + penalty))
        return self._solve_fixed @ (self._y - self._random @ u), u


def curves(samples: Samples, derivatives: str) -> "BSpline":
    """One vector-valued spline through the samples. A species with none is zero."""
    if derivatives not in DERIVATIVES:
        raise InputError(unknown("kind of derivative", derivatives, DERIVATIVES))
    return _p_splines(samples) if derivatives == "spline" else _polygons(samples)


def derivative_times(times: Floats, derivatives: str) -> Floats:
    """Where derivatives are taken. A difference belongs to the middle of its interval."""
    return times if derivatives == "spline" else (times[1:] + times[:-1]) / 2


def _polygons(samples: Samples) -> "BSpline":
    from scipy.interpolate import make_interp_spline

    filled = np.zeros_like(samples.means)
    for species, seen in enumerate(samples.weights.T > 0):
        if seen.any():
            filled[:, species] = np.interp(samples.times, samples.times[seen], samples.means[seen, species])
    return make_interp_spline(samples.times, filled, k=1)


def _p_splines(samples: Samples) -> "BSpline":
    """Cubic splines with a penalty on the third derivative (Eilers and Marx), its weight chosen by REML."""
    from scipy.interpolate import BSpline

    times = samples.times
    segments = min(max(len(times) - SPARE_TIMES, FEWEST_SEGMENTS), MOST_SEGMENTS)
    # Knots follow the sampling, so a densely sampled start can bend faster than a sparse tail.
    breaks = np.interp(np.linspace(0, len(times) - 1, segments + 1), np.arange(len(times)), times)
    knots = np.concatenate([[breaks[0]] * 3, breaks, [breaks[-1]] * 3])
    basis = BSpline.construct_fast(knots, np.eye(segments + 3), 3)
    widths = np.diff(breaks)
    # On even knots these rows are the third differences of the coefficients.
    bends = basis(breaks[:-1] + widths / 2, nu=3) * widths[:, None] ** 3
    bending = np.linalg.pinv(bends)
    # The coefficients of 1, t and t², which the penalty leaves alone, are their polar forms at the inner knots.
    a, b, c = ((knots[shift : shift + segments + 3] - times[0]) / np.ptp(times) for shift in (1, 2, 3))
    quadratics = np.column_stack([np.ones_like(a), (a + b + c) / 3, (a * b + a * c + b * c) / 3])

    alike = defaultdict(list)
    for species, weights in enumerate(samples.weights.T):
        if weights.any():
            alike[weights.tobytes()].append(species)
    design = basis(times)
    coefficients = np.zeros((segments + 3, samples.means.shape[1]))
    for members in alike.values():
        seen = samples.weights[:, members[0]] > 0
        roots = np.sqrt(samples.weights[seen, members[0], None])
        rows, free = design[seen] * roots, quadratics[:, : seen.sum()]
        model = MixedModel(rows @ free, rows @ bending, samples.means[seen][:, members] * roots)
        replicates = samples.counts[members] - seen.sum()
        trend, bend = model.effects(_reml_penalty(model, samples.scatter[members], replicates))
        coefficients[:, members] = free @ trend + bending @ bend
    return BSpline.construct_fast(knots, coefficients, 3)


def _reml_penalty(model: MixedModel, scatter: Floats, replicates: Floats) -> Floats:
    """For each column, the penalty with the highest restricted likelihood, the noise being profiled out."""
    penalties = PENALTIES * (model.spreads.max(initial=0) ** 2 or 1.0)
    inflation = 1 + model.spreads**2 / penalties[:, None]
    squares = (1 / inflation) @ model.components**2 + model.rest + scatter
    deviance = np.log(inflation).sum(axis=1)[:, None] + (model.freedom + replicates) * np.log(squares + 1e-300)
    # With one degree of freedom all penalties tie; the first, which interpolates, is taken.
    return penalties[(deviance <= deviance.min(axis=0) + 1e-6).argmax(axis=0)]
