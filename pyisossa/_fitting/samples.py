"""Parameter sets from the bootstrap or the posterior, and the intervals that they give."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pyisossa._errors import SolverError, listed
from pyisossa._fitting.covariance import covariance_limits
from pyisossa._fitting.estimate import Estimate
from pyisossa._fitting.interface import check_share
from pyisossa._fitting.quantities import Fluxes, Names, Parameters, Quantities
from pyisossa._kernels import Floats
from pyisossa._progress import progress_bar

MOST_SIMULATED = 1000  # of the samples, for one set of flux bands


def values_at(quantities: Quantities, points: Floats, progress: bool) -> Floats:
    """(point, quantity)."""
    rows = []
    with progress_bar(len(points), "fluxes", progress) as bar:
        for x in points:
            rows.append(quantities.values(x))
            bar.update()
    return np.array(rows)


class Samples:
    """The result of `Fit.bootstrap` or `Fit.sample`.

    `points` has a row for each sample, in the order of the problem's names, and `table` adds the dependent parameters.
    For the posterior, `diagnostics` holds each parameter's convergence checks; for the bootstrap it is None.
    """

    def __init__(
        self, estimate: Estimate, points: Floats, diagnostics: pd.DataFrame | None = None, progress: bool = True
    ) -> None:
        self._estimate, self._progress = estimate, progress
        self.points = points
        self.diagnostics = diagnostics

    @property
    def converged(self) -> bool:
        return self.diagnostics is None or bool(self.diagnostics["converged"].all())

    def _linear_values(self, quantities: Quantities) -> Floats:
        x = self._estimate.x
        return quantities.values(x) + (self.points - x) @ quantities.slopes(x).T

    @cached_property
    def table(self) -> pd.DataFrame:
        parameters = Parameters(self._estimate.problem)
        return pd.DataFrame(self._linear_values(parameters), columns=parameters.names)

    def intervals(self, level: float = 0.95, *, names: Names = None) -> pd.DataFrame:
        """Equal-tailed intervals, laid out like `Fit.intervals`."""
        return self.summarise(Parameters(self._estimate.problem, names), level)

    def flux_bands(
        self,
        times: Any,
        level: float = 0.95,
        *,
        reactions: Names = None,
        direction: str = "net",
        experiment: int | str = 0,
    ) -> pd.DataFrame:
        """Equal-tailed bands, laid out like `Fit.flux_bands`."""
        return self.summarise(Fluxes(self._estimate.problem, times, reactions, direction, experiment), level)

    def summarise(self, quantities: Quantities, level: float) -> pd.DataFrame:
        check_share("level", level, 0.95)
        estimate = self._estimate
        if self.diagnostics is not None and not self.converged:
            slow = list(self.diagnostics.index[~self.diagnostics["converged"]])
            raise SolverError(
                f"the chains have not converged for {listed(slow)}; call Fit.sample with more max_steps, which goes on "
                "from here, or bound or fix the undetermined parameters"
            )
        if isinstance(quantities, Parameters):
            values = self._linear_values(quantities)
        else:
            chosen = np.random.default_rng(0).permutation(len(self.points))[:MOST_SIMULATED]
            values = values_at(quantities, self.points[chosen], self._progress)
        lower, upper = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], axis=0, method="median_unbiased")
        if self.diagnostics is None:
            # A refit does not move what the data cannot see, so there the scatter is falsely small.
            least, most = covariance_limits(estimate, quantities, level)
            unseen = quantities.loose(estimate.region, estimate.x, least, most)
            unseen |= np.isinf(estimate.standard_errors(quantities.slopes(estimate.x)))
            lower = np.where(unseen, np.minimum(lower, least), lower)
            upper = np.where(unseen, np.maximum(upper, most), upper)
        return quantities.table(estimate.region, estimate.x, lower, upper)

    def __repr__(self) -> str:
        kind = "bootstrap" if self.diagnostics is None else "posterior"
        return f"<Samples: {len(self.points):,} from the {kind}{'' if self.converged else ', not converged'}>"
