"""Measured concentrations over time, checked and matched to a network."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from pyisossa._errors import InputError, listed, unknown
from pyisossa._kernels import Floats
from pyisossa._model.expression import is_number
from pyisossa.linear.network import FirstOrderNetwork
from pyisossa.linear.smoothing import Samples
from pyisossa.linear.tables import Readings

NOISE_MODELS = ("constant", "relative")
RELATIVE_FLOOR = 0.05  # of a species' largest value: below this, relative noise is taken to stop falling
EXACT_WEIGHT = 1e4  # how much more a given initial value counts than a measurement, in smoothing


class TimeCourses:
    """One entry of `times`, `species`, `values` and `sd` for each measurement.

    Unless `sd_is_given`, `sd` holds only the relative sizes of the errors. `initial` is NaN where it is to be fitted.
    """

    def __init__(
        self,
        network: FirstOrderNetwork,
        readings: Readings,
        initial: Mapping[str, float | None] | None,
        initial_time: float | None,
        noise_model: str,
    ) -> None:
        if noise_model not in NOISE_MODELS:
            raise InputError(unknown("noise model", noise_model, NOISE_MODELS))
        if not isinstance(initial, Mapping | None):
            raise InputError('give `initial` by species, as in {"A": 100, "B": 0}')
        self.network = network
        numbers = _species_numbers(network, readings.names)[readings.codes]
        kept = numbers >= 0
        self.species, self.times, self.values = numbers[kept], readings.times[kept], readings.values[kept]
        self.is_measured = np.bincount(self.species, minlength=network.outside) > 0
        self.initial = self._initial_values(initial or {})
        if initial_time is None:
            initial_time = 0.0 if any(value is not None for value in (initial or {}).values()) else self.times.min()
        if not is_number(initial_time) or initial_time > self.times.min():
            raise InputError(
                f"initial_time is {initial_time!r}; set it to the time of the initial values, "
                f"no later than the first measurement ({self.times.min():g})"
            )
        self.start, self.end = float(initial_time), float(self.times.max())
        self.duration = self.end - self.start
        if not self.duration:
            raise InputError("rates need concentrations at two times or more")
        self.sd_is_given = readings.sd is not None
        if readings.sd is not None:
            self.sd = readings.sd[kept]
            if not (self.sd > 0).all():
                row = int(np.argmin(self.sd > 0))
                raise InputError(
                    f"the sd of {network.species[self.species[row]]} at time {self.times[row]:g} is {self.sd[row]:g}; "
                    "give every value a positive sd, or drop the column"
                )
        else:
            self.sd = self._relative_errors() if noise_model == "relative" else np.ones(len(self.values))

    def _initial_values(self, given: Mapping[str, Any]) -> Floats:
        network = self.network
        is_source = np.isin(np.arange(network.outside), network.sources)
        # An unmeasured end product changes nothing that is seen, so it may as well start from zero.
        values = np.where(self.is_measured | is_source, np.nan, 0.0)
        for name, value in given.items():
            if value is not None and not (is_number(value) and value >= 0):
                raise InputError(f"the initial value of {name} must be 0 or more, or None to fit it, not {value!r:.80}")
            values[network.find(name)] = np.nan if value is None else value
        hidden = [network.species[i] for i in np.flatnonzero(is_source & ~self.is_measured)]
        if open_ended := [name for name in hidden if name not in given]:
            raise InputError(
                f"the table has no values of {listed(open_ended)}; add them, or give `initial` values (None fits one)"
            )
        return values

    def _relative_errors(self) -> Floats:
        largest = np.zeros(self.network.outside)
        np.maximum.at(largest, self.species, np.abs(self.values))
        largest[largest == 0] = largest.max() or 1.0
        # Replicates share a weight, or low readings would count for more than high ones.
        cells = np.unique(self.times, return_inverse=True)[1] * self.network.outside + self.species
        means = np.bincount(cells, self.values)[cells] / np.bincount(cells)[cells]
        return np.hypot(means, RELATIVE_FLOOR * largest[self.species])

    @cached_property
    def samples(self) -> Samples:
        """What a smoother sees: the measurements, and the given initial values of the measured species."""
        n_species = self.network.outside
        known = np.flatnonzero(~np.isnan(self.initial) & self.is_measured)
        times, rows = np.unique(np.concatenate([[self.start], self.times]), return_inverse=True)
        weights, totals = np.zeros((2, len(times), n_species))
        np.add.at(weights, (rows[1:], self.species), self.sd**-2)
        np.add.at(totals, (rows[1:], self.species), self.sd**-2 * self.values)
        means = np.divide(totals, weights, out=totals, where=weights > 0)
        scatter = np.bincount(self.species, ((self.values - means[rows[1:], self.species]) / self.sd) ** 2, n_species)
        counts = np.bincount(self.species, minlength=n_species).astype(float)
        counts[known] += weights[0, known] == 0
        means[0, known], weights[0, known] = self.initial[known], EXACT_WEIGHT * weights[:, known].max(axis=0)
        return Samples(times, means, weights, scatter.astype(float), counts)

    @cached_property
    def has_curve(self) -> np.ndarray:
        """By species: whether it is known at two times or more."""
        return (self.samples.weights > 0).sum(axis=0) > 1

    @property
    def hidden_sources(self) -> list[str]:
        """The species that drive a rate but have no curve."""
        return [self.network.species[i] for i in np.flatnonzero(~self.has_curve) if i in self.network.sources]


def _species_numbers(network: FirstOrderNetwork, names: list[str]) -> np.ndarray:
    """Each name's place in the network, or -1. Other species are left out, unless one may be a misspelling."""
    places = {name: number for number, name in enumerate(network.species)}
    strangers = [name for name in names if name not in places]
    absent = sorted(places.keys() - set(names))
    if strangers and absent:
        raise InputError(
            f"the table has {listed(strangers)}, which the network lacks, and lacks {listed(absent)}, which the "
            "network has; correct the names, or drop those rows from the table"
        )
    return np.array([places.get(name, -1) for name in names])
