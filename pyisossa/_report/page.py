"""The report's page and figures."""

import base64
import io
import math
from collections.abc import Iterator
from importlib.metadata import version
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pyisossa._errors import listed
from pyisossa._files.model_file import model_text
from pyisossa._files.text import FilePath, write_atomically
from pyisossa._fitting.plots import plot_bands
from pyisossa._plotting import MOST_PANELS
from pyisossa._report.diagram import NEGLIGIBLE, draw_network
from pyisossa._report.findings import Findings, FluxSet

MOST_FIGURES = 10  # of each kind and experiment; the page says when there are more
TABULATED_TIMES = 5


class Picture(NamedTuple):
    section: str
    caption: str
    svg: bytes

    @property
    def address(self) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(self.svg).decode()


def write_page(findings: Findings, path: FilePath) -> list[Picture]:
    pictures = [Picture(section, caption, _svg(figure)) for section, caption, figure in _figures(findings)]
    fit, model = findings.fit, findings.fit.model
    templates = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters["number"] = number
    page = templates.from_string(files(__package__).joinpath("page.html").read_text("utf-8")).render(
        findings=findings,
        fit=fit,
        pictures=pictures,
        flux_tables=[(_whose(findings, each), *_flux_table(each)) for each in findings.flux_sets],
        equations={name: str(equation) for name, equation in model.network.equations.items()},
        model_text=model_text(model),
        version=version("pyisossa"),
    )
    write_atomically(path, page.encode(errors="replace"))
    return pictures


def number(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if not isinstance(value, float):
        return str(value)
    if not math.isfinite(value):
        return "" if math.isnan(value) else "∞" if value > 0 else "−∞"
    text = f"{value:.0f}" if 1e4 <= abs(value) < 1e6 else f"{value + 0.0:.4g}"
    return text.replace("-", "−")


def _svg(figure: Figure) -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format="svg", metadata={"Date": None, "Creator": None})
    return picture.getvalue()


def _whose(findings: Findings, fluxes: FluxSet) -> str:
    return f" in {listed(list(map(str, fluxes.experiments)))}" if len(findings.flux_sets) > 1 else ""


def _flux_table(fluxes: FluxSet) -> tuple[list[float], dict[str, pd.DataFrame]]:
    """A few times, and each reaction's rows at them."""
    times = fluxes.bands["time"].unique()
    times = times[np.unique(np.linspace(0, len(times) - 1, TABULATED_TIMES).round().astype(int))]
    bands = fluxes.bands[fluxes.bands["time"].isin(times)]
    dust = NEGLIGIBLE * bands["value"].abs().max()
    bands = bands.assign(**{end: bands[end].mask(bands[end].abs() < dust, 0.0) for end in ("value", "lower", "upper")})
    return times.tolist(), dict(iter(bands.groupby("reaction", sort=False)))


def _pages(names: Any) -> Iterator[tuple[list[str], str]]:
    """Names in groups that fill one figure each, with a note for its caption."""
    names = list(dict.fromkeys(names))
    size = min(MOST_PANELS, math.ceil(len(names) / math.ceil(len(names) / MOST_PANELS)))
    for first in range(0, min(len(names), MOST_FIGURES * size), size):
        part = names[first : first + size]
        yield part, f" ({first + 1} to {first + len(part)} of {len(names)})" if len(part) < len(names) else ""


def _figures(findings: Findings) -> Iterator[tuple[str, str, Figure]]:
    fit = findings.fit
    yield "residuals", "Residuals, in units of each measurement's standard deviation", fit.plot_residuals()
    for place, name in enumerate(findings.experiments):
        for ids, note in _pages(findings.predictions.loc[findings.predictions["experiment"] == name, "id"]):
            yield "data", f"Data and fit: {name}{note}", fit.plot(ids, place)
    for fluxes in findings.flux_sets:
        bands, whose = fluxes.bands, _whose(findings, fluxes)
        changing = bands["time"].nunique() > 1
        for names, note in _pages(bands["reaction"]) if changing else ():
            yield (
                "fluxes",
                f"Net fluxes over time{whose}{note}",
                plot_bands(bands[bands["reaction"].isin(names)], "net"),
            )
        last = bands[bands["time"] == bands["time"].max()]
        when = f" at t = {number(float(bands['time'].max()))}" if changing else ""
        yield (
            "network",
            f"Net fluxes{whose}{when}",
            draw_network(fit.model, fluxes.last, set(last.loc[~last["determined"], "reaction"])),
        )
