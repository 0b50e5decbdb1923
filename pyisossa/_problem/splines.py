"""Fluxes as B-splines in time, for networks whose rate laws are unknown.

With fluxes of degree d, each pool is a spline of degree d + 1 whose coefficients, its "levels", differ by
sums of flux coefficients. Fitting the levels keeps pools positive with plain bounds.
"""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pyisossa._errors import InputError, listed, name_list
from pyisossa._kernels import Floats
from pyisossa._model.constraints import CONSTANT, Form, interior_point, parse_constraint
from pyisossa._model.expression import MAX_SPLINE_DEGREE, is_number, plain
from pyisossa._model.model import Model
from pyisossa._problem.experiment import Experiment
from pyisossa._problem.free import Bounds
from pyisossa._run import simulate

MAX_INTERVALS = 100
TRIED_INTERVALS = (3, 5, 8, 12, 18, 27, 40, 60, MAX_INTERVALS)
# Weights in the penalty, beside 1 for a second difference of a flux's share.
SLOPE_WEIGHT = 0.3
ACTIVITY_WEIGHT = 1.5
IDLE = 0.01  # of the mean square activity: keeps shares finite while the network rests
LOWEST_LEVEL = 1e-4  # of the pool's initial size
STARTING_TURNOVERS = 10  # of a typical pool over the experiment, if nothing sets the scale of the first guess


@dataclasses.dataclass(frozen=True, kw_only=True)
class Splines:
    """Asks a `Problem` to fit every one-way flux as a curve in time, in place of the model's rates.

    Parameters
    ----------
    knots : the number of intervals, which are placed at quantiles of the sampling times; or the times between them.
        By default the fit chooses the number from the data.
    degree : 0 for steps, 1 for straight pieces, 2 or more for smooth curves.
    smoothness : the weight of the penalty. A bend in a curve of 1 / smoothness times the network's typical net flux
        costs as much as a residual of one standard deviation. Lower it to follow sharper changes.
    constant : reactions whose fluxes do not change.
    constraints : linear relations among net fluxes, which hold at every time. Unlike the model's, they need not
        allow a steady state.
    """

    knots: int | Sequence[float] | None = None
    degree: int = 2
    smoothness: float = 3.5
    constant: Sequence[str] = ()
    constraints: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.degree not in range(MAX_SPLINE_DEGREE + 1):
            raise InputError(f"the degree of a spline is a whole number from 0 to {MAX_SPLINE_DEGREE}")
        if not (is_number(self.smoothness) and self.smoothness >= 0):
            raise InputError(f"smoothness must be 0 or more, not {self.smoothness!r}")
        object.__setattr__(self, "degree", int(self.degree))
        if self.knots is not None:
            object.__setattr__(self, "knots", _checked_knots(plain(self.knots)))
        object.__setattr__(self, "constant", name_list(self.constant, "constant"))
        object.__setattr__(self, "constraints", name_list(self.constraints, "constraints"))


def _checked_knots(knots: Any) -> int | list[float]:
    times = np.ravel(knots).tolist()
    count = knots if isinstance(knots, int) else len(times) + 1
    if not 1 <= count <= MAX_INTERVALS or not all(map(is_number, times)):
        raise InputError(f"`knots` is a number of intervals from 1 to {MAX_INTERVALS}, or the times between them")
    return knots if isinstance(knots, int) else sorted(set(times))


def _placings(splines: Splines, times: Sequence[float]) -> list[Splines]:
    """The splines with their knots as times; if those are left open, ever finer, up to two knots a sample."""
    if splines.knots is None:
        counts = sorted({min(count, max(2 * len(times), TRIED_INTERVALS[0])) for count in TRIED_INTERVALS})
    elif isinstance(splines.knots, int):
        counts = [splines.knots]
    elif all(0 < time < times[-1] for time in splines.knots):
        return [splines]
    else:
        raise InputError(f"knots must lie between 0 and the last measurement, at {times[-1]:g}")
    return [
        dataclasses.replace(splines, knots=np.quantile([0.0, *times], np.arange(1, n) / n).tolist()) for n in counts
    ]


class SplineModel:
    """`model` has the first of the `placings` as its rates; `free` names its coefficients and the pools' levels."""

    def __init__(self, original: Model, experiments: Sequence[Experiment], splines: Splines) -> None:
        original = _with_shared_values(original, experiments)
        spec = original.to_dict()
        if "compartments" in spec:
            raise InputError("spline fluxes need one constant volume; write the pools as amounts, without compartments")
        if original.steady_state is not None:
            spec["pools"] = simulate(original, None, 0, measured=[]).concentration(original.pools).iloc[0].to_dict()
        for name in splines.constant:
            original.network.find_reaction(name)
        spec["constraints"] = [*spec.get("constraints", ()), *splines.constraints]
        self._splines = splines
        self._network = original.network
        times = sorted({row.time for experiment in experiments for row in experiment.rows if row.time > 0})
        if not times or math.isinf(times[-1]):
            raise InputError("spline fluxes need measurements at finite times after 0")
        self.placings = _placings(splines, times)
        inner, ends = np.array(self.placings[0].knots, dtype=float).tolist(), splines.degree + 1
        self._knots = [0.0] * ends + inner + [times[-1] * (1 + 1e-9)] * ends  # a basis is zero at its end
        self.n_intervals = len(inner) + 1
        self._count = self.n_intervals + splines.degree
        steady = _steady_guess(original, spec, times[-1])
        values = dict(self._starting_coefficients(steady))
        levels = {f"{pool}.level{k}": size for pool, size in spec["pools"].items() for k in range(1, self._count + 1)}
        self.free: Bounds = {name: (LOWEST_LEVEL * size, math.inf) for name, size in levels.items()}
        self.free |= dict.fromkeys(sorted(values, key=lambda name: ".reverse" not in name))
        measured = {row.species for e in experiments for row in e.rows if row.kind in ("concentration", "amount")}
        self.measured_pools: Bounds = {
            f"{pool}.pool": (LOWEST_LEVEL * size, math.inf) for pool, size in spec["pools"].items() if pool in measured
        }
        definitions = {
            f"spline.{k}": f"bspline(min(t, {times[-1]!r}), {str(self._knots[k : k + splines.degree + 2])[1:-1]})"
            for k in range(self._count)
        }
        changed = {
            "reactions": {
                name: self._reaction(name, spec["reactions"][name]["equation"]) for name in original.reactions
            },
            "parameters": spec.get("parameters", {}) | levels | values,
            "definitions": spec.get("definitions", {}) | definitions,
            "constraints": [*self._balances(), *self._constraints(steady, spec["constraints"])],
        }
        keys: dict[str, Any] = spec | changed | {"fluxes": None, "steady_state": None}
        if not any(values.values()) or len(steady.to_dict().get("constraints", ())) < len(spec["constraints"]):
            typical = max(spec["pools"].values(), default=0.0) or 1.0
            keys["parameters"] |= self._feasible_start(keys, typical / times[-1])
        self.model = Model(**keys)
        self._index_penalty()

    def _directions(self, reaction: str) -> list[str]:
        return ["forward", "reverse"][: 1 + self._network.equations[reaction].reversible]

    def _coefficient(self, reaction: str, direction: str, k: int) -> str:
        return f"{reaction}.{direction}{'' if reaction in self._splines.constant else k}"

    def _net(self, reaction: str, k: int) -> str:
        return "(" + " - ".join(f"`{self._coefficient(reaction, way, k)}`" for way in self._directions(reaction)) + ")"

    def _starting_coefficients(self, steady: Model) -> Iterator[tuple[str, float]]:
        values = steady.parameters
        typical = math.sqrt(np.mean([values[f"{name}.net"] ** 2 for name in steady.reactions]))
        for name in steady.reactions:
            net = values[f"{name}.net"]
            exchange = values.get(f"{name}.exchange", 0.0) or typical / 2 * (len(self._directions(name)) - 1)
            for direction, sign in zip(self._directions(name), (1, -1), strict=False):
                for k in range(self._count):
                    yield self._coefficient(name, direction, k), exchange + max(sign * net, 0.0)

    def _reaction(self, name: str, equation: str) -> dict[str, str]:
        rates = [
            f"`{name}.{direction}`"
            if name in self._splines.constant
            else " + ".join(f"`{name}.{direction}{k}` * spline.{k}" for k in range(self._count))
            for direction in self._directions(name)
        ]
        return {"equation": equation, **dict(zip(("rate", "reverse_rate"), rates, strict=False))}

    def _balances(self) -> Iterator[str]:
        """The integral of basis function k is (knot[k + d + 1] - knot[k]) / (d + 1)."""
        order = self._splines.degree + 1
        for species, row in zip(self._network.species, self._network.stoichiometry, strict=False):
            for k in range(self._count):
                area = (self._knots[k + order] - self._knots[k]) / order
                terms = [f"{area * amount!r} * {self._net(self._network.reactions[r], k)}" for r, amount in row.items()]
                before = f"`{species.name}.{f'level{k}' if k else 'pool'}`"
                yield f"`{species.name}.level{k + 1}` = {' + '.join([before, *terms])}"

    def _constraints(self, steady: Model, texts: Sequence[str]) -> Iterator[str]:
        """A relation among net fluxes that holds for each coefficient holds at every time."""
        names = steady.kinetics.parameter_names

        def written(form: Form, k: int) -> str:
            symbols = {key: "1" if key == CONSTANT else f"`{names[key]}`" for key in form}
            symbols |= {key: self._net(names[key][:-4], k) for key in form if key >= 0 and names[key].endswith(".net")}
            return " + ".join(f"{factor!r} * {symbols[key]}" for key, factor in form.items()) or "0"

        for text in texts:
            for form, is_equality, _ in parse_constraint(text, steady.kinetics.parameter_index):
                if exchanges := [names[key] for key in form if key >= 0 and names[key].endswith(".exchange")]:
                    raise InputError(
                        f"spline fluxes cannot keep the constraint on {listed(exchanges)}; remove {text!r}"
                    )
                yield from dict.fromkeys(
                    f"{written(form, k)} {'=' if is_equality else '<='} 0" for k in range(self._count)
                )

    def _feasible_start(self, keys: dict[str, Any], typical_flux: float) -> dict[str, float]:
        """Small positive fluxes that meet the constraints, where no steady flow does, as in a batch culture."""
        loose = Model(**(keys | {"constraints": None}))
        index = loose.kinetics.parameter_index
        texts = [
            *keys["constraints"],
            *(f"`{name}` >= {bounds[0] if bounds else 0}" for name, bounds in self.free.items()),
        ]
        texts += [f"`{name}` = {value!r}" for name, value in loose.parameters.items() if name not in self.free]
        relations = [relation for text in texts for relation in parse_constraint(text, index)]
        point = interior_point(relations, len(index), typical_flux)
        if point is None:
            raise InputError("no fluxes meet the model's constraints and keep every pool positive; relax one")
        return {name: max(float(point[index[name]]), 0.0) for name in self.free}

    def _index_penalty(self) -> None:
        def numbers(name: str, direction: str) -> list[int]:
            return [self.model.find_parameter(self._coefficient(name, direction, k)) for k in range(self._count)]

        ways = [(name, way) for name in self._network.reactions for way in self._directions(name)]
        self.coefficient_numbers = np.array([numbers(*way) for way in ways])  # (one-way flux, k)
        self._varying = np.array([name not in self._splines.constant for name, _ in ways])
        self._signs = np.zeros((len(self._network.reactions), len(ways)))
        for column, (name, way) in enumerate(ways):
            self._signs[self._network.find_reaction(name), column] = 1 if way == "forward" else -1
        unit = np.eye(self._count)
        self._steps = np.diff(unit, axis=0)
        self._roughness = np.vstack([np.diff(unit, 2, axis=0), SLOPE_WEIGHT * self._steps])

    def penalty(self, parameters: Floats, slopes: Floats) -> tuple[Floats, Floats]:
        """The penalty's residuals and their derivatives, given d parameter / d direction as `slopes`.

        Coefficient k of each flux is split into the network's activity a[k], the root mean square net flux,
        and its share of that. Changes in log a and in the shares are penalised apart. Penalising the coefficients
        themselves would count a common rise once for every reaction, and bias all fluxes where data are weak.
        """
        fluxes, d_fluxes = parameters[self.coefficient_numbers], slopes[self.coefficient_numbers]
        nets = self._signs @ fluxes
        squares = np.mean(nets**2, axis=0)
        d_squares = np.einsum("jk,jkx->kx", 2 * self._signs.T @ nets / len(nets), d_fluxes)
        squares = squares + IDLE * squares.mean() + 1e-200
        activity = np.sqrt(squares)
        d_log_activity = (d_squares + IDLE * d_squares.mean(axis=0)) / (2 * squares[:, None])
        shares = fluxes[self._varying] / activity
        d_shares = d_fluxes[self._varying] / activity[:, None] - shares[:, :, None] * d_log_activity
        residuals = [(shares @ self._roughness.T).ravel(), ACTIVITY_WEIGHT * self._steps @ np.log(activity)]
        rows = [*(self._roughness @ d_shares), ACTIVITY_WEIGHT * self._steps @ d_log_activity]
        return self._splines.smoothness * np.concatenate(residuals), self._splines.smoothness * np.vstack(rows)


def _with_shared_values(model: Model, experiments: Sequence[Experiment]) -> Model:
    """Pool levels are absolute, so all experiments must start from the same pools."""
    shared: dict[str, float] = {}
    for experiment in experiments:
        for name in (*experiment.parameters, *experiment.own):
            if name.removesuffix(".pool") in model.pools or name.partition(".")[0] in model.reactions:
                values = {each.parameters.get(name) for each in experiments}
                if len(values) > 1 or (name in experiment.own and len(experiments) > 1):
                    raise InputError(f"spline fluxes and pools are shared, so {name} cannot differ; fit each alone")
                if name in experiment.parameters and name.endswith(".pool"):
                    shared[name] = experiment.parameters[name]
    return model.with_parameters(shared) if shared else model


def _steady_guess(original: Model, spec: dict[str, Any], duration: float) -> Model:
    """Constant, balanced fluxes to start from: the model's own if it gives them."""
    keys = {key: spec.get(key) for key in ("pools", "external", "elements", "parameters", "constraints", "fluxes")}
    equations = {name: reaction["equation"] for name, reaction in spec["reactions"].items()}
    try:
        steady = Model(reactions=equations, **keys)
    except InputError:  # the constraints make some pool change
        return Model(reactions=equations, **keys | {"constraints": None, "fluxes": None})
    nets = {name: steady.parameters[name] for name in steady.free_fluxes if name.endswith(".net")}
    size = max(map(abs, nets.values()), default=0.0)
    has_scale = any((keys["fluxes"] or {}).values()) or any(CONSTANT in each.form for each in steady.relations)
    if size == 0 or has_scale or not steady.unset:
        return steady
    factor = STARTING_TURNOVERS * float(np.median(list(steady.pools.values()))) / duration / size
    return steady.with_parameters({name: factor * value for name, value in nets.items()})
