"""Parametric bootstrap: fit again to data drawn around the best fit."""

from typing import NamedTuple

import numpy as np

from pyisossa._errors import SolverError
from pyisossa._fitting.descent import Descent, Stopping
from pyisossa._fitting.estimate import Estimate
from pyisossa._fitting.interface import Fittable
from pyisossa._fitting.noise import noisy_descent
from pyisossa._kernels import Floats


class _Shifted(NamedTuple):
    """A problem with constants added to its residuals."""

    problem: Fittable
    shift: Floats

    @property
    def stochastic(self) -> bool:
        return self.problem.stochastic

    def with_settings(self, seed: int) -> "_Shifted":
        return self._replace(problem=self.problem.with_settings(seed=seed))

    def residuals(self, x: Floats) -> Floats:
        return self.problem.residuals(x) + self.shift

    def jacobian(self, x: Floats) -> Floats:
        return self.problem.jacobian(x)


class Refitter:
    """The job that fits one synthetic data set.

    A penalty's rows are drawn anew too, as measurements of roughness. Otherwise every refit would be smoothed
    alike, and their scatter would leave out the error of the smoothing.
    """

    def __init__(self, estimate: Estimate, seed: int) -> None:
        self._problem, self._region, self._x, self._seed = estimate.problem, estimate.region, estimate.x, seed
        table = self._problem.predict(self._x)
        self._measured, self._sd = table["measured"].to_numpy(), table["sd"].to_numpy()
        self._residuals, self._factor = estimate.residuals, estimate.sd

    def __call__(self, number: int) -> list[float] | None:
        random = np.random.default_rng([self._seed, number])
        offsets = self._residuals + self._factor * random.standard_normal(len(self._residuals))
        n_data = len(self._measured)
        problem = self._problem.with_measured(self._measured + self._sd * offsets[:n_data])
        shifted = _Shifted(problem, np.concatenate([np.zeros(n_data), -offsets[n_data:]]))
        stopping = Stopping(1e-9, 300, 1e-3 * self._factor**2)
        try:
            if problem.stochastic:
                return noisy_descent(shifted, self._region, self._x, stopping, [self._seed, number, 1]).point.x.tolist()
            return Descent(shifted, self._region, stopping).run(self._x).point.x.tolist()
        except SolverError:
            return None
