"""Figure layout that all plots share."""

import io
import math
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

MOST_PANELS = 24
MOST_MEASURED_PANELS = 4
# m0 to m4 have the colours of the paper's figures.
MASS_COLOURS = ("black", "tab:red", "tab:green", "tab:blue", "tab:purple", "tab:orange", "tab:brown", "tab:pink")


class NotebookFigure(Figure):
    """A figure outside pyplot's global state, which a notebook shows all the same."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png", dpi=80)
        return picture.getvalue()


def literal(text: object) -> str:
    """A user's text, kept from being read as mathematics."""
    return str(text).replace("$", r"\$")


def mass_colour(mass: int) -> str:
    return MASS_COLOURS[mass % len(MASS_COLOURS)]


def panels(titles: Sequence[object], rows_each: int = 1) -> tuple[Figure, list[list[Axes]]]:
    """A grid with a titled stack of `rows_each` axes for each title."""
    columns = max(1, min(len(titles), 4 if len(titles) <= 16 else 6))
    rows = max(1, math.ceil(len(titles) / columns))
    width, height = max(4.5, 2.9 * columns) + 0.8, rows * (0.9 + 1.3 * rows_each) + 0.4
    # Measuring every label for a constrained layout takes most of the time of a large grid, so that gets fixed margins.
    fixed = len(titles) > MOST_MEASURED_PANELS
    width, height = width + 1.2 * fixed, height + 0.7 * fixed
    figure = NotebookFigure(figsize=(width, height), layout=None if fixed else "constrained")
    if fixed:
        figure.subplots_adjust(1 / width, 0.9 / height, 1 - 1.3 / width, 1 - 0.6 / height, wspace=0.33)
    grid = figure.add_gridspec(rows, columns, hspace=0.45 / rows_each if fixed else None)
    stacks = []
    for number, title in enumerate(titles):
        levels = grid[number].subgridspec(rows_each, 1, hspace=0.12 if fixed else None)
        stack = [figure.add_subplot(levels[level]) for level in range(rows_each)]
        stack[0].set_title(literal(title), fontsize="medium", y=1.0)
        for axes in stack:
            axes.spines[["top", "right"]].set_visible(False)
            axes.tick_params(labelsize="small", labelbottom=axes is stack[-1])
            axes.locator_params(nbins=4)
            if fixed:
                axes.xaxis.set_label_coords(0.5, -0.17)
                axes.yaxis.set_label_coords(-0.2, 0.5)
        stacks.append(stack)
    return figure, stacks


def shared_legend(figure: Figure) -> None:
    """One legend beside the grid, with each label once."""
    handles = {
        label: handle for axes in figure.axes for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if handles:
        place: Any = "center right" if figure.get_layout_engine() is None else "outside right center"
        figure.legend(handles.values(), handles.keys(), loc=place, frameon=False, fontsize="small")
