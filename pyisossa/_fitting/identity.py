"""Recognising a problem again, so that finished jobs are reused for it and for no other."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from pyisossa._fitting.descent import Evaluator
from pyisossa._fitting.interface import Fittable
from pyisossa._fitting.jobs import digest
from pyisossa._fitting.region import Region
from pyisossa._kernels import Floats


def fingerprint(problem: Fittable, region: Region, x: Floats) -> str:
    """Differs if the parameters, their limits, or the residuals at x or at a point beside it differ."""
    beside = region.chart(region.entered(x)).inside(np.random.default_rng(0).uniform(0.05, 0.1, len(x)))
    residuals = [Evaluator().point(problem, point).residuals for point in (region.nearest(x), beside)]
    # Rounded, so that another processor's last digits do not matter.
    rounded = [f"{np.sum(values * np.cos(np.arange(len(values)))):.8g}" for values in residuals]
    return digest(problem.names, x, region.lower, region.upper, region.rows, region.limits, rounded)


@contextmanager
def unfinished(problem: Fittable) -> Iterator[dict[str, Any]]:
    """A store of finished jobs, which the problem keeps if the run is interrupted and hands to the next run."""
    finished = problem.__dict__.pop("_interrupted", {})
    try:
        yield finished
    except BaseException:
        problem.__dict__["_interrupted"] = finished
        raise
