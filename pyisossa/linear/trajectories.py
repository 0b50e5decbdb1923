"""Rates or fluxes at given times, from any of the package's results."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pyisossa._errors import InputError
from pyisossa._fitting.fit import Fit
from pyisossa._fitting.interface import places
from pyisossa._kernels import Floats
from pyisossa._run import Run
from pyisossa.linear.rates import Rates


def trajectories(source: Any, times: Floats, edges: Sequence[str] | None) -> pd.DataFrame:
    """One column an edge or reaction, at those of the rising times that the source covers."""
    if isinstance(source, Rates):
        table = source.at(_between(times, source.start, source.end))
        return table.iloc[:, source.layout.network.find_edges(edges)]
    if isinstance(source, Fit):
        measured = np.concatenate([experiment.table["time"] for experiment in source.problem.experiments])
        if not np.isfinite(measured).any():
            raise InputError("a stationary fit has no fluxes over time; rank against a fit of time courses")
        times = _between(times, 0.0, measured[np.isfinite(measured)].max())
        table = pd.DataFrame(source.problem.fluxes(source.x, times), times, source.problem.model.reactions)
    elif isinstance(source, Run):
        table = _interpolated(pd.DataFrame({name: source.flux(name) for name in source.model.reactions}), times)
    elif isinstance(source, pd.DataFrame | pd.Series):
        table = _interpolated(pd.DataFrame(source), times)
    else:
        raise InputError("rank against the result of fit_rates, a Fit, a Run, or a DataFrame indexed by time")
    table = table.rename(columns=str).rename_axis(index="time", columns="edge")
    return table.iloc[:, places("reaction", edges, table.columns.tolist())]


def _between(times: Floats, start: float, end: float) -> Floats:
    margin = 1e-9 * (end - start)
    inside = times[(times >= start - margin) & (times <= end + margin)]
    if not len(inside):
        raise InputError(
            f"expression is measured from time {times[0]:g} to {times[-1]:g}, but the rates from {start:g} to {end:g}; "
            "use the same unit and origin of time for both"
        )
    return inside


def _interpolated(table: pd.DataFrame, times: Floats) -> pd.DataFrame:
    if {"reaction", "time", "value"} <= set(table.columns):  # the table of Fit.flux_bands
        table = table.pivot_table("value", "time", "reaction", sort=False)
    table = table.set_index("time") if "time" in table.columns else table
    try:
        known, values = table.index.to_numpy(float), table.to_numpy(float)
    except (TypeError, ValueError):
        raise InputError("a table of rates must hold numbers, with time as its index and a column an edge") from None
    order = np.argsort(known)[: np.isfinite(known).sum()]
    if not values[order].size or not np.isfinite(values[order]).all():
        raise InputError("a table of rates needs a finite value for each edge at each time")
    times = _between(times, known[order[0]], known[order[-1]])
    columns = [np.interp(times, known[order], column) for column in values[order].T]
    return pd.DataFrame(np.transpose(columns), times, table.columns)
