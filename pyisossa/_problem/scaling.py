"""Factors between predicted and measured values, eliminated analytically."""

from collections.abc import Sequence

import numpy as np

from pyisossa._kernels import Floats

TINY = 1e-300


class ScaleFactors:
    """One factor for each group of rows. `fitted` gives the weighted least-squares factor,
    s = Σ w m y / Σ w y²; otherwise s = Σ m / Σ y, which gives the group the sum of its data.
    """

    def __init__(self, groups: Sequence[Sequence[int]], measured: Floats, sd: Floats, fitted: bool) -> None:
        self._rows = np.concatenate(groups)
        self._lengths = np.array([len(group) for group in groups])
        self._starts = np.cumsum(self._lengths) - self._lengths
        self._weights = sd[self._rows] ** -2.0
        self._weighted_data = self._weights * measured[self._rows]
        self._fitted = fitted
        self._sums = self._total(measured[self._rows])

    def _total(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self._starts).repeat(self._lengths, axis=0)

    def apply(self, predicted: Floats, slopes: Floats | None = None) -> None:
        """Scale the predictions in place. Their slopes gain those of the factors; without them, pass None."""
        y = predicted[self._rows]
        weighted = self._weights * y
        denominator = self._total(weighted * y if self._fitted else y) + TINY
        factor = (self._total(self._weighted_data * y) if self._fitted else self._sums) / denominator
        predicted[self._rows] = factor * y
        if slopes is not None:
            dy = slopes[self._rows]
            pull = self._weighted_data - 2 * factor * weighted if self._fitted else -factor
            slopes[self._rows] = factor[:, None] * dy + (y / denominator)[:, None] * self._total(pull[:, None] * dy)
