"""Scheme 3 of Astola et al.: rates whose simulated concentrations match the measurements."""

import copy
from typing import Any

import numpy as np

from pyisossa._fitting.fit import Fit
from pyisossa._kernels import Floats
from pyisossa.linear.estimates import LinearForms, solve_non_negative
from pyisossa.linear.layout import Dip, Layout
from pyisossa.linear.problem import RateProblem
from pyisossa.linear.shrinkage import Shrinkage

MOST_ROUNDS = 12
NEGLIGIBLE = 1e-3  # a gain in chi-square at which a search ends
BLIND_STARTS = 8  # when an unmeasured species leaves no linear estimate to start from
SAME_NOISE = 1.5  # priors are tuned again if the noise turns out smaller by more than this factor
# A dip moves once it is held up, so it is held at these offsets too.
AROUND_A_DIP = (-0.03, -0.006, -0.001, 0.0, 0.001, 0.006, 0.03)


def fit_trajectories(
    layout: Layout, derivatives: str, *, shrink: bool, rtol: float, starts: int | None, seed: int, progress: bool
) -> Fit:
    """Fits until no rate dips below zero and the priors match the noise. One round is usual for noisy data."""
    is_blind = bool(layout.courses.hidden_sources)
    x = _blind_start(layout) if is_blind else _linear_start(layout, derivatives)
    if starts is None:
        starts = BLIND_STARTS if is_blind else 1
    problem = RateProblem(layout, x, rtol)
    shrink = shrink and bool(layout.degrees.any() or layout.network.on_cycles().any())
    shrinkage = Shrinkage(layout, x, *problem.linearised(x)) if shrink and not is_blind else None
    options: Any = {"estimate_sd": not layout.courses.sd_is_given, "tolerance": NEGLIGIBLE / problem.n_data}
    dips: list[Dip] = []
    for _ in range(MOST_ROUNDS):
        fit = problem.restrained(shrinkage, dips).fit(starts, seed, start=x, progress=progress, **options)
        x, starts = layout.lifted(fit.x), 1
        new = layout.dips(fit.x)
        dips += [Dip(edge, min(max(place + offset, 0), 1)) for edge, place in new for offset in AROUND_A_DIP]
        tuned = _retuned(problem, shrinkage, fit, rtol) if shrink else None
        if not new and tuned is None:
            break
        shrinkage = tuned or shrinkage
    return _without_cycle_prior(fit)


def _without_cycle_prior(fit: Fit) -> Fit:
    """The same point. The prior on cycles picks among fits that the data allow, and must not narrow any interval."""
    problem = fit.problem
    if problem.shrinkage is None or not problem.shrinkage.loose.any():
        return fit
    problem = copy.copy(problem)
    problem.shrinkage = problem.shrinkage.shapes_only()
    saved = fit.to_dict()
    best = next(search for search in saved["starts"] if search["x"] == fit.x.tolist())
    saved["starts"] = [best | {"penalty": float(np.sum(problem.shrinkage.residuals(fit.x) ** 2))}]
    return Fit.from_dict(problem, saved)


def _retuned(problem: RateProblem, shrinkage: Shrinkage | None, fit: Fit, rtol: float) -> Shrinkage | None:
    """Priors tuned at the fit, if those in use no longer suit it."""
    layout = problem.layout
    if shrinkage is not None:
        resolution = rtol * np.sqrt(np.mean((layout.courses.values / layout.courses.sd) ** 2))
        is_plausible = fit.ssr * SAME_NOISE**2 > shrinkage.noise**2 * max(
            problem.n_data - layout.size, problem.n_data / 2
        )
        if shrinkage.noise < resolution or (is_plausible and not layout.network.on_cycles().any()):
            return None
    tuned = Shrinkage(layout, fit.x, *problem.linearised(fit.x))
    if shrinkage is None or tuned.noise * SAME_NOISE < shrinkage.noise or (tuned.loose & ~shrinkage.loose).any():
        return tuned
    return None


def _linear_start(layout: Layout, derivatives: str) -> Floats:
    """The integral estimate under the priors, without which noise can give a cycle enormous rates."""
    design, target = LinearForms(layout, derivatives).integral()
    x = _blind_start(layout)
    ridge = Shrinkage(layout, x, design @ x - target, design).ridge()
    return solve_non_negative(layout, np.vstack([design, ridge]), np.concatenate([target, np.zeros(len(ridge))]))


def _blind_start(layout: Layout) -> Floats:
    """Constant rates of about one turnover in the interval; unequal, since equal ones can be a saddle point."""
    courses = layout.courses
    level = np.abs(courses.values).mean() or 1.0
    rates = np.linspace(1, 2, len(layout.degrees)) / courses.duration * np.where(layout.network.is_influx, level, 1)
    earliest = courses.samples.means[(courses.samples.weights > 0).argmax(axis=0), np.arange(layout.network.outside)]
    initial = np.where(courses.is_measured, earliest.clip(min=0), level)
    return np.concatenate([rates[layout.edge_of], initial[layout.fitted_initial]])
