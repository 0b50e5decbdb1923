"""Experiments that share all their parameter values, simulated together."""

import dataclasses
import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from pyisossa._engines.choice import make_engine
from pyisossa._engines.emu import EmuEngine
from pyisossa._engines.interface import Settings
from pyisossa._engines.probe import probe_slices
from pyisossa._errors import InputError
from pyisossa._kernels import Floats
from pyisossa._model.model import Model
from pyisossa._model.system import compile_system
from pyisossa._problem.experiment import Experiment
from pyisossa._problem.free import AffineMap
from pyisossa._problem.observation import ONE, Observer


class Batch:
    """Predicts the rows of its experiments, in order: each is a sum of coefficient × z[first] × z[second],
    where z is the engine's table of results, flattened.
    """

    def __init__(
        self,
        model: Model,
        experiments: Sequence[Experiment],
        observers: Sequence[Observer],
        values: AffineMap,
        settings: Settings,
    ) -> None:
        self._values = values
        self.columns = np.flatnonzero(values.slopes.any(axis=0))  # the free parameters that matter here
        self._seeds = np.ascontiguousarray(values.slopes[:, self.columns])
        recipes = {id(terms): terms for observer in observers for terms in observer.terms}
        terms = [term for recipe in recipes.values() for term in recipe]
        quantities = {q: number for number, q in enumerate(dict.fromkeys([ONE, *(term.weight for term in terms)]))}
        self._probes = list(dict.fromkeys(term.probe for term in terms if term.probe))
        tracers = list(dict.fromkeys(experiment.tracer for experiment in experiments))
        slices = probe_slices(model.network, self._probes)
        offsets = {probe: len(quantities) + place.start for probe, place in zip(self._probes, slices, strict=True)}
        n_outcomes = slices[-1].stop if slices else 0
        width = len(quantities) + len(tracers) * n_outcomes

        # In a balanced model only labels change, so anything else is read off at a time that is needed anyway.
        rows = [(tracers.index(e.tracer), row) for e in experiments for row in e.rows]
        row_terms = [recipe for observer in observers for recipe in observer.terms]
        timed = [not model.balanced or any(term.probe for term in recipe) for recipe in row_terms]
        times = sorted({row.time for (_, row), is_timed in zip(rows, timed, strict=True) if is_timed} or {math.inf})
        starts = {time: number * width for number, time in enumerate(times)}
        first, second, coefficients = [], [], []
        for (tracer, row), recipe in zip(rows, row_terms, strict=True):
            start = starts.get(row.time, 0)
            for coefficient, weight, probe, outcome in recipe:
                coefficients.append(coefficient)
                if probe is None:
                    first.append(start + quantities[weight])
                    second.append(0)
                else:
                    first.append(start + offsets[probe] + tracer * n_outcomes + outcome)
                    second.append(quantities[weight] and start + quantities[weight])
        self._first = np.array(first)
        self._second = np.array(second) if any(second) else None
        self._coefficients = None if set(coefficients) == {1.0} else np.array(coefficients)
        lengths = [len(recipe) for recipe in row_terms]
        self._row_starts = None if max(lengths) == 1 else np.cumsum([0, *lengths[:-1]])
        self._times = np.array(times)
        self._system = compile_system(model, tracers, list(quantities))
        self._engine, self.settings = make_engine(self._system, self._probes, self._times, settings)

    @cached_property
    def _exact_engine(self) -> EmuEngine:
        if isinstance(self._engine, EmuEngine):
            return self._engine
        return EmuEngine(self._system, self._probes, self._times, dataclasses.replace(self.settings, method="emu"))

    def _sum(self, terms: Floats) -> Floats:
        if self._coefficients is not None:
            terms = (terms.T * self._coefficients).T
        return terms if self._row_starts is None else np.add.reduceat(terms, self._row_starts)

    def _read(self, z: Floats) -> Floats:
        return self._sum(z[self._first] if self._second is None else z[self._first] * z[self._second])

    def predict(self, x: Floats) -> Floats:
        return self._read(self._engine.solve(self._values(x)).values.ravel())

    def predict_with_slopes(self, x: Floats) -> tuple[Floats, Floats]:
        """The predictions, and their derivatives in the free parameters of `columns`."""
        solution = self._exact_engine.solve(self._values(x), self._seeds)
        assert solution.sensitivities is not None
        z = solution.values.ravel()
        dz = solution.sensitivities.reshape(z.size, len(self.columns))
        slopes = dz[self._first]
        if self._second is not None:
            slopes = slopes * z[self._second, None] + dz[self._second] * z[self._first, None]
        return self._read(z), self._sum(slopes)

    def noise(self, x: Floats) -> Floats:
        """The standard error of each prediction; errors of several terms are added as if fully correlated."""
        solution = self._engine.solve(self._values(x))
        if self.settings.method == "ssa" and solution.standard_error is None:
            raise InputError("the SSA's noise can be measured only with replicates=2 or more")
        z = np.abs(solution.values.ravel())
        error = 0 * z if solution.standard_error is None else solution.standard_error.ravel()
        return self._read(z + error) - self._read(z)
