"""Where the parameters may go, and the coordinates in which they move there."""

from typing import Any

import numpy as np
from scipy.optimize import linprog

from pyisossa._errors import InputError
from pyisossa._fitting.interface import Fittable
from pyisossa._fitting.quadratic import Polytope
from pyisossa._kernels import Floats

# Parameters with these endings share a unit, so that each tells the likely size of the others.
KINDS = ((".net", ".exchange"), (".pool",))
CLEARANCE = 1e-12  # kept from each inequality, relative to its terms, so that rounding cannot cross it
ROUNDING = 1e-14
APPROACH = 0.99  # the share of its distance to an inequality that one step may use
LONGEST_LOG_STEP = 2.5


class Region:
    """lower <= x <= upper and rows @ x <= limits, with each parameter's `typical` size.

    A non-negative parameter is `logarithmic` unless it shares an inequality, which would then be curved.
    """

    def __init__(self, problem: Fittable, start: Floats | None = None) -> None:
        self.lower, self.upper = np.array(problem.lower, dtype=float), np.array(problem.upper, dtype=float)
        rows, limits = (np.asarray(part, dtype=float) for part in problem.inequalities)
        rows = rows.reshape(len(limits), len(self.lower))
        terms = np.count_nonzero(rows, axis=1)
        for row, column in zip(*np.nonzero(rows * (terms == 1)[:, None]), strict=True):
            bound = limits[row] / rows[row, column] + 0.0
            if rows[row, column] > 0:
                self.upper[column] = min(self.upper[column], bound)
            else:
                self.lower[column] = max(self.lower[column], bound)
        self.rows, self.limits = rows[terms > 1], limits[terms > 1]
        self._row_sizes = np.abs(self.rows)
        self.logarithmic = (self.lower >= 0) & ~self.rows.any(axis=0)
        self.has_peers = np.array([name.endswith(sum(KINDS, ())) for name in problem.names], dtype=bool)
        self.typical = self._typical(problem.names, np.abs(problem.start if start is None else start))

    def _typical(self, names: tuple[str, ...], sizes: Floats) -> Floats:
        typical = sizes.astype(float)
        for endings in KINDS:
            peers = np.array([name.endswith(endings) for name in names], dtype=bool)
            # Exchange fluxes may be all but infinite, so the net fluxes speak for both.
            known = [size for name, size in zip(names, sizes, strict=True) if size and name.endswith(endings[0])]
            if known:
                typical[peers] = np.maximum(sizes[peers], np.quantile(known, 0.75))
        shared = self.rows.any(axis=0)
        if (typical[shared] > 0).any():
            typical[shared] = np.maximum(typical[shared], 0.1 * typical[shared].mean())
        return np.where(typical > 0, typical, np.clip(self.upper - self.lower, 1e-100, 1.0))

    def sizeable(self, x: Floats) -> Any:
        return self.logarithmic & (x >= 0.01 * self.typical)

    def _slack(self, x: Floats) -> tuple[Floats, Floats]:
        """Each inequality's distance from its limit, and the size of its terms."""
        return self.limits - self.rows @ x, self._row_sizes @ np.abs(x) + np.abs(self.limits)

    def _meets_inequalities(self, x: Floats) -> bool:
        if not len(self.limits):
            return True
        slack, size = self._slack(x)
        return bool((slack >= -ROUNDING * size).all())

    def contains(self, x: Floats) -> bool:
        return bool((x >= self.lower).all() and (x <= self.upper).all()) and self._meets_inequalities(x)

    def nearest(self, x: Floats) -> Floats | None:
        """x if it is inside, or else the nearest point that is."""
        x = np.minimum(np.maximum(x, self.lower), self.upper)
        # The second round removes the first one's rounding. The last allows for a region without an interior.
        for clearance in (CLEARANCE, CLEARANCE, 0.0):
            if self._meets_inequalities(x):
                return x
            scale = np.maximum(np.abs(x), 0.1 * self.typical)
            room = self._slack(x)[0] - clearance * (self._row_sizes @ scale)
            polytope = Polytope((self.lower - x) / scale, (self.upper - x) / scale, self.rows * scale, room)
            step = polytope.nearest(np.zeros(len(x)))
            if step is not None:
                x = np.clip(x + scale * step, self.lower, self.upper)
        return x if self._meets_inequalities(x) else None

    def entered(self, x: Floats) -> Floats:
        inside = self.nearest(x)
        if inside is None:
            raise InputError("no parameter values meet both the bounds and the constraints; loosen one of them")
        return inside

    def span(self, x: Floats, direction: Floats) -> tuple[float, float]:
        """The least and greatest t for which x + t direction is inside."""
        rates = np.concatenate([-direction, direction, self.rows @ direction])
        room = np.maximum(np.concatenate([x - self.lower, self.upper - x, self._slack(x)[0]]), 0.0)
        back, forth = rates < 0, rates > 0
        return (room[back] / rates[back]).max(initial=-np.inf), (room[forth] / rates[forth]).min(initial=np.inf)

    def furthest_in_bounds(self, x: Floats, slope: Floats) -> float:
        """The most by which slope @ x can rise, if the inequalities are left aside."""
        moved = slope != 0
        return float(slope[moved] @ (np.where(slope > 0, self.upper, self.lower) - x)[moved])

    def furthest(self, x: Floats, slope: Floats) -> float:
        """The most by which slope @ x can rise."""
        most = self.furthest_in_bounds(x, slope)
        if not self.rows[:, slope != 0].any() or self.span(x, slope)[1] * (slope @ slope) >= most:
            return most
        scale = np.maximum(np.abs(x), self.typical)
        cost, rows = slope * scale, self.rows * scale
        lengths, unit = np.abs(rows).max(axis=1), np.abs(cost).max()
        bounds = np.column_stack([self.lower - x, self.upper - x]) / scale[:, None]
        room = np.maximum(self._slack(x)[0], 0.0)
        answer = linprog(-cost / unit, rows / lengths[:, None], room / lengths, bounds=bounds)
        return min(max(-answer.fun * unit, 0.0), most) if answer.success else most

    def chart(self, x: Floats, jacobian: Floats | None = None, noise: float = 1.0) -> "Chart":
        """Coordinates around x. Below the size at which it moves the residuals by `noise`, a parameter is linear."""
        felt = np.inf
        if jacobian is not None:
            felt = noise / np.maximum(np.sqrt(np.einsum("ij,ij->j", jacobian, jacobian)), 1e-150)
        offset = np.maximum(np.minimum(felt, 0.01 * self.typical), 1e-12 * self.typical)
        return Chart(self, x, np.where(self.logarithmic, x + offset, np.maximum(np.abs(x), 0.1 * self.typical)))

    def steps_from(self, chart: "Chart") -> Polytope:
        """The steps that the optimiser may take."""
        longest = np.where(self.logarithmic, LONGEST_LOG_STEP, np.inf)
        low, high = np.maximum(chart.step_to(self.lower), -longest), np.minimum(chart.step_to(self.upper), longest)
        slack, size = self._slack(chart.x)
        return Polytope(low, high, self.rows * chart.scale, APPROACH * np.maximum(slack - CLEARANCE * size, 0.0))


class Chart:
    """Steps from x: a parameter moves by scale × step, or if it is logarithmic by scale × (exp(step) - 1)."""

    def __init__(self, region: Region, x: Floats, scale: Floats) -> None:
        self.region, self.x, self.scale = region, x, scale

    def point(self, step: Floats) -> Floats:
        return self.x + self.scale * np.where(self.region.logarithmic, np.expm1(np.minimum(step, 100.0)), step)

    def step_to(self, x: Floats) -> Floats:
        change = (x - self.x) / self.scale
        return np.where(self.region.logarithmic, np.log1p(np.maximum(change, -1 + 1e-15)), change)

    def inside(self, step: Floats) -> Floats | None:
        """The point that a step reaches, or the nearest one inside. Within rounding of a bound, it is on the bound."""
        x, region = self.point(step), self.region
        return region.nearest(np.where(x - region.lower < CLEARANCE * self.scale, region.lower, x))
