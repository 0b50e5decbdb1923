"""Replicates in independent blocks, and the mean and standard error that the blocks give."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from pyisossa._engines.interface import Settings
from pyisossa._kernels import Floats

LANES = 64  # replicates in a word
WIDEST_BLOCK = 2  # words; more replicates on one choice of slots would be too alike
BUNDLE = 4  # blocks that the bit-sliced kernel replays together
AMPLE_BLOCKS = 32  # enough for their spread alone to give each standard error


class Blocks:
    """The replicates of a block share a clock and are bit-sliced. The split depends on nothing about the workers."""

    def __init__(self, settings: Settings, fits_a_word: bool) -> None:
        replicates = self._replicates = int(settings.replicates)
        exponential = settings.intervals == "exponential"  # each has its own fluctuations, so its own clock
        fewest_bundles = 2 if settings.smoothing else 1  # the standard error then rests on the blocks alone
        bundles = max(fewest_bundles, -(-replicates // (BUNDLE * LANES * WIDEST_BLOCK)))
        self.count = replicates if exponential else min(replicates, BUNDLE * bundles)
        self.sliced = self.count < replicates or not fits_a_word
        self.width = -(-replicates // (self.count * LANES))
        self.together = min(BUNDLE, self.count) if self.sliced and not exponential else 1

    def groups(self, size: int) -> Iterator[NDArray[np.int64]]:
        """The number and the replicates of each block, a few blocks at a time."""
        each, extra = divmod(self._replicates, self.count)
        for first in range(0, self.count, size):
            numbers = range(first, min(first + size, self.count))
            yield np.array([(number, each + (number < extra)) for number in numbers], dtype=np.int64)


class Ensemble:
    """A one-way analysis of variance, updated one block at a time."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.mean, self._between, self._within = np.zeros((3, *shape))
        self._replicates = self._blocks = 0

    def add(self, replicates: int, mean: Floats, variance: Floats) -> None:
        self._replicates += replicates
        self._blocks += 1
        with np.errstate(invalid="ignore"):  # a reported formula may be infinite
            shift = mean - self.mean
            self.mean += shift * (replicates / self._replicates)
            self._between += replicates * shift * (mean - self.mean)
        self._within += (replicates - 1) * variance

    def standard_error(self, first_columns: NDArray[np.int_], smoothed: bool) -> Floats | None:
        """The replicates of a block are slightly correlated, so only the spread between blocks is unbiased.

        From a few blocks it is also noisy. The spread within blocks then gives the pattern over a distribution's
        masses and times, and the spread between blocks one factor for the whole distribution.
        """
        if self._blocks < 2:
            return None
        variance = np.maximum(self._between, 0) / (self._blocks - 1)
        if self._blocks < AMPLE_BLOCKS and self._replicates >= 2 * self._blocks and first_columns.size:
            within = self._within / (self._replicates - self._blocks)
            between_sums, within_sums = (np.add.reduceat(v.sum(axis=0), first_columns) for v in (variance, within))
            factors = np.divide(between_sums, within_sums, out=np.ones(len(first_columns)), where=within_sums > 0)
            if not smoothed:  # smoothing takes away variance that single samples have; sharing can only add to it
                factors = np.maximum(factors, 1)
            lengths = np.diff(first_columns, append=variance.shape[1])
            variance[:, first_columns[0] :] = within[:, first_columns[0] :] * np.repeat(factors, lengths)
        return np.sqrt(variance / self._replicates)
