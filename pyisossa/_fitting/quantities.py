"""The things that get intervals: parameters, and fluxes at given times."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pyisossa._engines.interface import checked_times
from pyisossa._fitting.interface import Fittable, places
from pyisossa._kernels import Floats

if TYPE_CHECKING:
    from pyisossa._fitting.region import Region

Names = str | Sequence[str] | None


class Parameters:
    """Free and dependent parameters, each linear in x."""

    linear = True
    series_length = 1

    def __init__(self, problem: Fittable, names: Names = None) -> None:
        self._problem = problem
        self._places = places("parameter", names, problem.parameter_names)
        self.names = [problem.parameter_names[place] for place in self._places]
        self.label: list[Any] = ["parameters", self.names]
        self.least = np.full(len(self.names), -np.inf)
        self._slopes = np.asarray(problem.parameter_slopes)[self._places]

    def one(self, number: int) -> "Parameters":
        return Parameters(self._problem, self.names[number])

    def values(self, x: Floats) -> Floats:
        return np.asarray(self._problem.parameter_values(x))[self._places]

    def slopes(self, x: Floats) -> Floats:
        return self._slopes

    def loose(self, region: "Region", x: Floats, lower: Floats, upper: Floats) -> Any:
        """Whether an interval nearly reaches zero, is twice as wide as its value, or half fills its bounds.

        For a parameter that may well be zero, the first two count only past a fifth of its typical size.
        """
        values, width, involved = self.values(x), upper - lower, self._slopes != 0
        may_vanish = region.has_peers | ~region.logarithmic | (x < 1e-6 * region.typical)
        typical = np.where(involved, region.typical * may_vanish, np.inf).min(axis=1, initial=np.inf)
        room = np.multiply(np.abs(self._slopes), region.upper - region.lower, out=0.0 * involved, where=involved)
        vague = (np.where(values < 0, -upper, lower) <= 0.1 * np.abs(values)) | (width >= 2 * np.abs(values))
        return (width > 0) & ((vague & (width > 0.2 * typical)) | (width >= 0.5 * room.sum(axis=1)))

    def table(self, region: "Region", x: Floats, lower: Floats, upper: Floats) -> pd.DataFrame:
        columns = {"value": self.values(x), "lower": lower, "upper": upper}
        determined = ~self.loose(region, x, lower, upper)
        return pd.DataFrame(columns | {"determined": determined}, pd.Index(self.names, name="parameter"))


class Fluxes:
    """Each chosen reaction's flux at each time, reaction by reaction."""

    def __init__(self, problem: Fittable, times: Any, reactions: Names, direction: str, experiment: int | str) -> None:
        model = problem.model
        self._problem, self.direction, self._experiment = problem, direction, experiment
        self._places = places("reaction", reactions, model.reactions)
        self.times = checked_times(times)
        self.names = [model.reactions[place] for place in self._places]
        self.label: list[Any] = ["fluxes", self.names, self.times, direction, experiment]
        self.series_length = len(self.times)
        self.linear = model.balanced and problem.splines is None and direction == "net"
        signed = [direction == "net" and model.network.equations[name].reversible for name in self.names]
        self.least = np.repeat(np.where(signed, -np.inf, 0.0), len(self.times))

    def one(self, number: int) -> "Fluxes":
        reaction, time = divmod(number, len(self.times))
        return Fluxes(self._problem, self.times[time], self.names[reaction], self.direction, self._experiment)

    def values(self, x: Floats) -> Floats:
        return self._problem.fluxes(x, self.times, self._experiment, self.direction)[:, self._places].T.ravel()

    def slopes(self, x: Floats) -> Floats:
        slopes = self._problem.fluxes(x, self.times, self._experiment, self.direction, slopes=True)[1]
        return slopes[:, self._places].swapaxes(0, 1).reshape(len(self.least), len(x))

    def loose(self, region: "Region", x: Floats, lower: Floats, upper: Floats) -> Any:
        """Whether a band is at least twice as wide as its reaction's greatest flux."""
        greatest = np.abs(self.values(x)).reshape(len(self.names), -1).max(axis=1)
        return upper - lower > 2 * np.repeat(greatest, len(self.times))

    def table(self, region: "Region", x: Floats, lower: Floats, upper: Floats) -> pd.DataFrame:
        labels = {"reaction": np.repeat(self.names, len(self.times)), "time": np.tile(self.times, len(self.names))}
        return pd.DataFrame(labels | {"value": self.values(x), "lower": lower, "upper": upper})


Quantities = Parameters | Fluxes
