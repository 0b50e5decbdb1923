"""Naming the parameters, and the combinations of them, that the data leave open."""

import numpy as np
import pandas as pd

from pyisossa._fitting.estimate import Estimate
from pyisossa._kernels import Floats

MOST_NAMED = 10  # in one combination


def undetermined_combinations(estimate: Estimate, loose: list[int], level: float) -> pd.DataFrame:
    """For each loose parameter, the fewest partners that can hide a large change of it from the data."""
    x, names, z = estimate.x, estimate.problem.names, estimate.quantile(level)
    errors = estimate.standard_errors(np.eye(len(x)))
    large = np.minimum(
        np.where(estimate.sizeable, x, np.maximum(np.abs(x), 0.2 * estimate.region.typical)), z * errors / 2
    )
    # A partner must itself have an effect, and one that the data determine is taken only if it helps far more.
    helpful = (np.linalg.norm(estimate.jacobian, axis=0) * large > 0.1 * estimate.sd) & ~estimate.saturated
    preference = np.where(np.isin(np.arange(len(x)), loose), 1.0, 0.5) * helpful
    groups: list[list[int]] = []
    rows = []
    for lead in loose:
        members = _partners(estimate.jacobian, lead, preference, z * estimate.sd / large[lead])
        if len(members) == 1 or not any(lead in group for group in groups):
            move = np.eye(1, len(x), lead)[0]
            move[members[1:]] = np.linalg.lstsq(estimate.jacobian[:, members[1:]], -estimate.jacobian[:, lead])[0]
            groups.append(members)
            rows.append((", ".join(names[n] for n in members), _described(estimate, members, move)))
    return pd.DataFrame(rows, columns=["parameters", "direction"])


def _partners(jacobian: Floats, lead: int, preference: Floats, unseen: float) -> list[int]:
    """Greedily picks columns that cancel the leading one, until what is left is `unseen` or more would do little."""
    lengths = np.linalg.norm(jacobian, axis=0)
    left, members, remainders = jacobian / np.where(lengths > 0, lengths, 1.0), [lead], [lengths[lead]]
    while remainders[-1] > max(unseen, 1e-6 * lengths[lead]) and len(members) < MOST_NAMED:
        norms = np.maximum(np.linalg.norm(left, axis=0), 1e-6)
        scores = preference * np.abs(left[:, lead] @ left) / norms
        scores[members] = 0.0
        if not scores.any():
            break
        members.append(int(np.argmax(scores)))
        axis = left[:, members[-1]] / norms[members[-1]]
        left = left - np.outer(axis, axis @ left)
        remainders.append(lengths[lead] * np.linalg.norm(left[:, lead]))
    return members[: 1 + np.count_nonzero(np.array(remainders) > 3 * remainders[-1])]


def _described(estimate: Estimate, members: list[int], move: Floats) -> str:
    """In per cent for sizeable positive parameters, and in their own units for the others."""
    x, names, lead = estimate.x, estimate.problem.names, members[0]
    if len(members) == 1:
        return f"{names[lead]} alone"
    move = move * (x[lead] / 100 if estimate.sizeable[lead] else 1.0)
    return ", ".join(
        f"{names[n]} {100 * move[n] / x[n]:+.2g}%" if estimate.sizeable[n] else f"{names[n]} {move[n]:+.2g}"
        for n in members
    )
