"""The result of a fit. SciPy and the plots are loaded only when a statistic or a picture is asked for."""

import copy
import html
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

import numpy as np
import pandas as pd

from pyisossa._errors import InputError, listed
from pyisossa._fitting.interface import BOOTSTRAP_SAMPLES, ENSEMBLES, MAX_STEPS, Fittable, check_seed, check_share
from pyisossa._fitting.jobs import JobOptions, Runner
from pyisossa._fitting.quantities import Fluxes, Names, Parameters
from pyisossa._fitting.schedule import measured_span
from pyisossa._model.model import Model

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from pyisossa._fitting.estimate import Estimate
    from pyisossa._fitting.samples import Samples
    from pyisossa._fitting.uncertainty import Uncertainty

COUNTERS = ("simulations", "jacobians", "failures")


class ChiSquareTest(NamedTuple):
    """A right model with right sd gives an `ssr` between `lower` and `upper`.

    The fit is `accepted` unless ssr is above that range; below it, the sd are larger than the scatter.
    `p_value` is the chance of an ssr as large as this one.
    """

    ssr: float
    dof: float
    lower: float
    upper: float
    p_value: float
    accepted: bool

    @property
    def verdict(self) -> str:
        if not self.accepted:
            return "rejected"
        return "accepted" if self.ssr >= self.lower else "accepted; the sd look too large"


class Fit:
    """The result of `Problem.fit`.

    x : the best values, in the order of `problem.names`.
    ssr : the weighted sum of squares of the measurements. `penalty` is that of a smoothness penalty.
    converged : whether the best search ended before `max_iterations`.
    """

    def __init__(
        self, problem: Fittable, searches: Sequence[Mapping[str, Any]], *, seed: int, estimate_sd: bool
    ) -> None:
        self.problem, self.seed, self.estimate_sd = problem, seed, estimate_sd
        self._searches = list(searches)
        self._costs = np.array([math.inf if each["x"] is None else each["ssr"] + each["penalty"] for each in searches])
        best = searches[int(np.argmin(self._costs))]
        self.x = np.array(best["x"], dtype=float)
        self.x.flags.writeable = False
        self.ssr, self.penalty, self.converged = float(best["ssr"]), float(best["penalty"]), bool(best["converged"])

    @cached_property
    def _estimate(self) -> "Estimate":
        from pyisossa._fitting.estimate import Estimate

        return Estimate(self.problem, self.x, self.ssr, self.estimate_sd)

    @cached_property
    def _uncertainty(self) -> "Uncertainty":
        from pyisossa._fitting.uncertainty import Uncertainty

        return Uncertainty(self._estimate, self.seed)

    @property
    def parameters(self) -> pd.Series:
        """Every parameter that moved in the fit, dependent fluxes included."""
        names = pd.Index(self.problem.parameter_names, name="parameter")
        return pd.Series(self.problem.parameter_values(self.x), names, name="value")

    @property
    def model(self) -> Model:
        """The model with the fitted values, as in the first experiment."""
        return self.model_at(0)

    def model_at(self, experiment: int | str) -> Model:
        return self.problem.model_at(self.x, experiment)

    def predict(self) -> pd.DataFrame:
        """Each measurement with its fitted value and weighted residual."""
        return self.problem.predict(self.x)

    @property
    def work(self) -> dict[str, int]:
        return {name: sum(search.get(name, 0) for search in self._searches) for name in COUNTERS}

    @property
    def starts(self) -> pd.DataFrame:
        """What became of each start. One that could not be simulated has no ssr, and says why."""
        table = pd.DataFrame(self._searches).reindex(columns=["ssr", "penalty", "converged", *COUNTERS, "failure"])
        # A difference well under 1 changes no interval. The SSA's own scatter is no difference either.
        variance = self.ssr / self.problem.n_data if self.estimate_sd else 1.0
        scatter = self._estimate.noise.cost_sd if self.problem.stochastic else 0.0
        table.insert(2, "at_best", self._costs <= self._costs.min() + 0.1 * variance + 4 * scatter)
        return table.assign(converged=table["converged"].eq(True)).rename_axis("start")

    @property
    def starts_at_best(self) -> int:
        return int(self.starts["at_best"].sum())

    @property
    def dof(self) -> float:
        """Measurements, less scale factors and the parameters that the data determine; fractional with a penalty."""
        dof = self._estimate.dof
        return int(dof) if dof == int(dof) else dof

    @property
    def reduced_chi_square(self) -> float:
        return self.ssr / self.dof if self.dof > 0 else math.nan

    @property
    def sd_factor(self) -> float:
        """What the stated sd are multiplied by: 1, unless the fit was asked to `estimate_sd`."""
        return self._estimate.sd

    @property
    def _noiseless_ssr(self) -> float:
        """The ssr, with the SSA's variance added to that of the measurements."""
        if not self.problem.stochastic:
            return self.ssr
        return self.ssr / (1 + self._estimate.noise.variance / self.problem.n_data)

    def chi_square_test(self, level: float = 0.95) -> ChiSquareTest:
        from scipy import special

        check_share("level", level, 0.95)
        if self.estimate_sd or self.dof <= 0:
            raise InputError("the chi-square test needs known sd, and more measurements than fitted parameters")
        ssr, dof = self._noiseless_ssr, self.dof
        lower, upper = special.chdtri(dof, [(1 + level) / 2, (1 - level) / 2]).tolist()
        return ChiSquareTest(ssr, dof, lower, upper, float(special.chdtrc(dof, ssr)), ssr <= upper)

    def residuals_by_measurement(self) -> pd.DataFrame:
        """Each measured series' count of values, its part of the ssr and its largest residual; the worst first."""
        table = self.predict()
        table = table.assign(square=table["residual"] ** 2, size=table["residual"].abs())
        groups = table.groupby(["experiment", "id", "kind"], sort=False, dropna=False, observed=True)
        summary = groups.agg(count=("square", "size"), ssr=("square", "sum"), largest=("size", "max"))
        return summary.sort_values("ssr", ascending=False).reset_index()

    @property
    def n_parameters(self) -> float:
        """Free parameters, scale factors and an estimated sd, less what a penalty decides."""
        return self._estimate.n_parameters

    @property
    def _deviance(self) -> float:
        """-2 log-likelihood, without the constant that the data alone decide."""
        count = self.problem.n_data
        return count * math.log(max(self.ssr, 1e-300) / count) if self.estimate_sd else self._noiseless_ssr

    @property
    def aicc(self) -> float:
        spare = self.problem.n_data - self.n_parameters - 1
        return self._deviance + 2 * self.n_parameters * self.problem.n_data / spare if spare > 0 else math.inf

    @property
    def bic(self) -> float:
        return self._deviance + self.n_parameters * math.log(self.problem.n_data)

    def intervals(
        self, method: str = "auto", level: float = 0.95, *, names: Names = None, **options: Unpack[JobOptions]
    ) -> pd.DataFrame:
        """Each parameter's `value`, `lower` and `upper` end, and whether it is `determined`. Ends may be infinite.

        method : "covariance", "profile", "bootstrap" or "posterior", which all account for correlation; or the
            paper's "one-at-a-time" ranges, which do not, and have no level. "auto" is the covariance, except that a
            problem of up to 30 free parameters has those profiled that the covariance leaves in doubt.
        workers, executor, checkpoint, progress : as in `Problem.fit`. The fit remembers finished jobs.
        """
        return self._uncertainty.table(Parameters(self.problem, names), method, level, Runner(**options))

    def flux_bands(
        self,
        times: Any,
        method: str = "auto",
        level: float = 0.95,
        *,
        reactions: Names = None,
        direction: str = "net",
        experiment: int | str = 0,
        **options: Unpack[JobOptions],
    ) -> pd.DataFrame:
        """A row for each `reaction` and `time`, with the `value` and the `lower` and `upper` end of the band.

        direction : "net", "forward" or "reverse". The other arguments are those of `intervals`.
        """
        fluxes = Fluxes(self.problem, times, reactions, direction, experiment)
        return self._uncertainty.table(fluxes, method, level, Runner(**options))

    def standard_errors(self) -> pd.Series:
        """From the covariance; infinite for a parameter that can change without changing the fit."""
        errors = self._estimate.standard_errors(Parameters(self.problem).slopes(self.x))
        return pd.Series(errors, self.parameters.index, name="standard_error")

    def covariance(self) -> pd.DataFrame:
        """Of `parameters`. One with an infinite variance has NaN for its covariances."""
        root = Parameters(self.problem).slopes(self.x) @ self._estimate.root
        errors = self.standard_errors()
        finite = np.isfinite(errors.to_numpy())
        matrix = np.where(finite & finite[:, None], root @ root.T, np.nan)
        np.fill_diagonal(matrix, errors**2)
        return pd.DataFrame(matrix, errors.index, errors.index)

    def sloppiness(self) -> pd.DataFrame:
        """The eigenvalues of JᵀJ for relative changes of the parameters, largest first, each with its eigenvector."""
        _, values, directions = self._estimate.decomposed(self._estimate.scale)
        return pd.DataFrame(directions, pd.Index(values**2, name="eigenvalue"), self.problem.names)

    def undetermined(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each free parameter, or group of them, that the data leave open.

        `direction` is a joint change that can be repeated many times over with next to no effect on the fit.
        """
        from pyisossa._fitting.undetermined import undetermined_combinations

        if not len(self.x):
            return pd.DataFrame(columns=["parameters", "direction"])
        determined = self.intervals(level=level, names=self.problem.names)["determined"]
        return undetermined_combinations(self._estimate, np.flatnonzero(~determined).tolist(), level)

    def profile(self, names: Names = None, level: float = 0.95, **options: Unpack[JobOptions]) -> pd.DataFrame:
        """Points of each parameter's profile: its `value`, and the `rise` of chi-square with all else refitted."""
        return self._uncertainty.profile_points(Parameters(self.problem, names), level, Runner(**options))

    def bootstrap(
        self, samples: int = BOOTSTRAP_SAMPLES, seed: int | None = None, **options: Unpack[JobOptions]
    ) -> "Samples":
        """Refits to data drawn around this fit. The seed is by default the fit's."""
        return self._uncertainty.bootstrap(samples, seed, Runner(**options))

    def sample(
        self,
        max_steps: int = MAX_STEPS,
        seed: int | None = None,
        *,
        walkers: int | None = None,
        ensembles: int = ENSEMBLES,
        **options: Unpack[JobOptions],
    ) -> "Samples":
        """Samples of the posterior, from independent emcee ensembles that run until they converge or reach max_steps.

        Samples that have not converged can be inspected, but give no intervals.
        """
        return self._uncertainty.sample(max_steps, walkers, ensembles, seed, Runner(**options))

    def plot(self, measurements: Names = None, experiment: int | str | None = None) -> "Figure":
        """Data against fit, for the measurements with these ids or else the first four dozen."""
        from pyisossa._fitting.plots import plot_data

        return plot_data(self, measurements, experiment)

    def plot_residuals(self) -> "Figure":
        """Weighted residuals by measurement, and against the normal distribution."""
        from pyisossa._fitting.plots import plot_residuals

        return plot_residuals(self)

    def plot_fluxes(self, times: Any = None, method: str = "auto", level: float = 0.95, **choices: Any) -> "Figure":
        """The result of `flux_bands`, which takes the same arguments; by default over the time of the measurements."""
        from pyisossa._fitting.plots import plot_bands

        if times is None:
            constant = self.problem.model.balanced and self.problem.splines is None
            times = [math.inf] if constant else measured_span(self.problem.experiments, 41)
        return plot_bands(self.flux_bands(times, method, level, **choices), choices.get("direction", "net"))

    def plot_profiles(self, names: Names = None, level: float = 0.95, **options: Unpack[JobOptions]) -> "Figure":
        from pyisossa._fitting.plots import plot_profiles

        return plot_profiles(
            self.profile(names, level, **options), self.parameters, self._estimate.quantile(level) ** 2
        )

    def summary(self) -> pd.Series:
        """The figures by which a fit is judged."""
        figures: dict[str, Any] = {"sum of squares": self.ssr}
        figures |= {"smoothness penalty": self.penalty} if self.penalty else {}
        figures |= {"measurements": self.problem.n_data, "free parameters": len(self.x)}
        if self.problem.splines is not None:
            figures["spline intervals"] = self.problem.spline_intervals
        figures |= {"scale factors": self.problem.n_scale_factors} if self.problem.n_scale_factors else {}
        figures["degrees of freedom"] = self.dof
        if self.dof > 0 and self.estimate_sd:
            figures["estimated sd factor"] = self.sd_factor
        elif self.dof > 0:
            test = self.chi_square_test()
            figures["reduced chi-square"] = self.reduced_chi_square
            figures["chi-square test"] = f"{test.verdict} (95% range {test.lower:.4g} to {test.upper:.4g})"
        figures |= {"AICc": self.aicc, "BIC": self.bic, "converged": self.converged}
        figures["starts at the best fit"] = f"{self.starts_at_best} of {len(self._searches)}"
        return pd.Series(figures, name="fit", dtype=object)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON data, from which `from_dict` restores the fit."""
        settings = {"names": list(self.problem.names), "seed": self.seed, "estimate_sd": self.estimate_sd}
        return settings | {"starts": copy.deepcopy(self._searches)}

    @classmethod
    def from_dict(cls, problem: Fittable, data: Mapping[str, Any]) -> "Fit":
        """The saved fit, after checking that it is one of this problem."""
        try:
            names = list(data["names"])
            if names != list(problem.names):
                raise InputError(f"the saved fit is of other parameters: {listed(list(map(str, names)))}")
            check_seed(data["seed"])
            fit = cls(problem, copy.deepcopy(data["starts"]), seed=data["seed"], estimate_sd=bool(data["estimate_sd"]))
            if fit.x.shape != (len(names),) or not np.isfinite(fit.x).all():
                raise ValueError("its values do not match its names")
        except InputError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"the saved fit is damaged ({type(error).__name__}: {error})") from None
        ssr = float(np.sum(problem.residuals(fit.x)[: problem.n_data] ** 2))
        if not problem.stochastic and not math.isclose(ssr, fit.ssr, rel_tol=1e-3, abs_tol=1e-3):
            raise InputError(
                f"the saved fit has a sum of squares of {fit.ssr:.6g}, but its values give {ssr:.6g} in this problem; "
                "the model or the data have changed, so fit again"
            )
        return fit

    def __repr__(self) -> str:
        state = "" if self.converged else ", not converged"
        return (
            f"<Fit: sum of squares {self.ssr:.6g}, {self.problem.n_data} measurements, {len(self.x)} parameters{state}>"
        )

    def _repr_html_(self) -> str:
        figures = self.summary().map(lambda value: f"{value:.5g}" if isinstance(value, float) else value)
        page = figures.to_frame().to_html(header=False)
        if self.estimate_sd and self.dof <= 0:
            return page + self.parameters.to_frame().to_html(max_rows=60)
        page += "<p>95% intervals:</p>" + self.intervals().to_html(max_rows=60, float_format="{:.4g}".format)
        groups = list(self.undetermined()["parameters"])
        return page + (
            f"<p>Undetermined: {html.escape(listed([f'({group})' for group in groups]))}</p>" if groups else ""
        )
