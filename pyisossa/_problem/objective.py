"""Weighted residuals and their exact Jacobian, for any optimiser or sampler."""

import copy
import dataclasses
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from pyisossa._engines.emu import EmuEngine
from pyisossa._engines.interface import Settings, checked_times
from pyisossa._errors import InputError, SolverError, unknown
from pyisossa._kernels import Floats
from pyisossa._model.model import Model
from pyisossa._model.system import Quantity, compile_system
from pyisossa._problem.batch import Batch
from pyisossa._problem.experiment import Experiment
from pyisossa._problem.free import FreeParameters, default_free, read_free
from pyisossa._problem.observation import Observer
from pyisossa._problem.scaling import ScaleFactors
from pyisossa._problem.splines import SplineModel, Splines
from pyisossa._run import DIRECTIONS


class Objective:
    """A model, its experiments, and the parameters to estimate.

    Parameters
    ----------
    free : names, or (lower, upper) bounds by name. By default: the model's own parameters and, if it is balanced,
        its free fluxes and pools. Parameters start at the model's values and, unless they are net fluxes or start
        below zero, stay at or above zero.
    splines : fit the fluxes as curves in time. Then `free` adds to their coefficients; by default it adds the
        initial size of each pool whose concentration is measured.
    settings : the options of `simulate`, such as method, rtol, omega, replicates and seed.
    """

    def __init__(
        self,
        model: Model,
        experiments: Experiment | Sequence[Experiment],
        free: Sequence[str] | Mapping[str, Any] | None = None,
        *,
        splines: Splines | Mapping[str, Any] | None = None,
        **settings: Any,
    ) -> None:
        self.experiments = tuple(experiments) if isinstance(experiments, Iterable) else (experiments,)
        if not (isinstance(model, Model) and {type(each) for each in self.experiments} == {Experiment}):
            raise InputError("a Problem takes a Model and then a list of Experiments")
        self.model = self._simulated = model
        self.labels = tuple(each.name or str(number) for number, each in enumerate(self.experiments, 1))
        if len(set(self.labels)) < len(self.labels):
            raise InputError("two experiments have the same name; give each its own")
        self.settings: Settings = _replaced(Settings(progress=False), settings)
        self._asked = None if free is None else read_free(free)
        if isinstance(splines, Mapping):
            splines = _replaced(Splines(), splines)
        if not isinstance(splines, Splines | None):
            raise InputError("`splines` must be a Splines, such as Splines() or Splines(knots=5)")
        self.splines = splines
        self._curves = None
        if self.splines is None:
            bounds = read_free(default_free(model, self.experiments)) if self._asked is None else self._asked
        else:
            self._curves = SplineModel(model, self.experiments, self.splines)
            self._simulated = self._curves.model
            bounds = (self._curves.measured_pools if self._asked is None else self._asked) | self._curves.free
        self._free = FreeParameters(self._simulated, self.experiments, self.labels, bounds, self._asked or ())
        self.names = self._free.names
        self.start = self._free.start.copy()
        self._observers = [
            Observer(self._simulated, each, f"the measurements of experiment {label}")
            for each, label in zip(self.experiments, self.labels, strict=True)
        ]
        self._read_data()
        self._batches  # noqa: B018  (compiles now, so that mistakes are reported here)

    def _read_data(self) -> None:
        rows = [row for experiment in self.experiments for row in experiment.rows]
        self.n_data = len(rows)
        self._measured = np.array([row.value for row in rows])
        self._sd = np.array([row.sd for row in rows])
        self._spans: list[range] = []
        scaled: dict[Any, list[int]] = defaultdict(list)
        renormalised = []
        for experiment, observer in zip(self.experiments, self._observers, strict=True):
            first = self._spans[-1].stop if self._spans else 0
            self._spans.append(range(first, first + len(experiment.rows)))
            renormalised += [[first + number for number in group] for group in observer.renormalised]
            for number, row in enumerate(experiment.rows, first):
                if row.scale:  # one factor for a spectrum, or for a whole time course of anything else
                    key = row.distribution if row.kind == "fraction" else (row.id, row.kind, row.replicate)
                    scaled[first, key].append(number)
        self.n_scale_factors = len(scaled)
        self._scalings = [
            ScaleFactors(groups, self._measured, self._sd, fitted)
            for groups, fitted in ((list(scaled.values()), True), (renormalised, False))
            if groups
        ]

    @cached_property
    def _batches(self) -> list[tuple[Batch, Any]]:
        """Each batch, with the rows that it predicts."""
        members = defaultdict(list)
        for number, kind in enumerate(self._free.kinds):
            members[kind].append(number)
        batches = []
        for index, numbers in enumerate(members.values()):
            experiments, observers = [self.experiments[n] for n in numbers], [self._observers[n] for n in numbers]
            seed = (self.settings.seed or 0) * len(members) + index
            settings = dataclasses.replace(self.settings, seed=seed)
            batch = Batch(self._simulated, experiments, observers, self._free.maps[numbers[0]], settings)
            batches.append((batch, np.concatenate([self._spans[number] for number in numbers])))
        return batches

    @property
    def stochastic(self) -> bool:
        return any(batch.settings.method == "ssa" for batch, _ in self._batches)

    @property
    def lower(self) -> Floats:
        return self._free.limits[0].copy()

    @property
    def upper(self) -> Floats:
        return self._free.limits[1].copy()

    @cached_property
    def inequalities(self) -> tuple[Floats, Floats]:
        """A and b, such that A @ x <= b must hold beside the bounds."""
        return self._free.limits[2]

    def _checked(self, x: Any) -> Floats:
        if hasattr(x, "keys") and set(self.names) <= set(x.keys()):
            x = [x[name] for name in self.names]
        x = np.asarray(() if isinstance(x, Mapping) else x, dtype=float)
        if x.shape != (len(self.names),):
            raise InputError(f"x must hold one number for each of the {len(self.names)} free parameters in `names`")
        return x

    def _predicted(self, x: Floats) -> Floats:
        if len(self._batches) == 1:
            return self._batches[0][0].predict(x)
        predicted = np.empty(self.n_data)
        for batch, rows in self._batches:
            predicted[rows] = batch.predict(x)
        return predicted

    def _scaled(self, predicted: Floats, slopes: Floats | None = None) -> Floats:
        if not math.isfinite(predicted.sum()):
            rows = [row for experiment in self.experiments for row in experiment.rows]
            culprit = rows[int(np.argmin(np.isfinite(predicted)))]
            raise SolverError(f"the prediction of {culprit.describe()} is not a number; is its pool empty?")
        for scaling in self._scalings:
            scaling.apply(predicted, slopes)
        return predicted

    def _penalties(self, x: Floats, slopes: bool = False) -> list[tuple[Floats, Floats]]:
        """The smoothness penalty's residuals and slopes, for each set of fluxes that can differ."""
        assert self._curves is not None
        fluxes = self._curves.coefficient_numbers
        maps = {each.slopes[fluxes].tobytes(): each for each in self._free.maps}.values()
        return [self._curves.penalty(each(x), each.slopes[:, : len(x) * slopes]) for each in maps]

    def residuals(self, x: Any) -> Floats:
        """(simulated - measured) / sd for each measurement, then any smoothness penalty."""
        x = self._checked(x)
        residuals = (self._scaled(self._predicted(x)) - self._measured) / self._sd
        if self._curves is None:
            return residuals
        return np.concatenate([residuals, *(penalty for penalty, _ in self._penalties(x))])

    def jacobian(self, x: Any) -> Floats:
        """d residuals / d x. It always comes from the EMU engine, whichever engine gives the residuals."""
        x = self._checked(x)
        if len(self._batches) == 1 and len(self._batches[0][0].columns) == len(x):
            predicted, slopes = self._batches[0][0].predict_with_slopes(x)
        else:
            predicted, slopes = np.empty(self.n_data), np.zeros((self.n_data, len(x)))
            for batch, rows in self._batches:
                predicted[rows], slopes[np.ix_(rows, batch.columns)] = batch.predict_with_slopes(x)
        self._scaled(predicted, slopes)
        slopes /= self._sd[:, None]
        return slopes if self._curves is None else np.vstack([slopes, *(rows for _, rows in self._penalties(x, True))])

    def noise(self, x: Any) -> Floats:
        """The standard error that the SSA adds to each residual; zero for a deterministic engine."""
        x = self._checked(x)
        noise = np.zeros(self.n_data)
        for batch, rows in self._batches:
            noise[rows] = batch.noise(x)
        if self._scalings:
            predicted = self._predicted(x)
            noise *= np.abs(self._scaled(predicted.copy())) / np.where(predicted == 0, 1.0, np.abs(predicted))
        extra = 0 if self._curves is None else sum(len(penalty) for penalty, _ in self._penalties(x))
        return np.concatenate([noise / self._sd, np.zeros(extra)])

    def predict(self, x: Any = None) -> pd.DataFrame:
        """Each measurement beside its simulation: `value` before scale factors, and `fitted` after them."""
        value = self._predicted(self._free.start if x is None else self._checked(x))
        fitted = self._scaled(value.copy())
        tables = [
            each.table.assign(experiment=label) for each, label in zip(self.experiments, self.labels, strict=True)
        ]
        names = ["experiment", "id", "species", "kind", "time", "mass", "replicate"]
        table = pd.concat([each[names] for each in tables], ignore_index=True)
        residual = (fitted - self._measured) / self._sd
        return table.assign(value=value, fitted=fitted, measured=self._measured, sd=self._sd, residual=residual)

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """The free parameters, then those that follow from them."""
        return self._free.moving[0]

    @property
    def parameter_slopes(self) -> Floats:
        return self._free.moving[1].slopes

    def parameter_values(self, x: Any) -> Floats:
        return self._free.moving[1](self._checked(x))

    def _find_experiment(self, experiment: int | str) -> int:
        if experiment in self.labels:
            return self.labels.index(str(experiment))
        if experiment not in range(len(self.labels)):
            raise InputError(unknown("experiment", experiment, self.labels))
        return int(experiment)

    def fluxes(
        self, x: Any, times: Any, experiment: int | str = 0, direction: str = "net", slopes: bool = False
    ) -> Any:
        """Fluxes by (time, reaction); with `slopes`, also their derivatives by (time, reaction, free parameter)."""
        if direction not in DIRECTIONS:
            raise InputError(unknown("direction", direction, DIRECTIONS))
        values = self._free.maps[self._find_experiment(experiment)]
        distinct, rows = np.unique(checked_times(times), return_inverse=True)
        system = compile_system(self._simulated, (), [Quantity(direction, name) for name in self.model.reactions])
        engine = EmuEngine(system, (), distinct, self.settings)
        solution = engine.solve(values(self._checked(x)), values.slopes if slopes else None)
        if solution.sensitivities is None:
            return solution.values[rows]
        return solution.values[rows], solution.sensitivities[rows]

    def model_at(self, x: Any, experiment: int | str = 0) -> Model:
        """The model with these values of the free parameters, as it is in one experiment."""
        return self._simulated.with_values(self._free.maps[self._find_experiment(experiment)](self._checked(x)))

    def with_measured(self, values: Any) -> Self:
        """The same problem with other data: one value for each row of `predict`."""
        values = np.asarray(values, dtype=float)
        if values.shape != (self.n_data,) or not np.isfinite(values).all():
            raise InputError(f"give one finite value for each of the {self.n_data} measurements")
        twin = copy.copy(self)
        twin._batches = self._batches
        twin.experiments = tuple(
            e.with_values(values[span]) for e, span in zip(self.experiments, self._spans, strict=True)
        )
        twin._read_data()
        return twin

    def with_settings(self, **settings: Any) -> Self:
        """The same problem with other options of `simulate`."""
        twin = copy.copy(self)
        twin.settings = _replaced(self.settings, settings)
        return twin

    def refinements(self) -> Iterator[Self]:
        """The problem with each set of knots that a fit may try, its own first; or itself, if there is no choice."""
        if not self.chooses_knots:
            yield self
            return
        assert self._curves is not None
        present, *finer = self._curves.placings
        twin = copy.copy(self)
        twin.splines, twin._batches = present, self._batches
        yield twin
        for splines in finer:
            yield type(self)(self.model, self.experiments, self._asked, splines=splines, **vars(self.settings))

    @property
    def chooses_knots(self) -> bool:
        return self.splines is not None and self.splines.knots is None

    @property
    def spline_intervals(self) -> int:
        return 0 if self._curves is None else self._curves.n_intervals

    def to_dict(self) -> dict[str, Any]:
        """The keywords that build this problem again, beside its model and experiments."""
        usual = Settings(progress=False)
        names = [field.name for field in dataclasses.fields(Settings) if field.name != "executor"]
        keywords = {n: getattr(self.settings, n) for n in names if getattr(self.settings, n) != getattr(usual, n)}
        if self._asked is not None:
            keywords["free"] = {
                name: bounds and [end if math.isfinite(end) else None for end in bounds]
                for name, bounds in self._asked.items()
            }
        if self._curves is not None:
            splines: Any = self.splines if self.chooses_knots else self._curves.placings[0]
            keywords["splines"] = dataclasses.asdict(splines)
        return keywords

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(self.__getstate__(), settings=self.settings)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "_batches"}
        return state | {"settings": dataclasses.replace(self.settings, executor=None)}

    def __repr__(self) -> str:
        counts = (
            f"{self.n_data} measurements in {len(self.experiments)} experiment(s), {len(self.names)} free parameters"
        )
        return f"<{type(self).__name__}: {counts}>"


def _replaced(present: Any, changes: Mapping[str, Any]) -> Any:
    """A dataclass of options with some of them changed."""
    known = [field.name for field in dataclasses.fields(present)]
    for name in changes:
        if name not in known:
            raise InputError(unknown("option", name, known))
    return dataclasses.replace(present, **changes)
