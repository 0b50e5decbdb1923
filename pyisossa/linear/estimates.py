"""The estimates that are linear in the rates: schemes 1 and 2 of Astola et al., and the integral form."""

from functools import cached_property

import numpy as np

from pyisossa._errors import InputError, SolverError, listed
from pyisossa._kernels import Floats
from pyisossa.linear.layout import Dip, Layout
from pyisossa.linear.smoothing import curves, derivative_times

MOST_CUTTING_ROUNDS = 30
RIDGE = 1e-13  # on columns of length 1: picks the smallest of equally good solutions
GAUSS_PLACES, GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(4)

Equations = tuple[Floats, Floats]  # A and b of A x ≈ b


class LinearForms:
    """The model's equations with smoothed concentrations put in for the true ones."""

    def __init__(self, layout: Layout, derivatives: str) -> None:
        self.layout, self.network, self.courses = layout, layout.network, layout.courses
        if hidden := self.courses.hidden_sources:
            raise InputError(
                f"{listed(hidden)} must be measured at two times or more for this method, which puts "
                'concentrations into the rates; use method="trajectory"'
            )
        self.samples = self.courses.samples
        self.curves = curves(self.samples, derivatives)
        self.times = derivative_times(self.samples.times, derivatives)

    def drivers(self, times: Floats) -> Floats:
        """(time, edge): the concentration that multiplies each rate, which is 1 for an influx."""
        return np.column_stack([self.curves(times).clip(min=0), np.ones(len(times))])[:, self.network.sources]

    @cached_property
    def _covered(self) -> np.ndarray:
        """(time, species or outside): whether a curve has samples on both sides, and so is no extrapolation."""
        seen, sampled = self.samples.weights > 0, self.samples.times[:, None]
        first, last = np.where(seen, sampled, np.inf).min(axis=0), np.where(seen, sampled, -np.inf).max(axis=0)
        inside = (first <= self.times[:, None]) & (self.times[:, None] <= last) & (first < last)
        return np.column_stack([inside, np.ones(len(self.times), bool)])

    def _with_initial(self, design: Floats, target: Floats) -> Equations:
        """Add equations that set each unknown initial value to its curve's."""
        fitted = self.layout.fitted_initial
        full = np.zeros((len(design) + len(fitted), self.layout.size))
        full[: len(design), : design.shape[1]] = design
        full[len(design) :, design.shape[1] :] = np.eye(len(fitted))
        return full, np.concatenate([target, self.curves(self.courses.start)[fitted]])

    def pointwise_rates(self) -> Floats:
        """(time, edge): the rates that give the derivatives at each time; NaN where the data do not say.

        In a tree fed at its root this is k = (the sum of dX/dt over the subtree below the edge) / X of its source.
        """
        network, measured = self.network, self.courses.has_curve
        looped = network.on_loops(measured)
        if looped.any():
            raise InputError(
                f"pointwise inversion needs a tree, but {listed(np.array(network.names)[looped].tolist())} form a loop "
                "(direction aside, and counting the outside and unmeasured species as one node), so flux around it "
                'changes no concentration at any one time; use method="trajectory"'
            )
        inverse = np.linalg.pinv(network.stoichiometry[measured])
        fluxes = self.curves(self.times, nu=1)[:, measured] @ inverse.T
        drivers = self.drivers(self.times)
        guessed = ~self._covered[:, :-1][:, measured] @ (np.abs(inverse.T) > 1e-9)
        known = ~guessed & self._covered[:, network.sources] & (drivers > 1e-9 * drivers.max(axis=0))
        return np.divide(fluxes, drivers, out=np.full_like(fluxes, np.nan), where=known)

    def pointwise(self) -> Equations:
        """Scheme 1. The error of flux / X goes as 1 / X, so each estimate is weighted by X."""
        rates, layout = self.pointwise_rates(), self.layout
        time, edge = np.nonzero(~np.isnan(rates))
        weights = self.drivers(self.times)[time, edge]
        design = layout.basis(self.times)[time] * (edge[:, None] == layout.edge_of) * weights[:, None]
        return self._with_initial(design, rates[time, edge] * weights)

    def derivative(self) -> Equations:
        """Scheme 2: dX/dt = S (k X) at each time, equation 9 with the polynomials of equation 14."""
        layout, network, covered = self.layout, self.network, self._covered
        guessed = ~covered[:, network.sources] @ (network.stoichiometry.T != 0)
        time, species = np.nonzero(covered[:, :-1] & ~guessed)
        weights = np.bincount(self.courses.species, 1 / self.courses.sd)[species] / self.samples.counts[species]
        fluxes = layout.basis(self.times) * self.drivers(self.times)[:, layout.edge_of]
        design = network.stoichiometry[:, layout.edge_of][species] * fluxes[time]
        return self._with_initial(design * weights[:, None], self.curves(self.times, nu=1)[time, species] * weights)

    def integral(self) -> Equations:
        """X(t) = X(0) + the integral of S (k X) for each measurement (Dattner and Klaassen, 2015)."""
        layout, courses = self.layout, self.courses
        ends = np.union1d(self.curves.t, self.samples.times)
        halves = np.diff(ends)[:, None] / 2
        inner = (ends[:-1, None] + halves * (1 + GAUSS_PLACES)).ravel()
        fluxes = layout.basis(inner) * self.drivers(inner)[:, layout.edge_of]
        pieces = halves * (GAUSS_WEIGHTS @ fluxes.reshape(len(halves), len(GAUSS_WEIGHTS), -1))
        passed = np.vstack([np.zeros(layout.n_coefficients), pieces.cumsum(axis=0)])
        design = np.hstack(
            [
                self.network.stoichiometry[:, layout.edge_of][courses.species]
                * passed[ends.searchsorted(courses.times)],
                courses.species[:, None] == layout.fitted_initial,
            ]
        )
        target = courses.values - np.nan_to_num(courses.initial)[courses.species]
        return design / courses.sd[:, None], target / courses.sd


def solve_non_negative(layout: Layout, design: Floats, target: Floats) -> Floats:
    """Least squares with every rate non-negative over the whole interval.

    That is infinitely many linear constraints. Each round adds those at the dips of the last solution.
    """
    from pyisossa._fitting.quadratic import DampedSteps, Polytope

    lengths = np.linalg.norm(design, axis=0)
    scale = (np.linalg.norm(target) or 1.0) / np.where(lengths > 0, lengths, lengths.max() or 1.0)
    design, target = (part / (np.linalg.norm(target) or 1.0) for part in (design * scale, target))
    low, high = np.where(layout.is_bounded, 0, -np.inf), np.full(layout.size, np.inf)
    dips: list[Dip] = []
    for _ in range(MOST_CUTTING_ROUNDS):
        floors = Polytope(low, high, -layout.floor_rows(dips) * scale, np.zeros(len(dips)))
        solution = DampedSteps(design, floors).solve(-target, RIDGE)
        if solution is None:
            raise SolverError("found no non-negative rates; lower the degree or allow fewer edges")
        x = solution * scale
        if not (new := layout.dips(x)):
            break
        dips += new
    return layout.lifted(x)
