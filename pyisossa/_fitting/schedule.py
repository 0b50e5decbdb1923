"""The measurements of an experiment, as if taken at other times."""

import copy
import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from pyisossa._kernels import Floats
from pyisossa._problem.experiment import Experiment


def retimed(experiment: Experiment, times: Iterable[float]) -> Experiment:
    """At each time, every series has the masses, replicates and sd of its nearest real sample.

    The values are placeholders. A rate that has no time stays as it is.
    """
    twin = copy.copy(experiment)
    twin.rows = [row for row in experiment.rows if math.isnan(row.time)]
    series: dict[object, dict[float, list]] = defaultdict(lambda: defaultdict(list))
    for row in experiment.rows:
        if not math.isnan(row.time):
            series[row.id, row.species, row.kind, row.atoms][row.time].append(row)
    for time in times:
        for samples in series.values():
            nearest = min(samples, key=lambda sampled: 0.0 if sampled == time else abs(sampled - time))
            twin.rows += [row._replace(time=float(time)) for row in samples[nearest]]
    return twin


def measured_span(experiments: Iterable[Experiment], count: int) -> Floats:
    """Times from 0 to the last measurement, closer together early on; or only the stationary state."""
    last = max((row.time for each in experiments for row in each.rows if 0 < row.time < math.inf), default=0)
    return last * np.linspace(0, 1, count) ** 1.5 if last else np.array([math.inf])
