"""Rates as polynomials in time, each given by its values at a few times."""

from functools import cache
from math import comb
from numbers import Integral

import numpy as np
from numpy.polynomial import legendre, polynomial

from pyisossa._errors import InputError
from pyisossa._kernels import Floats

MAX_DEGREE = 6


class Polynomials:
    """Polynomials of one degree on [0, 1], with their values at the Chebyshev-Lobatto nodes as coefficients."""

    def __init__(self, degree: int) -> None:
        self.degree = degree
        self.nodes = np.round((1 - np.cos(np.linspace(0, np.pi, degree + 1))) / 2, 12)
        self.to_powers = np.linalg.inv(polynomial.polyvander(self.nodes, degree))
        # A polynomial lies above its least Bernstein coefficient.
        bernstein = [comb(degree, i) * self.nodes**i * (1 - self.nodes) ** (degree - i) for i in range(degree + 1)]
        self.to_bernstein = np.linalg.inv(np.transpose(bernstein))
        # Orthonormal Legendre coefficients: the mean, then each shape's root-mean-square size.
        norms = np.sqrt(2 * np.arange(degree + 1) + 1)
        self.to_shapes = np.linalg.inv(legendre.legvander(2 * self.nodes - 1, degree) * norms)

    def basis(self, places: Floats) -> Floats:
        """The weight of each coefficient (last axis) in the value at each place."""
        return places[..., None] ** np.arange(self.degree + 1) @ self.to_powers

    def lowest(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """Where on [0, 1] each polynomial (one a row) is lowest, and its value there."""
        places = np.tile([0.0, 1.0], (len(coefficients), 1))
        if self.degree > 1:
            slope = coefficients @ self.to_powers[1:].T * np.arange(1, self.degree + 1)
            # A leading coefficient of zero would put a root at infinity; any far-off root does as well.
            least = 1e-10 * np.abs(slope).max(axis=1) + 1e-300
            leading = np.where(np.abs(slope[:, -1]) < least, least, slope[:, -1])
            companion = np.tile(np.eye(self.degree - 1, k=-1), (len(coefficients), 1, 1))
            companion[:, 0] = -slope[:, -2::-1] / leading[:, None]
            places = np.hstack([places, np.linalg.eigvals(companion).real.clip(0, 1)])
        values = np.einsum("rpc,rc->rp", self.basis(places), coefficients)
        best = np.arange(len(values)), values.argmin(axis=1)
        return places[best], values[best]


@cache
def polynomials(degree: int) -> Polynomials:
    return Polynomials(degree)


def check_degrees(degree: int, influx_degree: int) -> None:
    for name, value in (("degree", degree), ("influx_degree", influx_degree)):
        if not isinstance(value, Integral) or not 0 <= value <= MAX_DEGREE:
            raise InputError(f"{name} must be a whole number from 0 to {MAX_DEGREE}, not {value!r:.80}")
