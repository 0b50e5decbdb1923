"""The unknowns of a fit as one vector: each edge's coefficients, then the initial values that are not given."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pyisossa._errors import InputError
from pyisossa._kernels import Floats
from pyisossa.linear.courses import TimeCourses
from pyisossa.linear.network import FirstOrderNetwork
from pyisossa.linear.polynomials import Polynomials, check_degrees, polynomials

MAX_UNKNOWNS = 5_000
DIP_TOLERANCE = 1e-6  # a dip below zero this small, relative to the rate, is simply lifted


class Dip(NamedTuple):
    """A place, from 0 to 1 along the interval, where an edge's rate needs holding at or above zero."""

    edge: int
    place: float


class Layout:
    def __init__(
        self, network: FirstOrderNetwork, courses: TimeCourses, degree: int, influx_degree: int, signed_influx: bool
    ) -> None:
        check_degrees(degree, influx_degree)
        self.network = network
        self.courses = courses
        self.degrees = np.where(network.is_influx, influx_degree, degree)
        if (intervals := len(courses.samples.times) - 1) <= self.degrees.max():
            raise InputError(
                f"a rate of degree {self.degrees.max()} needs concentrations at {self.degrees.max() + 2} times, but "
                f"there are {intervals + 1}; set degree={intervals - 1}"
            )
        self.signed = network.is_influx & signed_influx
        self.first = np.concatenate([[0], np.cumsum(self.degrees + 1)])
        self.edge_of = np.repeat(np.arange(len(self.degrees)), self.degrees + 1)
        self.n_coefficients = len(self.edge_of)
        self.fitted_initial = np.flatnonzero(np.isnan(courses.initial))
        self.size = self.n_coefficients + len(self.fitted_initial)
        if self.size > MAX_UNKNOWNS:
            raise InputError(
                f"the fit has {self.size:,} unknowns, over the limit of {MAX_UNKNOWNS:,}; "
                "lower the degree or allow fewer edges"
            )
        self.is_bounded = np.concatenate([~self.signed[self.edge_of], np.ones(len(self.fitted_initial), bool)])
        self._groups = [(polynomials(d), np.flatnonzero(self.degrees == d)) for d in sorted(set(self.degrees.tolist()))]

    def groups(self) -> Iterator[tuple[Polynomials, np.ndarray, np.ndarray]]:
        """For each degree in use: its polynomials, its edges, and their coefficients' places (edge, coefficient)."""
        for family, edges in self._groups:
            yield family, edges, self.first[edges, None] + np.arange(family.degree + 1)

    def basis(self, times: Floats) -> Floats:
        """(time, coefficient): the weight of each coefficient in its own edge's rate."""
        places = (times - self.courses.start) / self.courses.duration
        weights = np.empty((len(times), self.n_coefficients))
        for family, _, columns in self.groups():
            weights[:, columns] = family.basis(places)[:, None]
        return weights

    def rates(self, x: Floats, times: Floats) -> Floats:
        """(time, edge)"""
        return np.add.reduceat(self.basis(times) * x[: self.n_coefficients], self.first[:-1], axis=1)

    def initial(self, x: Floats) -> Floats:
        values = self.courses.initial.copy()
        values[self.fitted_initial] = x[self.n_coefficients :]
        return values

    def shapes(self) -> Floats:
        """The square matrix from x to each rate's mean, at `first[edge]`, followed by the sizes of its shapes."""
        matrix = np.eye(self.size)
        for family, _, columns in self.groups():
            matrix[columns[:, :, None], columns[:, None, :]] = family.to_shapes
        return matrix

    def _lowest(self, x: Floats) -> tuple[Floats, Floats]:
        places, depths = np.zeros((2, len(self.degrees)))
        for family, edges, columns in self.groups():
            if family.degree > 1 and (x[columns] @ family.to_bernstein.T).min() < 0:
                places[edges], values = family.lowest(x[columns])
                depths[edges] = np.maximum(-values, 0) * ~self.signed[edges]
        return places, depths

    def dips(self, x: Floats) -> list[Dip]:
        """The lowest point of each rate that goes clearly below zero."""
        places, depths = self._lowest(x)
        sizes = np.maximum.reduceat(np.abs(x[: self.n_coefficients]), self.first[:-1])
        negligible = DIP_TOLERANCE * np.maximum(sizes, 1e-3 / self.courses.duration)
        return [Dip(int(edge), float(places[edge])) for edge in np.flatnonzero(depths > negligible)]

    def floor_rows(self, dips: Sequence[Dip]) -> Floats:
        """The matrix that gives the rate at each dip from x."""
        rows = np.zeros((len(dips), self.size))
        for row, (edge, place) in zip(rows, dips, strict=True):
            row[self.first[edge] : self.first[edge + 1]] = polynomials(int(self.degrees[edge])).basis(np.array(place))
        return rows

    def lifted(self, x: Floats) -> Floats:
        """x with each rate raised just enough to be nowhere negative."""
        x = np.where(self.is_bounded, np.maximum(x, 0), x)
        x[: self.n_coefficients] += self._lowest(x)[1][self.edge_of]
        return x
