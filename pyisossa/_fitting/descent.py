"""Levenberg-Marquardt descent that never leaves the feasible region.

SciPy's `least_squares` takes no linear inequalities, and its constrained minimisers evaluate outside them. So SciPy
solves each step, and this module chooses among steps. A Jacobian costs as much as tens of simulations, so each one
serves several trials: longer steps while they pay, and corrections that bend a step along a curved valley.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pyisossa._errors import SolverError
from pyisossa._fitting.interface import Residuals
from pyisossa._fitting.jobs import stop_if_cancelled
from pyisossa._fitting.quadratic import DampedSteps
from pyisossa._fitting.region import Chart, Region
from pyisossa._kernels import Floats

# The damping is caution × cost, which keeps a step's length under 1 / (2 sqrt(caution)) in any units.
FIRST_CAUTION = 1e-2
LEAST_CAUTION = 1e-12
MOST_TRIALS = 40
MOST_CORRECTIONS = 4
TRUSTED = 0.75  # a trial that gains this share of its predicted gain bears the linear model out
SHORTEST_STEP = 1e-11
CREEP = 10  # iterations over which slow progress is judged


class Stopping(NamedTuple):
    """A search ends once an iteration gains less than tolerance × cost + negligible, or the cost is `enough`."""

    tolerance: float = 1e-6
    max_iterations: int = 1000
    negligible: float = 0.0
    enough: float = 0.0


class Point(NamedTuple):
    x: Floats
    residuals: Floats
    cost: float  # the sum of squares, with any penalty; infinite if the simulation failed


class Outcome(NamedTuple):
    point: Point
    converged: bool
    work: dict[str, int]


Watcher = Callable[[float], None]


class Evaluator:
    """Counts simulations, and turns a failed one into an infinite cost."""

    def __init__(self) -> None:
        self.work = {"simulations": 0, "jacobians": 0, "failures": 0}
        self.last_failure = "no point was feasible"

    def point(self, surface: Residuals, x: Floats | None) -> Point:
        if x is None:
            return Point(np.empty(0), np.empty(0), math.inf)
        residuals = self._attempt(surface.residuals, x, "simulations")
        return (
            Point(x, np.empty(0), math.inf) if residuals is None else Point(x, residuals, float(residuals @ residuals))
        )

    def first_point(self, surface: Residuals, x: Floats) -> Point:
        point = self.point(surface, x)
        if point.cost == math.inf:
            raise SolverError(f"the simulation fails at the start: {self.last_failure}")
        return point

    def jacobian(self, surface: Residuals, x: Floats) -> Floats | None:
        return self._attempt(surface.jacobian, x, "jacobians")

    def quotients(self, surface: Residuals, region: Region, x: Floats) -> Floats | None:
        return self._attempt(lambda x: difference_quotients(surface.residuals, region, x, 1e-3), x, "jacobians")

    def _attempt(self, function: Callable[[Floats], Floats], x: Floats, counter: str) -> Floats | None:
        stop_if_cancelled()
        self.work[counter] += 1
        try:
            values = function(x)
            if np.abs(values).max(initial=0.0) < 1e100:
                return values
            self.last_failure = "its results are not finite"
        except SolverError as error:
            self.last_failure = str(error)
        self.work["failures"] += 1
        return None


def difference_quotients(residuals: Callable[[Floats], Floats], region: Region, x: Floats, step: float) -> Floats:
    """A Jacobian from feasible points on either side of x."""
    chart = region.chart(x)
    ends = [[region.entered(chart.point(sign * move)) for sign in (1, -1)] for move in step * np.eye(len(x))]
    moves = np.array([chart.step_to(high) - chart.step_to(low) for high, low in ends])
    changes = np.array([residuals(high) - residuals(low) for high, low in ends])
    # A constraint may have turned a move aside, so the slopes come from all the moves together.
    return np.linalg.lstsq(moves, changes)[0].T / chart.scale


def linearise(region: Region, point: Point, jacobian: Floats, friction: float) -> tuple[Chart, DampedSteps]:
    """A logarithmic parameter moves only for a gain above `friction`. Otherwise one that has saturated would go on
    growing for ever smaller gains, until the model was too stiff to simulate.
    """
    chart = region.chart(point.x, jacobian, math.sqrt(point.cost / len(point.residuals)))
    return chart, DampedSteps(jacobian * chart.scale, region.steps_from(chart), friction * region.logarithmic)


def predicted_gain(steps: DampedSteps, point: Point, step: Floats) -> float:
    change = steps.jacobian @ step
    return -float(change @ (2 * point.residuals + change))


class Descent:
    """One search, from one start."""

    def __init__(self, surface: Residuals, region: Region, stopping: Stopping, watcher: Watcher | None = None) -> None:
        self._surface, self._region, self._stopping, self._watcher = surface, region, stopping, watcher
        self._evaluator = Evaluator()
        self._caution = FIRST_CAUTION

    def run(self, x: Floats) -> Outcome:
        point = self._evaluator.first_point(self._surface, x)
        costs = [point.cost]
        exact = min(1e-10 * point.cost, 1e-4)  # a cost this low is as good as zero
        previous = None
        for _ in range(self._stopping.max_iterations):
            if point.cost <= self._stopping.enough or not len(x):
                return Outcome(point, True, self._evaluator.work)
            jacobian = self._evaluator.jacobian(self._surface, point.x)
            if jacobian is None:  # sensitivities can fail where the simulation itself does not
                jacobian = self._evaluator.quotients(self._surface, self._region, point.x)
            if jacobian is None:
                if previous is None:
                    raise SolverError(f"the derivatives fail at the start: {self._evaluator.last_failure}")
                point, jacobian = previous
                self._caution = max(100 * self._caution, FIRST_CAUTION)
            previous = point, jacobian
            small = self._stopping.tolerance * (point.cost + exact) + self._stopping.negligible
            point = self._iterate(point, jacobian, small)
            costs.append(point.cost)
            creeping = len(costs) > CREEP and costs[-CREEP - 1] - point.cost < 10 * CREEP * small
            if previous[0].cost - point.cost < small or creeping:
                point = self._escape(point, jacobian, 10 * small)
                if costs[-1] - point.cost < 10 * small:
                    return Outcome(point, True, self._evaluator.work)
                costs, self._caution = [point.cost], FIRST_CAUTION
            if self._watcher:
                self._watcher(point.cost)
        return Outcome(point, False, self._evaluator.work)

    def _iterate(self, point: Point, jacobian: Floats, small: float) -> Point:
        """The best of the trials that one Jacobian serves."""
        chart, steps = linearise(self._region, point, jacobian, small)
        best, best_caution, promised = point, self._caution, 0.0
        retreat = 1.0  # grows with each rejected trial
        for _ in range(MOST_TRIALS):
            step = steps.solve(point.residuals, self._caution * point.cost)
            if step is None:
                retreat *= 2
                self._caution *= 100
                continue
            gain = predicted_gain(steps, point, step)
            # Dividing the damping by f adds at most f times this to the gain.
            withheld = 2 * self._caution * point.cost * float(step @ step)
            if gain < small and retreat == 1 and best is point and self._caution > LEAST_CAUTION:
                self._caution = max(self._caution * min(0.01, withheld / small), LEAST_CAUTION)
                continue
            if gain <= 1.1 * promised or np.abs(step).max() < SHORTEST_STEP or (gain < small and retreat > 1):
                break
            trial = self._trial(point, chart, steps, step, gain if gain > small else 0.0)
            if trial.cost < best.cost:
                best, best_caution, promised = trial, self._caution, gain
                share = (point.cost - trial.cost) / gain
                if share < TRUSTED or retreat > 1 or self._caution <= LEAST_CAUTION:
                    self._caution *= 3 if share < 0.25 else 1
                    break
                self._caution /= 5
                if 5 * withheld < 0.1 * gain:
                    break
            elif best is point:
                retreat *= 2
                self._caution *= 2 * retreat
            else:
                self._caution = best_caution
                break
        return best

    def _trial(self, point: Point, chart: Chart, steps: DampedSteps, step: Floats, gain: float) -> Point:
        """Takes a step. If it disappoints, solves for it again with the curvature that it met."""
        trial = self._evaluator.point(self._surface, chart.inside(step))
        for _ in range(MOST_CORRECTIONS if gain else 0):
            if point.cost - trial.cost > TRUSTED * gain or trial.cost == math.inf:
                break
            bent = steps.solve(trial.residuals - steps.jacobian @ step, self._caution * point.cost)
            if bent is None or np.linalg.norm(bent - step) > np.linalg.norm(step):
                break
            if predicted_gain(steps, trial, bent - step) < max(0.1 * gain, 0.5 * (trial.cost - point.cost)):
                break
            corrected = self._evaluator.point(self._surface, chart.inside(bent))
            if corrected.cost >= trial.cost:
                break
            trial, step = corrected, bent
        return trial

    def _escape(self, point: Point, jacobian: Floats, worthwhile: float) -> Point:
        """Moves parameters one by one. This frees any that is orders of magnitude off, or held up by a kink."""
        x, region = point.x, self._region
        slopes = point.residuals @ jacobian
        wanted = -slopes / np.maximum(np.einsum("ij,ij->j", jacobian, jacobian), 1e-150)
        moves = np.clip(wanted, region.lower - x, region.upper - x)
        # One that would have to fall below zero has probably saturated, and is then linear in its reciprocal.
        saturated = region.sizeable(x) & (wanted < -x) & (x > region.lower)
        gains = -slopes * np.where(saturated, wanted, moves)
        for number in np.argsort(-gains)[: np.count_nonzero(gains > worthwhile)]:
            move = np.where(np.arange(len(x)) == number, moves, 0.0)
            reach = min(1.0, region.span(point.x, move)[1])
            for share in (reach, 0.03 * reach):
                moved = point.x + share * move
                if saturated[number]:
                    moved[number] = x[number] / (1 - share * wanted[number] / x[number])
                if share * gains[number] > worthwhile:
                    trial = self._evaluator.point(self._surface, region.nearest(moved))
                    if point.cost - trial.cost > max(0.1 * worthwhile, 0.05 * share * gains[number]):
                        point = trial
                        break
        return point
