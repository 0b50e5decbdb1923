"""The best point of a fit, and the linear model of the residuals around it."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from pyisossa._errors import InputError
from pyisossa._fitting.descent import Evaluator
from pyisossa._fitting.interface import Fittable, check_share
from pyisossa._fitting.jobs import serial_algebra
from pyisossa._fitting.noise import DIFFERENCE, Differentiable, Noise
from pyisossa._fitting.region import Region
from pyisossa._kernels import Floats


class Spectrum(NamedTuple):
    """The singular values and vectors of the Jacobian, with each parameter in its `unit`."""

    left: Floats  # (residual, direction)
    values: Floats
    directions: Floats  # (direction, parameter)
    floor: float  # a direction with a smaller value is flat, as far as the Jacobian can tell
    leak: float  # the share of a flat direction that the Jacobian's error alone can give a quantity

    @property
    def seen(self) -> Any:
        return self.values > self.floor


class Estimate:
    """What every kind of interval starts from. Everything is computed when it is first asked for."""

    def __init__(self, problem: Fittable, x: Floats, ssr: float, estimate_sd: bool) -> None:
        self.problem, self.x, self.ssr, self.estimate_sd = problem, x, ssr, estimate_sd

    @cached_property
    def region(self) -> Region:
        return Region(self.problem)

    @cached_property
    def scale(self) -> Floats:
        """A parameter's size; 0 if its bounds leave it no room."""
        return np.maximum(np.abs(self.x), 0.01 * self.region.typical) * (self.region.upper > self.region.lower)

    @cached_property
    def residuals(self) -> Floats:
        return self.noise.mean if self.problem.stochastic else self.problem.residuals(self.x)

    @cached_property
    def noise(self) -> Noise:
        if self.problem.stochastic:
            return Noise.at(self.problem, self.x)
        return Noise(self.residuals, np.zeros((0, len(self.residuals))), 0.0)

    @cached_property
    def _derivatives(self) -> tuple[Floats, float]:
        """The Jacobian, and the size of its error once scaled."""
        surface = Differentiable(self.problem, self.region)
        jacobian = surface.jacobian(self.x)
        return jacobian, 0.0 if surface.exact else math.sqrt(self.noise.variance) / DIFFERENCE

    @property
    def jacobian(self) -> Floats:
        return self._derivatives[0]

    @cached_property
    def sizeable(self) -> Any:
        """Which parameters are positive, and far enough from zero to be thought of in ratios."""
        return self.region.sizeable(self.x) & (self.scale > 0)

    @cached_property
    def _scatter(self) -> float:
        """The size of a residual, known before the degrees of freedom are."""
        return math.sqrt(self.ssr / len(self.jacobian)) if self.estimate_sd else 1.0

    @cached_property
    def _effects(self) -> Floats:
        return np.linalg.norm(self.jacobian, axis=0) * self.scale

    @cached_property
    def saturated(self) -> Any:
        """Which parameters are as good as infinite: raising them changes nothing, though lowering them far would."""
        weak = (self._effects < 0.3 * self._scatter) & (self._effects > 1e-7 * self._scatter)
        saturated = self.sizeable & weak & (not self.problem.stochastic)
        for number in np.flatnonzero(saturated):
            x = self.x.copy()
            x[number] *= 100  # at 99 times its effect the parameter would be linear, and at 4.6 times logarithmic
            point = Evaluator().point(self.problem, x)
            change = point.residuals - self.residuals if point.cost < math.inf else np.inf
            saturated[number] = np.linalg.norm(change) < max(2 * self._effects[number], 0.01 * self._scatter)
        return saturated

    @cached_property
    def unit(self) -> Floats:
        """A parameter's size, or for a saturated one the change that would matter if it were linear."""
        return self.scale * np.divide(self._scatter, self._effects, out=np.ones(len(self.x)), where=self.saturated)

    def decomposed(self, units: Floats) -> tuple[Floats, Floats, Floats]:
        """The singular value decomposition of the scaled Jacobian, with as many directions as parameters."""
        rows, size = self.jacobian.shape
        with serial_algebra:
            padded = np.vstack([self.jacobian * units, np.zeros((max(size - rows, 0), size))])
            left, values, directions = np.linalg.svd(padded, full_matrices=False)
        return left[:rows], values, directions

    @cached_property
    def spectrum(self) -> Spectrum:
        left, values, directions = self.decomposed(self.unit)
        error, usual = self._derivatives[1], np.median(self._effects) if len(self.x) else 0.0
        floor = max(1e-12 * values.max(initial=0.0), 1e-7 * usual, 1e-5 * self._scatter, error, 1e-100)
        leak = np.clip(error / values[values > floor].min(initial=np.inf), 1e-4, 0.3)
        return Spectrum(left, values, directions, floor, leak)

    def _leverage(self, rows: slice) -> float:
        return float((self.spectrum.left[rows, self.spectrum.seen] ** 2).sum())

    @cached_property
    def dof(self) -> float:
        """Measurements, less scale factors, less the hat matrix's trace, which without a penalty is the rank."""
        problem = self.problem
        return round(problem.n_data - problem.n_scale_factors - self._leverage(slice(problem.n_data)), 6)

    @cached_property
    def n_parameters(self) -> float:
        """Everything that was fitted, determined or not, less what a penalty decides."""
        decided = self._leverage(slice(self.problem.n_data, None)) if len(self.residuals) > self.problem.n_data else 0
        return int(np.count_nonzero(self.scale)) - decided + self.problem.n_scale_factors + self.estimate_sd

    @cached_property
    def sd(self) -> float:
        """The factor on the stated standard deviations."""
        if not self.estimate_sd:
            return 1.0
        if self.dof <= 0:
            raise InputError("no degrees of freedom are left to estimate the error from; give sd, or free less")
        # Data without noise still have the simulation's own error.
        return max(math.sqrt(self.ssr / self.dof), 1e-7 * self._effects.max(initial=0.0), 1e-100)

    def quantile(self, level: float) -> float:
        """How many standard errors a two-sided interval reaches."""
        check_share("level", level, 0.95)
        tail = (1 + level) / 2
        return float(special.stdtrit(self.dof, tail) if self.estimate_sd else special.ndtri(tail))

    @cached_property
    def inverse(self) -> Floats:
        """The Jacobian's pseudo-inverse: the change of x that explains a change of the residuals."""
        left, values, directions, _, _ = self.spectrum
        seen = self.spectrum.seen
        return self.unit[:, None] * (directions[seen].T / values[seen]) @ left[:, seen].T

    @cached_property
    def root(self) -> Floats:
        """root @ root.T is the covariance of x, SSA noise included, with flat directions at the floor."""
        _, values, directions, floor, _ = self.spectrum
        measurement = self.sd * self.unit[:, None] * directions.T / np.maximum(values, floor)
        return np.hstack([measurement, self.inverse @ self.noise.deviations.T])

    def standard_errors(self, slopes: Floats) -> Floats:
        """Of quantities with these derivatives; infinite for one that changes along a flat direction."""
        scaled = slopes * self.unit
        flat = np.linalg.norm(scaled @ self.spectrum.directions[~self.spectrum.seen].T, axis=1)
        unbounded = flat > self.spectrum.leak * np.linalg.norm(scaled, axis=1)
        return np.where(unbounded, np.inf, np.linalg.norm(slopes @ self.root, axis=1))
