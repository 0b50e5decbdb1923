"""Pictures of a fit."""

import copy
import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special
from scipy.interpolate import PchipInterpolator

from pyisossa._fitting.interface import places
from pyisossa._fitting.quantities import Names
from pyisossa._fitting.schedule import measured_span, retimed
from pyisossa._kernels import Floats
from pyisossa._plotting import NotebookFigure, literal, mass_colour, panels, shared_legend
from pyisossa._problem.objective import Objective

if TYPE_CHECKING:
    from pyisossa._fitting.fit import Fit

MOST_SERIES = 48
CURVE_POINTS = 81
SERIES = ["experiment", "id", "kind"]
OPEN_END: dict[str, Any] = {
    "linestyle": "none",
    "color": "tab:orange",
    "markersize": 5,
    "clip_on": False,
    "label": "goes on",
}


def _title(key: tuple[Any, ...], table: pd.DataFrame) -> str:
    experiment, name, kind = key
    title = name if kind == "fraction" else f"{name} {kind}"
    return title if table["experiment"].nunique() == 1 else f"{title} ({experiment})"


def _curves(fit: "Fit", number: int, ids: set[str]) -> pd.DataFrame:
    """One experiment's timed series, simulated on a fine grid."""
    experiment = copy.copy(fit.problem.experiments[number])
    experiment.rows = [row for row in experiment.rows if row.id in ids]
    experiment.parameters, experiment.own = {}, []
    times = measured_span([fit.problem.experiments[number]], CURVE_POINTS)
    times[0] = times[1] / 100  # a pool that starts empty has no labelling at 0
    settings = {name: value for name, value in vars(fit.problem.settings).items() if name != "executor"}
    return _with_mass_names(Objective(fit.model_at(number), retimed(experiment, times), [], **settings).predict())


def plot_data(fit: "Fit", measurements: Names, experiment: int | str | None) -> Figure:
    table, labels = _with_mass_names(fit.predict()), list(fit.problem.labels)
    # Data are drawn in the simulation's units, since each spectrum may have a scale factor of its own.
    totals = table.groupby([*SERIES, "time", "replicate"], sort=False, dropna=False)[["value", "fitted"]].transform(
        "sum"
    )
    factor = (totals["value"] / totals["fitted"]).where(totals["fitted"] != 0, 1.0)
    table = table.assign(measured=table["measured"] * factor, sd=table["sd"] * factor.abs())
    if experiment is not None:
        label = labels[experiment] if experiment in range(len(labels)) else experiment  # type: ignore[index]
        table = table[table["experiment"] == labels[places("experiment", [str(label)], labels)[0]]]
    ids = list(table["id"].unique())
    table = table[table["id"].isin([ids[place] for place in places("measurement", measurements, ids)])]
    # Single values, such as rates, share one panel for each kind.
    single = table["mass"].isna() & (table.groupby(SERIES)["time"].transform("nunique") <= 1)
    series = list(table[~single].groupby(SERIES, sort=False))
    shown = series if measurements is not None else series[:MOST_SERIES]
    lists = list(table[single].groupby("kind", sort=False))
    figure, stacks = panels([_title(key, table) for key, _ in shown] + [f"{kind}s" for kind, _ in lists])
    timed = [(key, rows) for key, rows in shown if np.isfinite(rows["time"]).any()]
    curves = {
        label: _curves(fit, labels.index(label), {key[1] for key, _ in timed if key[0] == label})
        for label in {key[0] for key, rows in timed if ((rows["time"] > 0) & (rows["time"] < math.inf)).any()}
    }
    masses = list(table["mass"].dropna().unique())
    for ((label, name, kind), rows), (axes,) in zip(shown, stacks, strict=False):
        if label in curves and np.isfinite(rows["time"]).any():
            curve = curves[label]
            _draw_course(axes, rows, curve[(curve["id"] == name) & (curve["kind"] == kind)], masses)
        else:
            _draw_bars(axes, rows, rows["mass name"])
    for (_, rows), (axes,) in zip(lists, stacks[len(shown) :], strict=True):
        _draw_bars(axes, rows, rows["id"].map(literal))
        axes.tick_params(axis="x", labelrotation=90, labelsize="x-small")
    if len(shown) < len(series):
        figure.suptitle(
            f"The first {len(shown)} of {len(series)} series; name measurements or an experiment for others"
        )
    if curves:
        figure.supxlabel("time", fontsize="medium")
    shared_legend(figure)
    return figure


def _with_mass_names(table: pd.DataFrame) -> pd.DataFrame:
    codes, masses = pd.factorize(table["mass"])  # no mass has the code -1
    names = np.array([*(mass if isinstance(mass, str) else f"m{mass:.0f}" for mass in masses), ""])
    return table.assign(**{"mass name": names[codes]})


def _draw_course(axes: Axes, rows: pd.DataFrame, curve: pd.DataFrame, masses: list[Any]) -> None:
    curve = curve.drop_duplicates(["mass", "time"])
    curve_times, curve_values, curve_names = (curve[column].to_numpy() for column in ("time", "value", "mass name"))
    times, measured, sd, values = rows[["time", "measured", "sd", "value"]].to_numpy(float).T
    stationary = ~np.isfinite(times)
    times = np.where(stationary, 1.1 * curve_times.max(), times)
    names = rows["mass name"].to_numpy()
    for name, mass in dict(zip(names, rows["mass"], strict=True)).items():
        line, points = curve_names == name, names == name
        colour = "tab:gray" if pd.isna(mass) else mass_colour(masses.index(mass) if isinstance(mass, str) else mass)
        axes.plot(curve_times[line], curve_values[line], color=colour, linewidth=1.2, label=name)
        _draw_errors(axes, times[points], measured[points], sd[points], colour)
        if (last := points & stationary).any():
            axes.plot(times[last], values[last], "_", color=colour, markersize=12)
            axes.set_xlabel("last point: stationary", fontsize="x-small")


def _draw_errors(axes: Axes, x: Floats, y: Floats, sd: Floats, colour: str) -> None:
    """Points with error bars as one broken line, which takes a fraction of the time of `Axes.errorbar`."""
    ends = y[:, None] + sd[:, None] * [-1, 0, 1, np.nan]
    axes.plot(np.repeat(x, 4), ends.ravel(), "o-", markevery=(1, 4), color=colour, markersize=3, linewidth=0.7)


def _draw_bars(axes: Axes, rows: pd.DataFrame, names: pd.Series) -> None:
    positions, distinct = pd.factorize(names)
    axes.bar(positions, rows["value"], color="lightsteelblue", label="fitted")
    axes.errorbar(positions, rows["measured"], rows["sd"], fmt="o", color="black", markersize=3, label="measured")
    axes.set_xticks(range(len(distinct)), distinct)


def plot_residuals(fit: "Fit") -> Figure:
    table = fit.predict()
    residuals = table["residual"].to_numpy() / fit.sd_factor
    positions, names = pd.factorize(table["id"].where(table["kind"] == "fraction", table["id"] + " " + table["kind"]))
    width = float(np.clip(0.22 * len(names), 4, 14))
    figure = NotebookFigure(figsize=(width + 4.5, 4), layout="constrained")
    scatter, quantiles = figure.subplots(1, 2, width_ratios=[width, 3])
    # Within a measurement, residuals run from left to right in the order of time.
    order = table["time"].fillna(0).groupby(positions).rank(pct=True).to_numpy() - 0.5
    for label, rows in table.groupby("experiment", sort=False).indices.items():
        name = literal(label) if len(fit.problem.labels) > 1 else None
        scatter.plot(positions[rows] + 0.7 * order[rows], residuals[rows], ".", markersize=4, label=name)
    scatter.axhspan(-2, 2, color="0.93", zorder=0)
    scatter.axhline(0, color="0.5", linewidth=0.7)
    every = math.ceil(len(names) / 80)
    scatter.set_xticks(range(len(names))[::every], map(literal, names[::every]), rotation=90, fontsize="small")
    scatter.set_ylabel("(fitted − measured) / sd")
    expected = special.ndtri((np.arange(len(residuals)) + 0.5) / len(residuals))
    quantiles.plot(expected, np.sort(residuals), ".", color="black", markersize=4)
    quantiles.axline((0, 0), slope=1, color="0.5", linewidth=0.7)
    quantiles.set(xlabel="normal quantile", ylabel="sorted residual")
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    shared_legend(figure)
    return figure


def _cut(axes: Axes, bands: pd.DataFrame, axis: str) -> tuple[pd.Series, pd.Series]:
    """Sets the flux axis to show what is finite and not far off. Returns the bands' ends, cut to it."""
    size = bands["value"].abs().max() or 1.0
    ends = bands[["value", "lower", "upper"]].to_numpy().ravel()
    ends = ends[np.abs(ends) <= 5 * size]
    margin = 0.1 * (np.ptp(ends) or size)
    limits = ends.min() - margin, ends.max() + margin
    if (bands[["lower", "upper"]].abs() > 5 * size).any(axis=None):
        limits = min(limits[0], -0.1 * size), max(limits[1], 2 * size)
    axes.set(**{f"{axis}lim": limits})
    return bands["lower"].clip(*limits), bands["upper"].clip(*limits)


def plot_bands(bands: pd.DataFrame, direction: str) -> Figure:
    timed = bands[np.isfinite(bands["time"])]
    if timed["time"].nunique() < 2:
        return _plot_constant_fluxes(bands.drop_duplicates("reaction"), direction)
    groups = list(timed.sort_values("time", kind="stable").groupby("reaction", sort=False))
    figure, stacks = panels([name for name, _ in groups])
    for (_, band), (axes,) in zip(groups, stacks, strict=True):
        lower, upper = _cut(axes, band, "y")
        axes.fill_between(band["time"], lower, upper, color="tab:blue", alpha=0.25, linewidth=0)
        axes.plot(band["time"], band["value"], color="tab:blue")
        for cut, end, marker in ((lower, band["lower"], "v"), (upper, band["upper"], "^")):
            if (cut != end).any():
                axes.plot(band["time"][cut != end][::4], cut[cut != end][::4], marker=marker, **OPEN_END)
    figure.supxlabel("time", fontsize="medium")
    figure.supylabel(f"{direction} flux", fontsize="medium")
    shared_legend(figure)
    return figure


def _plot_constant_fluxes(bands: pd.DataFrame, direction: str) -> Figure:
    figure = NotebookFigure(figsize=(7, 1.2 + 0.18 * len(bands)), layout="constrained")
    axes, rows = figure.subplots(), np.arange(len(bands))
    lower, upper = _cut(axes, bands, "x")
    axes.hlines(rows, lower, upper, color="tab:blue", alpha=0.4, linewidth=5)
    axes.plot(bands["value"], rows, "|", color="black")
    for cut, end, marker in ((lower, bands["lower"], "<"), (upper, bands["upper"], ">")):
        if (cut != end).any():
            axes.plot(cut[cut != end], rows[cut != end], marker=marker, **OPEN_END)
    axes.axvline(0, color="0.7", linewidth=0.7)
    axes.set_yticks(rows, bands["reaction"].map(literal), fontsize="small")
    axes.set(xlabel=f"{direction} flux", ylim=(len(bands) - 0.5, -0.5))
    axes.grid(axis="y", color="0.93")
    axes.spines[["top", "right"]].set_visible(False)
    shared_legend(figure)
    return figure


def plot_profiles(points: pd.DataFrame, values: pd.Series, threshold: float) -> Figure:
    groups = list(points.groupby("parameter", sort=False))
    figure, stacks = panels([name for name, _ in groups])
    for (name, profile), (axes,) in zip(groups, stacks, strict=True):
        profile = profile.drop_duplicates("value")
        x, rise = profile["value"].to_numpy(), profile["rise"].to_numpy()
        logarithmic = x[0] > 0 and x[-1] > 30 * x[0]
        if len(x) > 2:  # the signed root of the rise is nearly straight, so it interpolates well
            knots = np.log(x) if logarithmic else x
            fine = np.linspace(knots[0], knots[-1], 200)
            root = PchipInterpolator(knots, np.sign(x - values[name]) * np.sqrt(np.maximum(rise, 0)))(fine)
            axes.plot(np.exp(fine) if logarithmic else fine, root**2, color="tab:blue")
        axes.plot(x, rise, ".", color="tab:blue")
        axes.plot(values[name], 0, "o", color="black", markersize=4, label="best fit")
        axes.axhline(threshold, color="tab:red", linestyle="--", linewidth=0.8, label="threshold")
        axes.set(xscale="log" if logarithmic else "linear", ylim=(min(rise.min(), 0) - 0.3, 1.6 * threshold))
        if not logarithmic:
            axes.ticklabel_format(axis="x", scilimits=(-2, 4))
    figure.supylabel("rise of chi-square", fontsize="medium")
    shared_legend(figure)
    return figure
