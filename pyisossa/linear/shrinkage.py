"""Weak priors that keep noise from being read as changing or circulating flux.

Their weight is the noise that the data themselves show, so they vanish on clean data.
"""

import copy

import numpy as np

from pyisossa._kernels import Floats
from pyisossa.linear.layout import Layout
from pyisossa.linear.smoothing import MixedModel

# A non-negative rate cannot vary by much more than its own mean. This is the prior size of each Legendre shape.
VARIATION = 0.35
TURNOVERS = 3.0  # in the observed interval: the scale of the prior on a loose rate of a cycle
LOOSE = 0.5  # a mean rate whose standard error is over this share of it is not determined
NOISES = np.logspace(-10, 0.5, 400)  # candidates, relative to the root mean square that constant rates leave


class Shrinkage:
    """Extra residuals, in the units of the data's own.

    Each shape of a rate is normal about zero. The mean of a rate that lies on a cycle and that the data leave
    loose has a heavy-tailed prior whose scale is a few turnovers in the observed interval.
    """

    def __init__(self, layout: Layout, x: Floats, residuals: Floats, jacobian: Floats) -> None:
        """Tunes the priors to a fit that is linearised at x."""
        shapes, first, duration = layout.shapes(), layout.first[:-1], layout.courses.duration
        means = shapes[first] @ x
        is_shape = np.arange(layout.size) < layout.n_coefficients
        is_shape[first] = False
        sizes = VARIATION * _levels(layout, means)[layout.edge_of[is_shape[: layout.n_coefficients]]]
        self._shape_rows = shapes[is_shape] / sizes[:, None]
        slopes = jacobian @ np.linalg.inv(shapes)
        fixed = slopes[:, ~is_shape]
        fixed /= np.linalg.norm(fixed, axis=0).clip(min=1e-300)
        self.noise = _likeliest_noise(MixedModel(fixed, slopes[:, is_shape] * sizes, jacobian @ x - residuals))
        self.loose = layout.network.on_cycles() & ~layout.network.is_influx
        if self.loose.any():
            errors = _standard_errors(np.vstack([jacobian, self.noise * self._shape_rows]), shapes[first])
            self.loose &= self.noise * errors > LOOSE * np.maximum(means, 1 / duration)
        self._turnover_rows = shapes[first[self.loose]] * duration / TURNOVERS

    def residuals(self, x: Floats) -> Floats:
        turnovers = self._turnover_rows @ x
        return self.noise * np.concatenate([self._shape_rows @ x, turnovers * _softening(turnovers)])

    def jacobian(self, x: Floats) -> Floats:
        turnovers = self._turnover_rows @ x
        slopes = 1 / ((1 + turnovers**2 / 2) * _softening(turnovers))
        return self.noise * np.vstack([self._shape_rows, self._turnover_rows * slopes[:, None]])

    def shapes_only(self) -> "Shrinkage":
        twin = copy.copy(self)
        twin._turnover_rows = self._turnover_rows[:0]
        return twin

    def ridge(self) -> Floats:
        """The rows that the priors come to for small rates, where they are linear."""
        return self.noise * np.vstack([self._shape_rows, self._turnover_rows])


def _softening(z: Floats) -> Floats:
    """r / z, where r² = 2 log(1 + z² / 2) is the deviance of a Cauchy distribution."""
    half = np.maximum(z**2 / 2, 1e-30)
    return np.sqrt(np.log1p(half) / half)


def _levels(layout: Layout, means: Floats) -> Floats:
    """How large each rate is taken to be: its own mean, or that of a typical edge, since small means are unsure."""
    is_influx, courses = layout.network.is_influx, layout.courses
    rates = np.sort(means[~is_influx])
    typical = max(rates[len(rates) // 2] if len(rates) else 0.0, 0.1 / courses.duration)
    return np.maximum(np.abs(means), typical * np.where(is_influx, np.abs(courses.values).mean() or 1.0, 1.0))


def _likeliest_noise(model: MixedModel) -> float:
    """By restricted likelihood. It is zero if the constants alone can match every measurement."""
    total = float(model.components @ model.components + model.rest)
    if not (model.freedom and total):
        return 0.0
    variances = NOISES**2 * total / model.freedom
    expected = variances[:, None] + model.spreads**2
    deviance = (np.log(expected) + model.components**2 / expected).sum(axis=1)
    deviance += (model.freedom - len(model.spreads)) * np.log(variances) + model.rest / variances
    return float(np.sqrt(variances[deviance.argmin()]))


def _standard_errors(jacobian: Floats, rows: Floats) -> Floats:
    """Of rows @ x, for noise of size 1."""
    lengths = np.linalg.norm(jacobian, axis=0).clip(min=1e-100)
    scaled, rows = jacobian / lengths, rows / lengths
    information = scaled.T @ scaled + 1e-13 * np.eye(len(lengths))
    return np.sqrt(np.abs(np.einsum("ij,ji->i", rows, np.linalg.solve(information, rows.T))))
