"""The free parameters of a fit, and how every parameter of every experiment follows from them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pyisossa._errors import InputError, listed, name_list
from pyisossa._kernels import Floats
from pyisossa._model.constraints import CONSTANT, SLACK, Form, completed, eliminate
from pyisossa._model.model import Model
from pyisossa._problem.experiment import Experiment
from pyisossa._problem.measurements import WITH_LABEL

Bounds = dict[str, tuple[float, float] | None]


class AffineMap(NamedTuple):
    base: Floats
    slopes: Floats  # (parameter, free parameter)

    def __call__(self, x: Floats) -> Floats:
        return self.base + self.slopes.dot(x)


def read_free(free: Any) -> Bounds:
    """Names, or bounds by name, where None stands for the default bounds or for an open end."""
    free = free if isinstance(free, Mapping) else dict.fromkeys(name_list(free, "free"))
    bounds: Bounds = {}
    for name, pair in free.items():
        bounds[name] = None
        if pair is not None:
            try:
                lower, upper = pair
                lower, upper = float(-math.inf if lower is None else lower), float(math.inf if upper is None else upper)
            except (TypeError, ValueError):
                lower = upper = math.nan
            if not lower < upper:
                raise InputError(f"the bounds of {name} must be (lower, upper) with lower < upper, not {pair!r:.80}")
            bounds[name] = (lower, upper)
    return bounds


def default_free(model: Model, experiments: Sequence[Experiment]) -> list[str]:
    names = list(model.own_parameters)
    if model.balanced:
        rows = [row for experiment in experiments for row in experiment.rows]
        transient = any(row.kind in WITH_LABEL and row.time < math.inf for row in rows)
        measured = {
            name.strip() for row in rows if row.kind in ("concentration", "amount") for name in row.species.split("+")
        }
        pools = [
            s.name for s in model.network.species if s.is_pool and ((transient and s.elements) or s.name in measured)
        ]
        names += [*model.free_fluxes, *(f"{pool}.pool" for pool in pools if model.pools[pool] > 0)]
    return [name for name in names if model.find_parameter(name) not in model.dependent]


class FreeParameters:
    """Where equalities tie free parameters together, the one listed first stays free."""

    def __init__(
        self, model: Model, experiments: Sequence[Experiment], labels: Sequence[str], free: Bounds, asked: Iterable[str]
    ) -> None:
        self._model = model
        self._experiments = experiments
        self._labels = labels
        self._bounds = {model.find_parameter(name): bounds for name, bounds in free.items()}
        for experiment in experiments:
            self._bounds |= {n: None for n in map(model.find_parameter, experiment.own) if n not in self._bounds}
        if missing := [name for name in model.unset if model.find_parameter(name) not in self._bounds]:
            raise InputError(f"{listed(missing)} must be free, or have a value under the model's `fluxes`")
        self._columns: dict[tuple[int, str | None], int] = {}  # by parameter and the experiment that owns it
        self._start: list[float] = []
        layouts = {}
        self.kinds = []  # experiments of one kind have the same parameter values
        for experiment, label in zip(experiments, labels, strict=True):
            self.kinds.append(kind := (tuple(experiment.parameters.items()), label if experiment.own else None))
            if kind not in layouts:
                layouts[kind] = self._layout(experiment, label)
        self.start = np.array(self._start)
        self.names = tuple(self._name(*key) for key in self._columns)
        maps = {kind: self._affine_map(*layout) for kind, layout in layouts.items()}
        self.maps = [maps[kind] for kind in self.kinds]
        self._distinct_maps = list(maps.values())
        moving = np.any([each.slopes.any(axis=1) for each in self._distinct_maps], axis=0)
        required = [*asked, *(name for experiment in experiments for name in experiment.own)]
        if stuck := [name for name in dict.fromkeys(required) if not moving[model.find_parameter(name)]]:
            raise InputError(f"{listed(stuck)} cannot be free: constraints or the experiments' `parameters` fix them")

    def _name(self, number: int, owner: str | None = None) -> str:
        return self._model.kinetics.parameter_names[number] + ("" if owner is None else f"[{owner}]")

    def _layout(self, experiment: Experiment, label: str) -> tuple[list[float], dict[int, Form], dict[int, int]]:
        model = self._model
        own = set(map(model.find_parameter, experiment.own))
        fixed = set(map(model.find_parameter, experiment.parameters)) - own
        values = (model.with_parameters(experiment.parameters) if experiment.parameters else model).values.tolist()
        ranks = {number: 3 - place / len(self._bounds) for place, number in enumerate(self._bounds)}
        ranks |= dict.fromkeys(own, 3.5) | dict.fromkeys(fixed, 4.0)
        dependents = eliminate(model.relations, lambda number: ranks.get(number, number not in model.dependent))
        columns = {}
        for number in self._bounds:
            if number not in dependents and number not in fixed:
                key = (number, label if number in own else None)
                if key not in self._columns:
                    self._columns[key] = len(self._columns)
                    self._start.append(values[number])
                columns[number] = self._columns[key]
        return values, dependents, columns

    def _affine_map(self, values: list[float], dependents: dict[int, Form], columns: dict[int, int]) -> AffineMap:
        slopes = np.zeros((len(values), len(self._columns)))
        slopes[list(columns), list(columns.values())] = 1.0
        for number, form in dependents.items():
            for key, factor in form.items():
                if key in columns:
                    slopes[number, columns[key]] = factor
        at_zero = [0.0 if number in columns else value for number, value in enumerate(values)]
        return AffineMap(np.array(completed(at_zero, dependents)), slopes)

    @cached_property
    def moving(self) -> tuple[tuple[str, ...], AffineMap]:
        """The names and values of all that changes in the fit: the free parameters, then those that follow."""
        names, bases, rows = list(self.names), [0.0] * len(self.names), list(np.eye(len(self.names)))
        free = {number for number, _ in self._columns}
        for number in range(len(self._model.values)):
            forms: dict[tuple[float, bytes], tuple[str, AffineMap]] = {}
            for label, each in zip(self._labels, self.maps, strict=True):
                forms.setdefault((each.base[number], each.slopes[number].tobytes()), (label, each))
            for label, each in forms.values():
                if number not in free and each.slopes[number].any():
                    names.append(self._name(number, label if len(forms) > 1 else None))
                    bases.append(each.base[number])
                    rows.append(each.slopes[number])
        return tuple(names), AffineMap(np.array(bases), np.reshape(rows, (len(names), len(self.names))))

    def _limit_forms(self) -> list[Form]:
        """Every inequality, as a form that must not exceed zero."""
        forms = [relation.form for relation in self._model.relations if not relation.is_equality]
        shares = set()
        for experiment in self._experiments:
            shares |= {*experiment.tracer.share_formulae, *experiment.stagnant.values()}
            shares |= {share for mixture in experiment.pooled.values() for share in mixture.values()}
        for number, bounds in self._bounds.items():
            name = self._name(number)
            signed = self._model.values[number] < 0 or (self._model.balanced and name.endswith(".net"))
            lower, upper = bounds or (-math.inf if signed else 0.0, 1.0 if name in shares else math.inf)
            lower = max(lower, 0.0) if name.endswith(".pool") else lower
            forms += [
                {number: sign, CONSTANT: -sign * end} for sign, end in ((-1, lower), (1, upper)) if math.isfinite(end)
            ]
        return forms

    @cached_property
    def limits(self) -> tuple[Floats, Floats, tuple[Floats, Floats]]:
        """Lower and upper bounds, and A and b for A x <= b."""
        n = len(self.names)
        lower, upper = np.full(n, -np.inf), np.full(n, np.inf)
        general: dict[bytes, tuple[Floats, float]] = {}
        forms = self._limit_forms()
        for base, slopes in self._distinct_maps:
            for form in forms:
                keys = [key for key in form if key != CONSTANT]
                factors = np.array([form[key] for key in keys])
                row, limit = factors @ slopes[keys], -form.get(CONSTANT, 0.0) - factors @ base[keys]
                used = np.flatnonzero(np.abs(row) > 1e-12 * (np.abs(factors) @ np.abs(slopes[keys])))
                if len(used) == 1:
                    end = limit / row[used[0]] + 0.0
                    side, tighter = (upper, min) if row[used[0]] > 0 else (lower, max)
                    side[used[0]] = tighter(side[used[0]], end)
                elif len(used):
                    unit = np.zeros(n)
                    unit[used] = row[used] / (size := np.abs(row).max())
                    key = unit.round(12).tobytes()
                    general[key] = (unit, min(limit / size, general.get(key, (unit, np.inf))[1]))
        slack = SLACK * (np.abs(self.start) + 1e-3 * np.abs(self.start).max(initial=0))
        for name, start, low, high, margin in zip(self.names, self.start, lower, upper, slack, strict=True):
            if not low - margin <= start <= high + margin:
                raise InputError(f"{name} starts at {start:g}, outside its bounds {low:g} to {high:g}; change either")
        matrix = np.reshape([row for row, _ in general.values()], (len(general), n))
        return lower, upper, (matrix, np.array([limit for _, limit in general.values()]))
