"""Linear least squares under bounds and linear inequalities: one step of the optimiser."""

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import nnls

from pyisossa._kernels import Floats

RIDGE = 1e-13  # share of the diagonal that is added to it, so that rounding cannot make the matrix indefinite


class Polytope:
    """The steps with low <= step <= high and rows @ step <= limits."""

    def __init__(self, low: Floats, high: Floats, rows: Floats, limits: Floats) -> None:
        self._rows = rows
        self._limits = np.concatenate([-low, high, limits])
        # Few limits ever matter, so only those that some step has crossed go to the solver.
        self._crossed = np.zeros(len(self._limits), dtype=bool)

    def nearest(self, target: Floats, factor: Floats | None = None) -> Floats | None:
        """The step inside that minimises |factor @ (step - target)|, or None if none is found."""
        step: Floats | None = target
        while step is not None:
            crossed = np.concatenate([-step, step, self._rows @ step]) > self._limits
            if not (crossed if step is target else crossed & ~self._crossed).any():
                break
            self._crossed |= crossed
            step = self._least_distance(target, factor)
        return step

    def _least_distance(self, target: Floats, factor: Floats | None) -> Floats | None:
        """Minimises |y| subject to G y >= h through its dual, which is non-negative least squares.

        See Lawson and Hanson, Solving Least Squares Problems, chapter 23. Here y = factor @ (step - target).
        """
        size = len(target)
        bounded = np.flatnonzero(self._crossed[: 2 * size])
        rows = np.zeros((len(bounded), size))
        rows[np.arange(len(bounded)), bounded % size] = np.where(bounded < size, -1.0, 1.0)
        rows = np.concatenate([rows, self._rows[self._crossed[2 * size :]]])
        normals = rows.T if factor is None else lapack.dtrtrs(factor, rows.T, trans=1)[0]
        lengths = np.sqrt(np.einsum("ij,ij->j", normals, normals))
        excess = (rows @ target - self._limits[self._crossed]) / lengths
        unit = excess.max()
        if not unit > 0:
            return target.copy()
        dual = np.vstack([-normals / lengths, excess / unit])
        wanted = np.zeros(size + 1)
        wanted[-1] = 1.0
        try:
            misfit = dual @ nnls(dual, wanted, maxiter=30 * dual.shape[1])[0] - wanted
        except (RuntimeError, ValueError):
            return None
        if misfit[-1] > -1e-14:
            return None
        shift = -unit * misfit[:-1] / misfit[-1]
        return target + (shift if factor is None else lapack.dtrtrs(factor, shift)[0])


class DampedSteps:
    """Minimisers of |residuals + jacobian @ step|² + Σ (damping + friction) step² inside a polytope."""

    def __init__(self, jacobian: Floats, polytope: Polytope, friction: Floats | float = 0.0) -> None:
        self.jacobian = jacobian
        self._polytope = polytope
        self._normal = jacobian.T @ jacobian
        self._normal.flat[:: len(self._normal) + 1] += friction + RIDGE * self._normal.diagonal()
        self._damping = -1.0

    def solve(self, residuals: Floats, damping: float) -> Floats | None:
        if damping != self._damping:
            damped = self._normal.copy()
            damped.flat[:: len(damped) + 1] += damping
            self._factor, self._failed = lapack.dpotrf(damped)
            self._damping = damping
        if self._failed:
            return None
        free = lapack.dpotrs(self._factor, -(residuals @ self.jacobian))[0]
        return self._polytope.nearest(free, self._factor) if np.isfinite(free).all() else None
