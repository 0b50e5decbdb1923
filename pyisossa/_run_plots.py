"""Plots of a simulation."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from pyisossa._plotting import MOST_PANELS, mass_colour, panels, shared_legend

if TYPE_CHECKING:
    from pyisossa._run import Run

VISIBLE_FRACTION = 0.002


def _style(run: "Run") -> dict[str, Any]:
    if run.method == "ssa" or len(run.times) == 1:
        return {"marker": ".", "markersize": 4, "linestyle": "none"}
    return {}


def _finite(table: Any) -> Any:
    return table[np.isfinite(table.index)].sort_index()


def plot_labelling(run: "Run", names: Sequence[str] | None, lines: "Run | None") -> Figure:
    names = list(names or run.measured[:MOST_PANELS] or list(run.model.pools)[:MOST_PANELS])
    network = run.model.network
    labelled = {species.name for species in network.species if species.elements}
    if np.isinf(run.times).all():
        return _plot_stationary(run, [name for name in names if name in labelled])
    figure, stacks = panels(names, rows_each=2 if labelled.intersection(names) else 1)
    for name, stack in zip(names, stacks, strict=True):
        for each in filter(None, (lines, run)):
            stack[0].plot(_finite(each.concentration(name)), color="tab:gray", **_style(each))
            for mass, (label, fractions) in enumerate(_finite(each.mid(name)).items() if name in labelled else ()):
                if fractions.max() > VISIBLE_FRACTION:
                    stack[1].plot(fractions, color=mass_colour(mass), label=label, **_style(each))
                    stack[1].set_ylim(-0.03, 1.03)
        stack[0].set_ylim(bottom=min(0.0, stack[0].get_ylim()[0]), top=1.05 * stack[0].get_ylim()[1])
        for axes, label in zip(stack, ("concentration", "fraction"), strict=False):
            if axes.get_subplotspec().get_topmost_subplotspec().is_first_col():  # type: ignore[union-attr]
                axes.set_ylabel(label)
    figure.supxlabel("time", fontsize="medium")
    shared_legend(figure)
    return figure


def _plot_stationary(run: "Run", names: Sequence[str]) -> Figure:
    figure, stacks = panels(names)
    for name, (axes,) in zip(names, stacks, strict=True):
        fractions = run.mid(name).iloc[0]
        axes.bar(fractions.index, fractions, color=[mass_colour(mass) for mass in range(len(fractions))])
    figure.supylabel("stationary fraction", fontsize="medium")
    return figure


def plot_fluxes(run: "Run", names: Sequence[str] | None) -> Figure:
    names = list(names or run.model.reactions[:MOST_PANELS])
    figure, stacks = panels(names)
    for name, (axes,) in zip(names, stacks, strict=True):
        net = run.flux(name)
        directions = {"net": "black"}
        if run.model.network.equations[name].reversible:
            directions |= {"forward": "tab:blue", "reverse": "tab:red"}
        for direction, colour in directions.items():
            if np.isinf(net.index).all():
                axes.bar(direction, run.flux(name, direction).iloc[0], color=colour)
            else:
                axes.plot(_finite(run.flux(name, direction)), color=colour, label=direction, **_style(run))
    figure.supxlabel("time", fontsize="medium")
    figure.supylabel("flux", fontsize="medium")
    shared_legend(figure)
    return figure
