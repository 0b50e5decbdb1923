"""Fitting from one start or many."""

import math
import time
from collections.abc import Mapping
from contextlib import ExitStack, nullcontext
from functools import partial
from typing import Any, Unpack

import numpy as np

from pyisossa._errors import InputError, SolverError
from pyisossa._fitting.descent import Descent, Evaluator, Stopping, Watcher
from pyisossa._fitting.fit import Fit
from pyisossa._fitting.identity import fingerprint, unfinished
from pyisossa._fitting.interface import Fittable, check_count, check_seed, check_share, places
from pyisossa._fitting.jobs import JobOptions, Runner, digest, serial_algebra
from pyisossa._fitting.noise import noisy_descent
from pyisossa._fitting.region import Region
from pyisossa._kernels import Floats
from pyisossa._progress import progress_bar

SPREAD = 10.0  # random starts lie within this factor of the first, unless two bounds give their range
MOST_DRAWS = 12


def fit_objective(
    problem: Fittable,
    starts: int = 1,
    seed: int = 0,
    *,
    start: Any = None,
    estimate_sd: bool = False,
    tolerance: float = 1e-6,
    max_iterations: int = 1000,
    finished: dict[str, Any] | None = None,
    **options: Unpack[JobOptions],
) -> Fit:
    """What `Problem.fit` does, which describes the arguments. Fits that resume together share `finished` jobs."""
    check_count("starts", starts, 1)
    check_count("max_iterations", max_iterations, 0)
    check_seed(seed)
    check_share("tolerance", tolerance, 1e-6)
    runner, stopping, seed = Runner(**options), Stopping(tolerance, int(max_iterations)), int(seed)
    first = _first_start(problem, start)
    region = Region(problem, first)
    job = partial(_search, problem, region, region.entered(first), stopping, seed)
    if starts == 1 and runner.executor is None and runner.checkpoint is None:
        with serial_algebra, ExitStack() as stack:
            searches = [job(0, _progress(stack) if runner.progress else None)]
    else:
        context = digest(fingerprint(problem, region, first), stopping, seed)
        with unfinished(problem) if finished is None else nullcontext(finished) as store:
            searches = runner.run("starts", job, range(starts), context, store)
    if all(search["x"] is None for search in searches):
        raise SolverError(f"{searches[0]['failure']}; start from other values, or try more starts")
    return Fit(problem, searches, seed=seed, estimate_sd=bool(estimate_sd))


def _first_start(problem: Fittable, start: Any) -> Floats:
    x = np.array(problem.start, dtype=float)
    if start is None:
        return x
    chosen, values = list(range(len(x))), start
    if isinstance(start, Mapping) or hasattr(start, "items"):
        # A fit's `parameters` will do: the dependent ones among them follow from the others.
        given = dict(start.items())
        dependent = set(problem.parameter_names) - set(problem.names)
        if dependent <= given.keys():
            given = {name: value for name, value in given.items() if name not in dependent}
        chosen, values = places("free parameter", list(given), problem.names), list(given.values())
    try:
        x[chosen] = np.array(values, dtype=float).reshape(len(chosen))
    except (TypeError, ValueError):
        raise InputError(f"start must give numbers by name, or {len(x)} in the order of problem.names") from None
    if not np.isfinite(x).all():
        raise InputError(f"the start of {problem.names[np.argmin(np.isfinite(x))]} is not a finite number")
    return x


def _progress(stack: ExitStack) -> Watcher:
    """Counts iterations. The bar is made late, since making it takes as long as a small fit's iteration."""
    begun = time.monotonic()
    bars: list[Any] = []

    def watch(cost: float) -> None:
        if not bars and time.monotonic() > begun + 0.2:
            bars.append(stack.enter_context(progress_bar(None, "fitting")))
        for bar in bars:
            bar.set_postfix_str(f"sum of squares {cost:.6g}", refresh=False)
            bar.update()

    return watch


def _search(
    problem: Fittable,
    region: Region,
    first: Floats,
    stopping: Stopping,
    seed: int,
    number: int,
    watcher: Watcher | None = None,
) -> dict[str, Any]:
    """The outcome of one start, as plain data."""
    try:
        x = _random_start(problem, region, first, np.random.default_rng([seed, number])) if number else first
        if problem.stochastic:
            point, converged, work = noisy_descent(problem, region, x, stopping, [seed, number, 1], watcher)
        else:
            point, converged, work = Descent(problem, region, stopping, watcher).run(x)
    except SolverError as error:
        return {"x": None, "failure": str(error)}
    data, penalty = point.residuals[: problem.n_data], point.residuals[problem.n_data :]
    sums = {"ssr": float(data @ data), "penalty": float(penalty @ penalty)}
    return {"x": point.x.tolist(), **sums, "converged": converged, **work}


def _random_start(problem: Fittable, region: Region, first: Floats, random: np.random.Generator) -> Floats:
    """A feasible point that can be simulated. After each failure, the next draw stays nearer the first start."""
    size = np.maximum(np.abs(first), 0.1 * region.typical)
    boxed = np.isfinite(region.lower) & np.isfinite(region.upper) & (region.upper - region.lower < 1e4 * size)
    low = np.where(boxed, region.lower, np.maximum(region.lower, first - size))
    high = np.where(boxed, region.upper, np.minimum(region.upper, first + size))
    # A non-negative parameter is drawn evenly in its logarithm, unless it is a share of a range that begins at 0.
    by_ratio = region.logarithmic & ~(boxed & (region.lower == 0) & (region.upper <= SPREAD * size))
    least = np.where(boxed & (region.lower > 0), region.lower, np.maximum(region.lower, size / SPREAD))
    most = np.where(boxed, region.upper, np.minimum(region.upper, size * SPREAD))
    for draw in range(MOST_DRAWS):
        share = random.random(len(first))
        x = low + share * (high - low)
        x[by_ratio] = least[by_ratio] ** (1 - share[by_ratio]) * most[by_ratio] ** share[by_ratio]
        inside = region.nearest(x)
        if inside is not None:
            # A point that had to be moved lies on a constraint, where a flux is zero: draw it back a little.
            reach = 0.7**draw * (1.0 if (inside == x).all() else 0.9)
            point = Evaluator().point(problem, region.nearest(first + reach * (inside - first)))
            if point.cost < math.inf:
                return point.x
    raise SolverError("no random start could be simulated")
