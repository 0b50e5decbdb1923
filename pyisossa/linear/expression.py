"""Gene expression over time, with replicates reduced to means and weights."""

import copy
from typing import Any

import numpy as np
import pandas as pd

from pyisossa._errors import InputError
from pyisossa._kernels import Floats
from pyisossa.linear.tables import read_readings

MAX_CELLS = 50_000_000
POOLED_FREEDOM = 4  # a gene's median variance counts as this many degrees of freedom in each time's variance


class Expression:
    """`means` and `weights` are (gene, time). A gene's weights sum to 1, and a gap has weight 0."""

    def __init__(self, table: Any, weighted: bool = False) -> None:
        readings = read_readings(table, "gene")
        self.genes = pd.Index(readings.names, name="gene")
        columns, self.times = pd.factorize(readings.times, sort=True)
        shape = (len(self.genes), len(self.times))
        if shape[0] * shape[1] > MAX_CELLS:
            raise InputError(f"the table has {shape[1]:,} different times; give all genes the same sampling times")
        cells = readings.codes * shape[1] + columns

        def summed(values: Floats | None) -> Floats:
            return np.bincount(cells, values, shape[0] * shape[1]).reshape(shape).astype(float)

        counts = summed(None)
        self.means = summed(readings.values) / counts.clip(min=1)
        if not weighted:
            weights = np.sign(counts)
        elif readings.sd is not None:
            if not (readings.sd > 0).all():
                raise InputError("weighted=True needs a positive sd for every value; correct the column or drop it")
            weights = summed(readings.sd**-2)
            self.means = summed(readings.values * readings.sd**-2) / np.where(weights > 0, weights, 1)
        elif counts.max() > 1:
            weights = counts / _moderated_variances(summed((readings.values - self.means.flat[cells]) ** 2), counts)
        else:
            raise InputError("weighted=True needs replicates (several values for a gene and time) or an sd column")
        self.weights = weights / weights.sum(axis=1, keepdims=True)

    def within(self, times: Floats, fewest: int) -> "Expression":
        """Only these of the times, and only the genes that are measured at the `fewest` of them or more."""
        columns = np.isin(self.times, times)
        rows = np.count_nonzero(self.weights[:, columns], axis=1) >= fewest
        if not rows.any():
            raise InputError(f"no gene has values at {fewest} times or more")
        part = copy.copy(self)
        part.genes, part.times = self.genes[rows], self.times[columns]
        part.means, weights = self.means[rows][:, columns], self.weights[rows][:, columns]
        part.weights = weights / weights.sum(axis=1, keepdims=True)
        return part

    def filled(self, gene: int) -> Floats:
        """A gene's means at all times, with gaps bridged by straight lines."""
        seen = self.weights[gene] > 0
        return np.interp(self.times, self.times[seen], self.means[gene, seen])


def _moderated_variances(squares: Floats, counts: Floats) -> Floats:
    """Each time's variance, drawn towards the gene's median one: two replicates can agree by luck."""
    freedom = (counts - 1).clip(min=0)
    ranked = np.sort(np.where(squares > 0, squares / freedom.clip(min=1), np.inf), axis=1)
    pooled = np.take_along_axis(ranked, np.isfinite(ranked).sum(axis=1, keepdims=True) // 2, axis=1)
    pooled[np.isinf(pooled)] = 1.0
    return (squares + POOLED_FREEDOM * pooled) / (freedom + POOLED_FREEDOM)
