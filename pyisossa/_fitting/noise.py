"""Fitting with the SSA, whose residuals differ from one seed to the next."""

import math
from typing import NamedTuple

import numpy as np

from pyisossa._errors import InputError, SolverError
from pyisossa._fitting.descent import (
    FIRST_CAUTION,
    Evaluator,
    Outcome,
    Stopping,
    Watcher,
    difference_quotients,
    linearise,
    predicted_gain,
)
from pyisossa._fitting.interface import Fittable
from pyisossa._fitting.region import Region
from pyisossa._kernels import Floats

SEEDS = 16  # simulations from which the noise is estimated
DIFFERENCE = 0.2  # the step of a difference quotient, in the optimiser's coordinates: wide enough to clear the noise
AVERAGED_STEPS = 12
MOST_REPLICATES = 65_536


def reseeded(problem: Fittable, random: np.random.Generator) -> Fittable:
    return problem.with_settings(seed=int(random.integers(2**31))) if problem.stochastic else problem


class Noise(NamedTuple):
    """The scatter of the residuals at one point."""

    mean: Floats
    deviations: Floats  # (seed, residual), scaled so that deviations.T @ deviations is their covariance
    cost_sd: float

    @classmethod
    def at(cls, problem: Fittable, x: Floats) -> "Noise":
        random = np.random.default_rng(0)
        draws = np.array([reseeded(problem, random).residuals(x) for _ in range(SEEDS)])
        mean = draws.mean(axis=0)
        return cls(mean, (draws - mean) / math.sqrt(SEEDS - 1), float((draws**2).sum(axis=1).std(ddof=1)))

    @property
    def variance(self) -> float:
        """What the noise adds to the sum of squares, on average."""
        return float((self.deviations**2).sum())


def quietened(problem: Fittable, x: Floats, cost_sd: float) -> Fittable:
    """The problem with enough replicates for its sum of squares to scatter by no more than `cost_sd`."""
    while problem.stochastic and (excess := Noise.at(problem, x).cost_sd / cost_sd) > 1:
        replicates = problem.settings.replicates
        if replicates >= MOST_REPLICATES:
            raise SolverError(f"the SSA is too noisy for these data even with {replicates:,} replicates; raise omega")
        wanted = 2 ** math.ceil(math.log2(1.5 * replicates * excess**2))
        problem = problem.with_settings(replicates=min(wanted, MOST_REPLICATES))
    return problem


class Differentiable:
    """A problem's residuals, with difference quotients for a Jacobian where no engine but the SSA can run."""

    def __init__(self, problem: Fittable, region: Region) -> None:
        self.problem, self._region = problem, region
        self.residuals = problem.residuals
        self.exact = True

    def jacobian(self, x: Floats) -> Floats:
        if self.exact:
            try:
                return self.problem.jacobian(x)
            except InputError:
                if not self.problem.stochastic:
                    raise
                self.exact = False
        return difference_quotients(self.residuals, self._region, x, DIFFERENCE)


def noisy_descent(
    problem: Fittable, region: Region, x: Floats, stopping: Stopping, seed: list[int], watcher: Watcher | None = None
) -> Outcome:
    """Damped Gauss-Newton steps, each with a new seed, so that no one pattern of noise is fitted.

    A step is refused only if it raises the cost by more than the noise could. Once the noise hides any further
    gain, the steps shrink as 1 / k, which averages it away (stochastic approximation).
    """
    random, evaluator, surface = np.random.default_rng(seed), Evaluator(), Differentiable(problem, region)
    point = evaluator.first_point(surface, x)
    variance = Noise.at(problem, x).variance / len(point.residuals)
    evaluator.work["simulations"] += SEEDS
    caution, averaged = FIRST_CAUTION, 0
    jacobian = None
    for _ in range(stopping.max_iterations if len(x) else 0):
        if jacobian is None:
            surface.residuals = reseeded(problem, random).residuals
            jacobian = evaluator.jacobian(surface, point.x)
            if jacobian is None:
                raise SolverError(f"the derivatives fail: {evaluator.last_failure}")
        chart, steps = linearise(region, point, jacobian, 0.0)
        # The floor keeps the noise from driving parameters about which the data say nothing.
        step = steps.solve(point.residuals, caution * point.cost + variance)
        step = np.zeros(len(x)) if step is None else step / max(1, averaged - 2)
        trial = evaluator.point(reseeded(problem, random), chart.inside(step))
        # Two costs differ by 2 sqrt(2 variance × cost) if the noise is independent; neighbouring times are not.
        blur = 4 * math.sqrt(2 * variance * point.cost) + stopping.tolerance * point.cost
        hidden = predicted_gain(steps, point, step) < blur
        if trial.cost < point.cost + (2 * blur if hidden else 0.0):
            averaged += bool(averaged or (hidden and trial.cost > (1 - stopping.tolerance) * point.cost))
            point, jacobian, caution = trial, None, caution / 3
        else:
            caution *= 10
            if hidden:  # the present cost may have been a lucky draw
                point = evaluator.first_point(reseeded(problem, random), point.x)
        if watcher:
            watcher(point.cost)
        if averaged > AVERAGED_STEPS:
            break
    return Outcome(evaluator.first_point(problem, point.x), averaged > AVERAGED_STEPS or not len(x), evaluator.work)
