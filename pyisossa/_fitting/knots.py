"""Choosing from the data how many knots spline fluxes need."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pyisossa._fitting.fit import Fit
from pyisossa._fitting.identity import unfinished
from pyisossa._problem.objective import Objective


def fit_with_chosen_knots(problem: Objective, search: Callable[..., Fit], start: Any) -> Fit:
    """Adds knots while they lower the AIC, and returns the fit one step finer than the best.

    The best fit balances bias against noise, so its bands, which show only the noise, would be too narrow.
    """
    fits: list[Fit] = []
    best = 0
    with unfinished(problem) as finished:
        if start is not None and (owner := _owner_of(start, problem)) is not None:
            return search(owner, start=start, finished=finished)
        for candidate in problem.refinements():
            fits.append(search(candidate, start=start, finished=finished))
            if _improves(fits[-1], fits[best]):
                best = len(fits) - 1
            # A wave may be missed by two sets of knots in a row, so data that are not yet explained get one more try.
            if len(fits) - 1 - best >= (1 if _explains(fits[-1]) else 2):
                break
    return min(fits[best : best + 2], key=lambda fit: fit.ssr)  # the finer, unless its search went astray


def _owner_of(start: Any, problem: Objective) -> Objective | None:
    """A start that gives the curves' coefficients belongs to one set of knots."""
    names = set(start.keys()) if hasattr(start, "keys") else None
    if names is not None and all(str(name).partition("[")[0] in problem.model.parameters for name in names):
        return None
    for candidate in problem.refinements():
        if np.size(start) == len(candidate.names) if names is None else names <= set(candidate.parameter_names):
            return candidate
    return next(problem.refinements())  # whose search says what is wrong with the start


def _improves(finer: Fit, coarser: Fit) -> bool:
    """By the AIC, in units of the scatter that is left if that is larger than the stated sd, or they are unknown."""
    scatter = finer.reduced_chi_square
    variance = scatter if finer.estimate_sd or scatter > 1 else 1.0
    return coarser.ssr - finer.ssr > 2 * variance * max(finer.n_parameters - coarser.n_parameters, 0)


def _explains(fit: Fit) -> bool:
    return fit.dof <= 0 or (not fit.estimate_sd and fit.chi_square_test().accepted)
