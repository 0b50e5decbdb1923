"""The public functions of the report."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pyisossa._errors import InputError
from pyisossa._files.text import FilePath
from pyisossa._fitting.fit import Fit
from pyisossa._model.expression import is_number
from pyisossa._model.model import Model
from pyisossa._report.findings import Findings

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def write_report(
    fit: Fit,
    path: FilePath,
    *,
    title: str = "Flux analysis",
    intervals: str = "covariance",
    level: float = 0.95,
    times: Any = None,
    reactions: Sequence[str] | None = None,
) -> None:
    """Write one HTML file, without scripts or links to other files, that shows a fit to someone else.

    Parameters
    ----------
    intervals, level : the method and level of `Fit.intervals`.
    times : when to give fluxes that change; by default from 0 to the last measurement.
    reactions : the fluxes to list and to plot; by default all.
    """
    from pyisossa._report.page import write_page

    if not isinstance(fit, Fit):
        raise InputError("write_report takes a Fit and then the name of the file")
    write_page(Findings(fit, title=title, intervals=intervals, level=level, times=times, reactions=reactions), path)


def plot_network(model: Model, fluxes: Mapping[str, float] | None = None) -> "Figure":
    """A diagram of the reactions. Arrows follow the net `fluxes`, which a balanced model has of its own."""
    from pyisossa._report.diagram import draw_network

    if not isinstance(model, Model):
        raise InputError("plot_network takes a Model, such as fit.model")
    if fluxes is None and model.balanced and not model.unset:
        fluxes = {name: float(model.values[model.find_parameter(name)]) for name in model.reactions}
    fluxes = {} if fluxes is None else dict(fluxes)
    for name, flux in fluxes.items():
        model.network.find_reaction(name)
        if not is_number(flux):
            raise InputError(f"the flux of {name} must be one finite number; for a run, try run.flux().iloc[-1]")
    return draw_network(model, fluxes, ())
