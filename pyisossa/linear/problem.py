"""A first-order network as a Model, and its trajectory fit as a Problem."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from pyisossa._fitting.problem import Problem
from pyisossa._kernels import Floats
from pyisossa._model.model import Model
from pyisossa._model.tracer import Tracer
from pyisossa._problem.experiment import Experiment
from pyisossa.linear.layout import Dip, Layout
from pyisossa.linear.shrinkage import Shrinkage

RATE_CONSTANTS = "constant"  # the `direction` of `fluxes` that gives k(t) itself


def unknown_names(layout: Layout) -> list[str]:
    """The parameters in the order of x: "k(A -> B)", or "k(A -> B) at 2" for a rate's value at time 2, and "A.pool"."""
    network, courses = layout.network, layout.courses
    names = [""] * layout.n_coefficients
    for family, edges, columns in layout.groups():
        # Enough digits to tell the times apart, even if they are far from zero.
        digits = 4 + max(0, int(np.log10(max(abs(courses.start), abs(courses.end)) / courses.duration)))
        times = courses.start + courses.duration * family.nodes
        endings = [f" at {float(f'{time:.{digits}g}'):.15g}" for time in times] if family.degree else [""]
        for edge, places in zip(edges, columns, strict=True):
            names[places[0] : places[-1] + 1] = [f"k({network.names[edge]}){ending}" for ending in endings]
    return names + [f"{network.species[species]}.pool" for species in layout.fitted_initial]


def polynomial_model(layout: Layout, x: Floats) -> Model:
    """The network with these rates and initial values. Its time runs from the start of the observed interval."""
    names = unknown_names(layout)
    rates = [""] * len(layout.degrees)
    definitions = {"elapsed": f"t / {layout.courses.duration!r}"}
    for family, edges, columns in layout.groups():
        weights = [f"weight_{family.degree}_{node}" for node in range(family.degree + 1)]
        if family.degree:
            definitions |= dict(zip(weights, map(_horner, family.to_powers.T.tolist()), strict=True))
        for edge, places in zip(edges, columns, strict=True):
            total = " + ".join(f"`{names[place]}` * {weight}" for place, weight in zip(places, weights, strict=True))
            rates[edge] = total if family.degree else f"`{names[places[0]]}`"
    parameters = dict(zip(names, x[: layout.n_coefficients].tolist(), strict=False))
    # A trial's polynomial may dip below zero between its nodes. The fit then adds a constraint there.
    return network_model(layout, rates, parameters, definitions, layout.initial(x), layout.degrees > 1)


def _horner(powers: Sequence[float]) -> str:
    return repr(powers[0]) if len(powers) == 1 else f"{powers[0]!r} + elapsed * ({_horner(powers[1:])})"


def network_model(
    layout: Layout,
    rates: Sequence[str],
    parameters: dict[str, float],
    definitions: dict[str, str],
    initial: Floats,
    clipped: np.ndarray,
) -> Model:
    """A Model with a formula for each edge's k. Its flux is kept from going below zero where `clipped`."""
    network = layout.network
    reactions = {}
    for name, edge, rate, signed, clip in zip(network.names, network.edges, rates, layout.signed, clipped, strict=True):
        if signed:
            reactions[name] = {"equation": f"<=> {edge.target}", "net": rate}
        else:
            flux = f"({rate}) * [{edge.source}]" if edge.source else rate
            reactions[name] = {"equation": name, "rate": f"max({flux}, 0)" if clip else flux}
    pools = dict(zip(network.species, initial.tolist(), strict=True))
    return Model(reactions=reactions, pools=pools, parameters=parameters, definitions=definitions)


def concentration_experiment(layout: Layout) -> Experiment:
    courses = layout.courses
    measurements = {
        "species": np.array(layout.network.species, object)[courses.species],
        "time": courses.times - courses.start,
        "kind": "concentration",
        "value": courses.values,
        "sd": courses.sd,
    }
    return Experiment(Tracer(), measurements)


def bounds(names: Sequence[str], is_bounded: np.ndarray) -> dict[str, tuple[float, float]]:
    return {name: (0.0 if bounded else -np.inf, np.inf) for name, bounded in zip(names, is_bounded, strict=True)}


class RateProblem(Problem):
    """Residuals past `n_data` are the shrinkage, and the inequalities hold rates up at their dips."""

    def __init__(self, layout: Layout, x: Floats, rtol: float) -> None:
        free = bounds(unknown_names(layout), layout.is_bounded)
        super().__init__(polynomial_model(layout, x), [concentration_experiment(layout)], free, method="emu", rtol=rtol)
        self.layout = layout
        self.shrinkage: Shrinkage | None = None

    def restrained(self, shrinkage: Shrinkage | None, dips: Sequence[Dip]) -> "RateProblem":
        twin = copy.copy(self)
        twin.shrinkage, twin._batches = shrinkage, self._batches
        twin.inequalities = (-self.layout.floor_rows(dips), np.zeros(len(dips)))
        return twin

    def linearised(self, x: Floats) -> tuple[Floats, Floats]:
        """The residuals of the data alone, and their Jacobian."""
        jacobian = super().jacobian(x)
        return super().residuals(x), jacobian

    def residuals(self, x: Any) -> Floats:
        data = super().residuals(x)
        return data if self.shrinkage is None else np.concatenate([data, self.shrinkage.residuals(np.asarray(x))])

    def jacobian(self, x: Any) -> Floats:
        data = super().jacobian(x)
        return data if self.shrinkage is None else np.vstack([data, self.shrinkage.jacobian(np.asarray(x))])

    def fluxes(self, x: Any, times: Any, experiment: Any = 0, direction: str = "net", slopes: bool = False) -> Any:
        if direction != RATE_CONSTANTS:
            return super().fluxes(x, times, experiment, direction, slopes)
        layout = self.layout
        times = np.asarray(times, dtype=float) + layout.courses.start
        rates = layout.rates(np.asarray(x), times)
        if not slopes:
            return rates
        gradient = np.zeros((*rates.shape, layout.size))
        gradient[:, layout.edge_of, np.arange(layout.n_coefficients)] = layout.basis(times)
        return rates, gradient
