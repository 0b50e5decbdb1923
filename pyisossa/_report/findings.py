"""The tables that a fit comes to, computed once for the page and for the CSV files."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyisossa._engines.interface import checked_times
from pyisossa._errors import InputError, name_list, unknown
from pyisossa._fitting.fit import Fit
from pyisossa._fitting.interface import Fittable, check_share, places
from pyisossa._fitting.jobs import JobOptions
from pyisossa._fitting.schedule import measured_span

TIMES_OF_A_BAND = 101
TIMES_OF_A_PROFILE = 5  # each takes its own series of fits


class FluxSet(NamedTuple):
    """The net fluxes that some experiments have in common."""

    experiments: list[str]
    bands: pd.DataFrame  # as from Fit.flux_bands; one time only if nothing changes
    last: dict[str, float]  # every reaction's flux at the last time


class Findings:
    def __init__(
        self,
        fit: Fit,
        *,
        title: str = "Flux analysis",
        intervals: str = "covariance",
        level: float = 0.95,
        times: Any = None,
        reactions: Sequence[str] | None = None,
        jobs: JobOptions | None = None,
    ) -> None:
        self.check_options(fit.problem, title, intervals, level, times, reactions)
        jobs = jobs or {}
        self.fit, self.title, self.method, self.level = fit, title, intervals, level
        self.predictions = fit.predict()
        self.parameters = fit.intervals(intervals, level, **jobs)
        self.undetermined = fit.undetermined(level)
        self.experiments = list(fit.problem.labels)
        times = self._span() if times is None else np.unique(checked_times(times))
        self.flux_sets: list[FluxSet] = []
        seen: dict[bytes, FluxSet] = {}
        for number, name in enumerate(self.experiments):
            values = fit.problem.fluxes(fit.x, times, number)
            # An experiment with free parameters of its own has its own intervals, whatever its fluxes.
            key = values.tobytes() + bytes(number * bool(fit.problem.experiments[number].own))
            if key not in seen:
                constant = np.allclose(values, values[0], rtol=1e-9, atol=0)
                bands = fit.flux_bands(
                    times[:1] if constant else times, intervals, level, reactions=reactions, experiment=number, **jobs
                )
                seen[key] = FluxSet(
                    [], self._judged(bands), dict(zip(fit.problem.model.reactions, values[-1].tolist(), strict=True))
                )
                self.flux_sets.append(seen[key])
            seen[key].experiments.append(name)

    @staticmethod
    def check_options(
        problem: Fittable,
        title: str = "",
        intervals: str = "covariance",
        level: float = 0.95,
        times: Any = None,
        reactions: Any = None,
    ) -> None:
        """A mistake here should show before a long fit, not after it."""
        from pyisossa._fitting.uncertainty import METHODS

        if intervals not in METHODS:
            raise InputError(unknown("kind of intervals", intervals, METHODS))
        check_share("level", level, 0.95)
        if times is not None:
            checked_times(times)
        if reactions is not None:
            places("reaction", name_list(reactions, "reactions"), problem.model.reactions)

    def _span(self) -> Any:
        last = measured_span(self.fit.problem.experiments, 2)[-1]
        count = TIMES_OF_A_PROFILE if self.method == "profile" else TIMES_OF_A_BAND
        if last < np.inf:
            return np.linspace(0, last, count)
        return np.array([np.inf if np.isinf(self.predictions["time"]).any() else 0.0])

    def _judged(self, bands: pd.DataFrame) -> pd.DataFrame:
        """A flux is determined if its band is less than twice as wide as its peak; a parameter keeps its verdict."""
        peak = bands["value"].abs().groupby(bands["reaction"]).transform("max")
        as_parameter = (bands["reaction"] + ".net").map(self.parameters["determined"].to_dict())
        narrow = bands["upper"] - bands["lower"] <= 2 * peak
        return bands.assign(determined=np.where(as_parameter.isna(), narrow, as_parameter).astype(bool))

    @property
    def fluxes(self) -> pd.DataFrame:
        """One long table. It names experiments only if they differ, and times only if fluxes change."""
        if len(self.flux_sets) == 1:
            table = self.flux_sets[0].bands
        else:
            by_name = {name: each.bands for each in self.flux_sets for name in each.experiments}
            table = pd.concat(by_name, names=["experiment"]).reset_index("experiment").reset_index(drop=True)
        return table.drop(columns="time") if table["time"].nunique() == 1 else table

    @property
    def doubts(self) -> list[str]:
        """Why the fluxes should not be trusted as they stand."""
        fit, doubts = self.fit, []
        if not fit.converged:
            doubts.append(
                "The search stopped before it converged; raise max_iterations, or fit again from these values."
            )
        if fit.dof <= 0:
            doubts.append("There are no more measurements than fitted parameters, so the fit cannot be tested.")
        elif not fit.estimate_sd and not fit.chi_square_test().accepted:
            doubts.append(
                "The chi-square test rejects this fit: the model, the standard deviations or the search are at fault, "
                "and the intervals may be too narrow."
            )
        return doubts
