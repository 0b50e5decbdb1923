"""Pictures of fitted rates, ranked trees and ranked genes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pyisossa._fitting.interface import check_count, places
from pyisossa._plotting import MOST_PANELS, NotebookFigure, literal, panels, shared_legend

if TYPE_CHECKING:
    from pyisossa.linear.gene_sets import GeneSetComparison
    from pyisossa.linear.genes import GeneRanking
    from pyisossa.linear.rates import Rates
    from pyisossa.linear.trees import TreeRanking

POINTS = 101


def _shown(kind: str, chosen: Sequence[str] | None, known: Sequence[str]) -> list[str]:
    """The chosen names, or else as many as make a readable figure."""
    return [known[place] for place in places(kind, chosen, known)][: MOST_PANELS if chosen is None else None]


def _labelled(figure: Figure, x: str, y: str) -> Figure:
    figure.supxlabel(x, fontsize="medium")
    figure.supylabel(y, fontsize="medium")
    return figure


def plot_concentrations(rates: "Rates", species: Sequence[str] | None) -> Figure:
    names = _shown("species", species, rates.species)
    curves, data = rates.concentrations(np.linspace(rates.start, rates.end, POINTS)), rates.predict()
    figure, stacks = panels(names)
    for name, (axes,) in zip(names, stacks, strict=True):
        own = data[data["species"] == name]
        axes.plot(own["time"], own["measured"], "o", color="black", markersize=3, label="measured")
        axes.plot(curves[name], color="tab:blue", label="fitted")
    shared_legend(figure)
    return _labelled(figure, "time", "concentration")


def plot_rates(rates: "Rates", edges: Sequence[str] | None, truth: pd.DataFrame | None) -> Figure:
    names = _shown("edge", edges, rates.edges)
    times = np.linspace(rates.start, rates.end, POINTS)
    curves = rates.at(times)
    bands = rates.bands(times, edges=names) if rates.method == "trajectory" else None
    points = rates.pointwise() if rates.method == "pointwise" else None
    figure, stacks = panels(names)
    for name, (axes,) in zip(names, stacks, strict=True):
        axes.plot(curves[name], color="tab:blue", label="fitted")
        axes.update_datalim([(rates.start, 0)])
        if truth is not None and name in truth:
            axes.plot(truth[name], "--", color="black", label="true")
        if points is not None:
            axes.plot(points[name], "o", color="tab:blue", markersize=3, label="pointwise")
        if bands is not None:
            # An unbounded band is drawn up to the edge of the panel.
            reach = 4 * curves[name].abs().max() or 1 / (rates.end - rates.start)
            lower, upper = (bands.loc[bands["edge"] == name, end].clip(-reach, reach) for end in ("lower", "upper"))
            axes.fill_between(times, lower, upper, color="tab:blue", alpha=0.2, linewidth=0, label="95% band")
            if upper.max() == reach:
                axes.set_ylim(top=reach)
        if not rates.layout.signed[rates.edges.index(name)] and points is None:
            axes.set_ylim(bottom=0)
    shared_legend(figure)
    return _labelled(figure, "time", "rate")


def plot_trees(ranking: "TreeRanking", count: int) -> Figure:
    table = ranking.table.head(count)
    figure = NotebookFigure(figsize=(7.5, 1.3 + 0.25 * len(table)), layout="constrained")
    axes = figure.add_subplot()
    for plausible, colour, label in ((True, "tab:blue", "plausible"), (False, "tab:grey", "rejected")):
        rows = table[table["plausible"] == plausible]
        if len(rows):
            axes.plot(rows["ssr"], rows.index, "o", color=colour, label=label)
    axes.set_yticks(table.index, [literal(edges or "best tree") for edges in table["differs_by"]], fontsize="small")
    axes.set(xlabel="sum of squares", ylabel="edges that the best tree lacks", ylim=(len(table) + 0.7, 0.3))
    if table["ssr"].iloc[-1] > 30 * table["ssr"].iloc[0] > 0:
        axes.set_xscale("log")
    axes.grid(axis="y", alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    shared_legend(figure)
    return figure


def _scores(series: pd.Series) -> pd.Series:
    return (series - series.mean()) / (series.std() or 1.0)


def plot_genes(ranking: "GeneRanking", count: int, edges: Sequence[str] | None) -> Figure:
    check_count("count", count, 1, 10)
    names, top, expression = (
        _shown("edge", edges, ranking.rates.columns.tolist()),
        ranking.top(count),
        ranking.expression,
    )
    figure, stacks = panels(names, rows_each=2)
    for name, (axes, key) in zip(names, stacks, strict=True):
        axes.plot(_scores(ranking.rates[name]), color="black", linewidth=2, label="rate")
        for gene, correlation in top.loc[name, ["gene", "correlation"]].itertuples(index=False):
            row = expression.genes.get_loc(gene)
            series = pd.Series(expression.means[row], expression.times)[expression.weights[row] > 0]
            axes.plot(_scores(series), ".-", linewidth=0.8, label=f"{literal(gene)} ({correlation:.2f})")
        axes.tick_params(labelbottom=True)
        key.set_axis_off()
        key.legend(*axes.get_legend_handles_labels(), loc="upper center", frameon=False, fontsize="small")
    return _labelled(figure, "time", "standardised rate and expression")


def plot_null(ranking: "GeneRanking", count: int, edges: Sequence[str] | None) -> Figure:
    names, top = _shown("edge", edges, ranking.rates.columns.tolist()), ranking.top(count)
    chances = ranking.null_distribution()
    figure, stacks = panels(names)
    for name, (axes,) in zip(names, stacks, strict=True):
        best = top.loc[name, "correlation"].abs()
        axes.plot(chances[name], color="tab:grey", label="unrelated genes")
        axes.plot(ranking.null_distribution(best)[name], "o", color="tab:red", clip_on=False, label="best genes")
        axes.set(xlim=(max(min(best.min() - 0.05, 0.6), 0), 1), ylim=(0, 1.05))
    shared_legend(figure)
    return _labelled(figure, "correlation", "chance that some gene does as well")


def plot_gene_sets(comparison: "GeneSetComparison") -> Figure:
    figure, ((axes,),) = panels(["Fits with expression as the rates"])
    figure.set_size_inches(7, 3)
    samples = comparison.samples[np.isfinite(comparison.samples["ssr"])]
    bins = np.histogram_bin_edges(samples["ssr"], 50).tolist()
    for name, sums in samples.groupby("set", sort=False)["ssr"]:
        axes.hist(sums, bins, alpha=0.6, label=literal(name))
    axes.axvline(comparison.polynomial_ssr, color="black", linestyle="--", label="polynomial rates")
    axes.set(xlabel="sum of squares", ylabel="samples")
    shared_legend(figure)
    return figure
