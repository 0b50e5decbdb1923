"""Fitted rates, and what can be asked of them."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pyisossa._errors import InputError
from pyisossa._fitting.fit import Fit
from pyisossa._kernels import Floats
from pyisossa._model.model import Model
from pyisossa._run import simulate
from pyisossa.linear.estimates import LinearForms
from pyisossa.linear.layout import Layout
from pyisossa.linear.problem import RATE_CONSTANTS, polynomial_model, unknown_names
from pyisossa.linear.structure import identifiability

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Rates:
    """The result of `fit_rates`. Times are those of the data, from `start` to `end`."""

    def __init__(
        self, layout: Layout, x: Floats, method: str, derivatives: str, rtol: float, fit: Fit | None = None
    ) -> None:
        self.layout, self.x, self.method, self.rtol = layout, x, method, rtol
        self.edges, self.species = layout.network.names, layout.network.species
        self.degree = int(layout.degrees[~layout.network.is_influx].max(initial=0))
        self.start, self.end = layout.courses.start, layout.courses.end
        self._derivatives, self._fit = derivatives, fit

    def _index(self, times: Any) -> pd.Index:
        """The times, by default those of the data. A polynomial means nothing outside the observed interval."""
        try:
            array = np.atleast_1d(np.array(self.layout.courses.samples.times if times is None else times, dtype=float))
        except (TypeError, ValueError):
            raise InputError(f"times must be numbers, not {times!r:.80}") from None
        margin = 1e-9 * (self.end - self.start)
        if array.ndim != 1 or not ((array >= self.start - margin) & (array <= self.end + margin)).all():
            raise InputError(f"the rates are known from time {self.start:g} to {self.end:g}; give times in that range")
        return pd.Index(array.clip(self.start, self.end), name="time")

    def _by_edge(self, values: Floats, index: pd.Index) -> pd.DataFrame:
        return pd.DataFrame(values, index, pd.Index(self.edges, name="edge"))

    def at(self, times: Any = None) -> pd.DataFrame:
        """The rates k(t), one column an edge."""
        index = self._index(times)
        return self._by_edge(self._floored(self.layout.rates(self.x, index.to_numpy()), self.layout.signed), index)

    @staticmethod
    def _floored(values: Any, signed: np.ndarray) -> Floats:
        return np.where(signed, values, np.maximum(values, 0))

    def concentrations(self, times: Any = None) -> pd.DataFrame:
        """The concentrations that these rates give, one column a species."""
        index = self._index(times)
        run = simulate(self.model, None, index.to_numpy() - self.start, rtol=self.rtol)
        return pd.DataFrame({name: run.concentration(name).to_numpy() for name in self.species}, index)

    def fluxes(self, times: Any = None) -> pd.DataFrame:
        """Each rate times the concentration of its source."""
        rates = self.at(times)
        return (
            rates * np.column_stack([self.concentrations(times), np.ones(len(rates))])[:, self.layout.network.sources]
        )

    def pointwise(self) -> pd.DataFrame:
        """A tree's rates solved at each time alone, with no polynomial and no limit on their sign."""
        forms = LinearForms(self.layout, self._derivatives)
        return self._by_edge(forms.pointwise_rates(), pd.Index(forms.times, name="time"))

    @cached_property
    def model(self) -> Model:
        """A Model with these rates. Its time 0 is `start`."""
        return polynomial_model(self.layout, self.x)

    @property
    def parameters(self) -> pd.Series:
        """Each rate's values at degree + 1 times, and the fitted initial values."""
        return pd.Series(self.x, pd.Index(unknown_names(self.layout), name="parameter"), name="value")

    @property
    def initial(self) -> pd.Series:
        return pd.Series(self.layout.initial(self.x), pd.Index(self.species, name="species"), name="initial")

    def predict(self) -> pd.DataFrame:
        """Each measurement beside its simulated value. A residual is their difference over the (relative) sd."""
        courses = self.layout.courses
        times, rows = np.unique(courses.times, return_inverse=True)
        fitted = self.concentrations(times).to_numpy()[rows, courses.species]
        columns = {
            "time": courses.times,
            "species": np.array(self.species)[courses.species],
            "measured": courses.values,
        }
        return pd.DataFrame(columns | {"fitted": fitted, "residual": (fitted - courses.values) / courses.sd})

    @cached_property
    def ssr(self) -> float:
        """The sum of the squared residuals of `predict`, so it can be compared between methods."""
        return float((self.predict()["residual"] ** 2).sum() if self._fit is None else self._fit.ssr)

    @property
    def fit(self) -> Fit:
        """The underlying Fit, with its intervals, posterior samples and AICc. Its time 0 is `start`."""
        if self._fit is None:
            raise InputError(f'the {self.method} method has no likelihood; for uncertainty use method="trajectory"')
        return self._fit

    def identifiability(self) -> pd.DataFrame:
        """Which of these rates perfect data on the same species would determine."""
        layout, courses = self.layout, self.layout.courses
        return identifiability(
            self.edges,
            degree=self.degree,
            influx_degree=int(layout.degrees[layout.network.is_influx].max(initial=0)),
            measured=np.array(self.species)[courses.is_measured].tolist(),
            initial={name: value for name, value in zip(self.species, courses.initial, strict=True) if value >= 0},
        )

    def sloppiness(self) -> pd.DataFrame:
        """The eigenvalues of the Hessian, largest first, each with the parameters that its direction moves most."""
        return self.fit.sloppiness()

    def profile(self, edges: str | Sequence[str] | None = None, **options: Any) -> pd.DataFrame:
        """The profile likelihood of these edges' parameters. The options are those of `Fit.profile`."""
        return self.fit.profile(self._parameters_of(edges), **options)

    def _parameters_of(self, edges: str | Sequence[str] | None) -> list[str]:
        names, first = unknown_names(self.layout), self.layout.first
        return [name for edge in self.layout.network.find_edges(edges) for name in names[first[edge] : first[edge + 1]]]

    def bands(
        self,
        times: Any = None,
        method: str = "covariance",
        level: float = 0.95,
        edges: str | Sequence[str] | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Pointwise bands on the rates: edge, time, value, lower, upper. The methods are those of `Fit.flux_bands`."""
        index, chosen = self._index(times), self.layout.network.find_edges(edges)
        names = [self.edges[edge] for edge in chosen]
        bands = self.fit.flux_bands(
            index.to_numpy() - self.start,
            method=method,
            level=level,
            reactions=names,
            direction=RATE_CONSTANTS,
            **options,
        )
        signed = self.layout.signed[chosen].repeat(len(index))
        limits = {column: self._floored(bands[column], signed) for column in ("value", "lower", "upper")}
        return pd.DataFrame({"edge": np.repeat(names, len(index)), "time": np.tile(index, len(names)), **limits})

    def plot(self, species: Sequence[str] | None = None) -> "Figure":
        """Measured and simulated concentrations."""
        from pyisossa.linear.plots import plot_concentrations

        return plot_concentrations(self, species)

    def plot_rates(self, edges: Sequence[str] | None = None, truth: pd.DataFrame | None = None) -> "Figure":
        """The rates, with 95% bands after a trajectory fit. `truth` is a table like `at` gives, to compare with."""
        from pyisossa.linear.plots import plot_rates

        return plot_rates(self, edges, truth)

    def plot_profiles(self, edges: str | Sequence[str] | None = None) -> "Figure":
        return self.fit.plot_profiles(self._parameters_of(edges))

    def __repr__(self) -> str:
        return (
            f"<Rates: {len(self.edges)} edges of degree {self.degree}, by the {self.method} method; "
            f"sum of squares {self.ssr:.6g} over {len(self.layout.courses.values)} values>"
        )

    def _repr_html_(self) -> str:
        table = self.at(np.linspace(self.start, self.end, 5)).T
        return f"<p><b>{repr(self)[1:-1]}</b></p>{table.to_html(max_rows=60, float_format='{:.4g}'.format)}"
