"""Estimating the rates of a first-order network from concentrations over time."""

from collections.abc import Iterable, Mapping
from typing import Any

from pyisossa._errors import InputError, unknown
from pyisossa.linear.courses import TimeCourses
from pyisossa.linear.estimates import LinearForms, solve_non_negative
from pyisossa.linear.layout import Layout
from pyisossa.linear.network import FirstOrderNetwork, read_edges
from pyisossa.linear.rates import Rates
from pyisossa.linear.search import fit_trajectories
from pyisossa.linear.tables import read_readings

LINEAR_METHODS = {
    "pointwise": LinearForms.pointwise,
    "derivative": LinearForms.derivative,
    "integral": LinearForms.integral,
}
METHODS = ("trajectory", *LINEAR_METHODS)


def fit_rates(
    edges: Iterable[str],
    table: Any,
    *,
    degree: int = 2,
    initial: Mapping[str, float | None] | None = None,
    initial_time: float | None = None,
    method: str = "trajectory",
    derivatives: str = "spline",
    influx_degree: int = 0,
    signed_influx: bool = False,
    noise_model: str = "constant",
    shrink: bool = True,
    rtol: float = 1e-6,
    starts: int | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Rates:
    """Fit a rate k(t) to each edge, such that its flux is k(t) × the concentration of its source.

    Each rate is a polynomial in time that is nowhere negative on the observed interval.

    Parameters
    ----------
    edges : such as "A -> B", "A <=> B", "-> A" (an influx) and "A ->" (a sink).
    table : a DataFrame or file with the columns time, species, value and optionally sd; or with a time column
        and a column a species. All values must be on one molar scale. Repeats are replicates, and NaN is a gap.
    degree, influx_degree : of the polynomials, from 0 (constant) to 6.
    initial : concentrations that are known at `initial_time`. The others are fitted.
    initial_time : 0 if `initial` gives a value, and otherwise the time of the first measurement.
    method : "trajectory" matches simulated concentrations to the data (scheme 3 of Astola et al.). The others are
        linear: "pointwise" inverts a tree at each time (scheme 1), "derivative" matches slopes (scheme 2), and
        "integral" matches their integrals.
    derivatives : the linear methods take curves and slopes from a P-"spline" or from finite "differences".
    signed_influx : let an influx be negative, which makes it an outflow that does not depend on concentration.
    noise_model : without an sd column, errors are of "constant" size, or "relative" to the values.
    shrink : in a trajectory fit, draw rates towards constants, and loose rates on cycles towards zero, as far as
        the noise warrants. False gives plain least squares.
    rtol : the accuracy of the simulations.
    starts, seed : searches for a trajectory fit. By default 1, or 8 if a species that drives a rate is unmeasured.
    progress : whether a long fit shows a progress bar.
    """
    if method not in METHODS:
        raise InputError(unknown("method", method, METHODS))
    network = FirstOrderNetwork(read_edges(edges))
    courses = TimeCourses(network, read_readings(table, "species"), initial, initial_time, noise_model)
    layout = Layout(network, courses, degree, influx_degree, bool(signed_influx))
    if method == "trajectory":
        fit = fit_trajectories(
            layout, derivatives, shrink=bool(shrink), rtol=rtol, starts=starts, seed=seed, progress=progress
        )
        return Rates(layout, layout.lifted(fit.x), method, derivatives, rtol, fit)
    equations = LINEAR_METHODS[method](LinearForms(layout, derivatives))
    return Rates(layout, solve_non_negative(layout, *equations), method, derivatives, rtol)
