"""Runs each kind of interval for one fit, and remembers the jobs that have finished."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pyisossa._errors import InputError, SolverError, unknown
from pyisossa._fitting.bootstrap import Refitter
from pyisossa._fitting.covariance import covariance_limits
from pyisossa._fitting.estimate import Estimate
from pyisossa._fitting.identity import fingerprint
from pyisossa._fitting.interface import BOOTSTRAP_SAMPLES, ENSEMBLES, MAX_STEPS, check_count, check_seed
from pyisossa._fitting.jobs import Runner, digest, serial_algebra
from pyisossa._fitting.one_at_a_time import Scanner
from pyisossa._fitting.posterior import Sampler
from pyisossa._fitting.profile import Profiler
from pyisossa._fitting.quantities import Parameters, Quantities
from pyisossa._fitting.samples import Samples, values_at
from pyisossa._kernels import Floats

MOST_CHECKED = 30  # free parameters of a problem in which "auto" can afford profiles
METHODS = ("auto", "covariance", "profile", "bootstrap", "posterior", "one-at-a-time")
MOST_FAILED = 0.05  # share of bootstrap refits; more than this, and those left would be a biased sample
BETTER_FIT = 0.5  # a profile that falls by this much has found a fit that matters


class Uncertainty:
    def __init__(self, estimate: Estimate, seed: int) -> None:
        self._estimate, self._seed = estimate, seed
        self._finished: dict[str, Any] = {}

    @cached_property
    def _identity(self) -> str:
        estimate = self._estimate
        return digest(fingerprint(estimate.problem, estimate.region, estimate.x), estimate.estimate_sd)

    def _checked_seed(self, seed: int | None) -> int:
        if seed is None:
            return self._seed
        check_seed(seed)
        return int(seed)

    def table(self, quantities: Quantities, method: str, level: float, runner: Runner) -> pd.DataFrame:
        estimate = self._estimate
        estimate.quantile(level)
        if method == "bootstrap":
            return self.bootstrap(BOOTSTRAP_SAMPLES, None, runner).summarise(quantities, level)
        if method == "posterior":
            return self.sample(MAX_STEPS, None, ENSEMBLES, None, runner).summarise(quantities, level)
        if method in ("auto", "covariance"):
            with serial_algebra:
                lower, upper = covariance_limits(estimate, quantities, level)
            if method == "auto" and isinstance(quantities, Parameters):
                for number in self._in_doubt(quantities, lower, upper):
                    sides = self._profiles(quantities.one(number), level, 1.0, runner)
                    lower[number], upper[number] = (side["end"] for (side,) in sides)
        elif method == "profile":
            sides = self._profiles(quantities, level, 1.0, runner)
            lower, upper = (np.array([side["end"] for side in half]) for half in sides)
        elif method == "one-at-a-time":
            lower, upper = self._one_at_a_time(quantities, runner)
        else:
            raise InputError(unknown("method", method, METHODS))
        return quantities.table(estimate.region, estimate.x, lower, upper)

    def _in_doubt(self, parameters: Parameters, lower: Floats, upper: Floats) -> list[int]:
        """Positive parameters that are loose, yet limited on one side: that verdict rests on a long extrapolation."""
        estimate = self._estimate
        if len(estimate.x) > MOST_CHECKED or estimate.problem.stochastic:
            return []
        positive = np.isin(parameters.names, np.array(estimate.problem.names)[estimate.sizeable])
        clear = (lower > 0.1 * parameters.values(estimate.x)) | np.isfinite(upper)
        return np.flatnonzero(positive & clear & parameters.loose(estimate.region, estimate.x, lower, upper)).tolist()

    def _profiles(self, quantities: Quantities, level: float, stride: float, runner: Runner) -> list[list[Any]]:
        """The lower and the upper side of each quantity."""
        profiler = Profiler(self._estimate, quantities, level, stride)
        context = digest(self._identity, quantities.label, level, stride)
        series = runner.run("profiles", profiler, profiler.tasks, context, self._finished)
        lowest = min((rise for each in series for side in each for _, rise in side["points"]), default=0.0)
        if lowest < -BETTER_FIT - 2 * self._estimate.problem.stochastic:
            warnings.warn(
                f"a profile found a sum of squares lower than the fit's by {-lowest * self._estimate.sd**2:.3g}, so "
                "the intervals are wider than they need be; fit again with more starts",
                stacklevel=4,
            )
        return [[side for each in series[first::2] for side in each] for first in (0, 1)]

    def profile_points(self, parameters: Parameters, level: float, runner: Runner) -> pd.DataFrame:
        rows = [
            (name, value, rise)
            for name, lower, upper in zip(
                parameters.names, *self._profiles(parameters, level, 0.25, runner), strict=True
            )
            for value, rise in sorted(lower["points"] + upper["points"][1:])
        ]
        return pd.DataFrame(rows, columns=["parameter", "value", "rise"])

    def _one_at_a_time(self, quantities: Quantities, runner: Runner) -> tuple[Floats, Floats]:
        x, scanner = self._estimate.x, Scanner(self._estimate)
        ends = runner.run("ranges", scanner, scanner.tasks, self._identity, self._finished)
        if isinstance(quantities, Parameters):
            slopes = np.repeat(quantities.slopes(x), 2, axis=1)
            changes = np.multiply(slopes, [end for end, _ in ends], out=np.zeros(slopes.shape), where=slopes != 0)
            values = quantities.values(x)
            return values + changes.min(axis=1, initial=0.0), values + changes.max(axis=1, initial=0.0)
        values = values_at(quantities, scanner.points(ends), runner.progress)
        return values.min(axis=0), values.max(axis=0)

    def bootstrap(self, samples: int, seed: int | None, runner: Runner) -> Samples:
        check_count("samples", samples, 2)
        seed = self._checked_seed(seed)
        refitter = Refitter(self._estimate, seed)
        refits = runner.run("bootstrap", refitter, range(samples), digest(self._identity, seed), self._finished)
        points = [x for x in refits if x is not None]
        if len(points) < (1 - MOST_FAILED) * samples:
            raise SolverError(f"{samples - len(points)} of {samples} bootstrap refits failed; choose another method")
        return Samples(self._estimate, np.array(points), progress=runner.progress)

    def sample(self, max_steps: int, walkers: int | None, ensembles: int, seed: int | None, runner: Runner) -> Samples:
        check_count("max_steps", max_steps, 1, 10_000_000)
        check_count("ensembles", ensembles, 1, 10_000)
        if walkers is not None:
            check_count("walkers", walkers, 1, 10_000)
        seed = self._checked_seed(seed)
        sampler = Sampler(self._estimate, walkers, seed)
        context = digest(self._identity, int(sampler.walkers), seed)
        with runner.rounds("sampling", sampler, None, context, self._finished) as advance:
            return Samples(self._estimate, *sampler.run(advance, ensembles, max_steps), runner.progress)
