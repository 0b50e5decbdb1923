"""How well genes would correlate with the rates by chance.

Shuffling a gene's times destroys its smoothness, and smooth series correlate far more easily than rough ones.
So each gene is written in orthonormal polynomials of time, taken in pairs of degrees (1 and 2, 3 and 4, ...).
A chance gene keeps the size of each pair, which is its smoothness, and gets a random angle within the pair:
phase randomisation, for short and uneven series. Angles follow those of the whole set of genes, so that a
trend which most genes share is no evidence either.
"""

from typing import NamedTuple

import numpy as np

from pyisossa._kernels import Floats

MOST_PAIRS = 5  # what lies beyond them is treated as one more pair
FOCUS = 6  # draws go to genes by this power of the highest correlation that they could reach
FIRST_STRATUM = 3  # the genes with the largest pairs share their angles; each further stratum is four times as large
ROUNDNESS = 0.2  # the weight of an imagined gene with no preferred direction in each stratum
CHUNK = 2_000_000  # numbers held at once


class ChanceGenes(NamedTuple):
    """Simulated genes. Each stands for `shares` of a real one, so sums over shares are expected counts."""

    correlations: Floats  # (chance gene, edge)
    shares: Floats
    own_shares: Floats  # by real gene: the share that one draw of it would have


def standardised(series: Floats, weights: Floats, least_change: float = 1e-10) -> Floats:
    """Series (last axis) with weighted mean 0, times the root of the weights, of length 1; zero if constant."""
    roots = np.sqrt(weights)
    centred = (series - (series * weights).sum(axis=-1, keepdims=True)) * roots
    lengths = np.linalg.norm(centred, axis=-1, keepdims=True)
    varies = lengths > least_change * np.linalg.norm(series * roots, axis=-1, keepdims=True)
    return centred / np.where(varies, lengths, np.inf)


class Comparison:
    """Genes and rates, each rate being seen through each gene's weights. Genes with equal weights share the work."""

    def __init__(self, times: Floats, means: Floats, weights: Floats, rates: Floats) -> None:
        self.times, self.rates = times, rates.T
        self.genes = standardised(means, weights)
        self.weights = weights[:1] if (weights == weights[0]).all() else weights

    def _weights_of(self, genes: np.ndarray) -> Floats:
        return self.weights if len(self.weights) == 1 else self.weights[genes]

    def _rates_for(self, genes: np.ndarray) -> Floats:
        """(gene or 1, edge, time)"""
        return standardised(self.rates, self._weights_of(genes)[:, None])

    def _chunks(self, genes: np.ndarray) -> list[np.ndarray]:
        return np.array_split(genes, min(len(genes), 1 + len(genes) * self.rates.size // CHUNK))

    def correlations(self) -> Floats:
        """(gene, edge)"""
        chunks = self._chunks(np.arange(len(self.genes)))
        return np.vstack([_products(self._rates_for(genes), self.genes[genes]) for genes in chunks]).clip(-1, 1)

    def shuffled(self, draws: int, generator: np.random.Generator) -> ChanceGenes:
        """Genes with their times in random order."""
        counts, shares = _allot(np.ones(len(self.genes)), draws)
        found = []
        for genes in self._chunks(np.repeat(np.arange(len(counts)), counts)):
            # Values move only among the times at which the gene was measured.
            weights = np.broadcast_to(self._weights_of(genes), (len(genes), len(self.times)))
            gaps = weights == 0
            order = np.argsort(generator.random(gaps.shape) + gaps, axis=1)
            series = np.zeros(gaps.shape)
            values = np.take_along_axis(self.genes[genes] / np.sqrt(weights + gaps), order, axis=1)
            np.put_along_axis(series, np.argsort(gaps, axis=1, kind="stable"), values, axis=1)
            found.append(_products(self._rates_for(genes), standardised(series, weights)))
        return ChanceGenes(np.vstack(found), np.repeat(shares, counts), shares)

    def rotated(self, draws: int, generator: np.random.Generator) -> ChanceGenes:
        """Genes as smooth as the real ones, in random directions."""
        chunks = self._chunks(np.arange(len(self.genes)))
        pairs, rate_pairs = zip(*map(self._pairs, chunks), strict=True)
        genes = np.vstack(pairs)
        rates = rate_pairs[0] if len(self.weights) == 1 else np.vstack(rate_pairs)
        used = np.flatnonzero(np.abs(rates).max(axis=(0, 1)) > 1e-6)
        reach = _products(np.abs(rates), np.abs(genes)).max(axis=1)
        counts, shares = _allot(reach**FOCUS, draws)
        angles = {pair: Angles(genes[:, pair]) for pair in used}
        dimensions = np.count_nonzero(self.weights, axis=1) - 1
        found = []
        for chosen in self._chunks(np.repeat(np.arange(len(counts)), counts)):
            own = chosen if len(self.weights) > 1 else np.zeros(1, int)
            correlations = np.zeros((len(chosen), len(self.rates)))
            for pair in used:
                direction = angles[pair].draw(chosen, generator)
                # A last degree without a partner can only change its sign.
                direction.imag *= dimensions[own] != 2 * pair + 1
                turned = np.abs(genes[chosen, pair]) * direction.conj() / np.abs(direction)
                correlations += (rates[own, :, pair] * turned[:, None]).real
            found.append(correlations)
        return ChanceGenes(np.vstack(found), np.repeat(shares, counts), shares)

    def _pairs(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The genes (gene, pair) and rates (gene or 1, edge, pair), each pair of coefficients as a complex number."""
        n_pairs = min(MOST_PAIRS, len(self.times) // 2)
        basis = _orthonormal_polynomials(self.times, self._weights_of(chosen), 2 * n_pairs)

        def paired(series: Floats, coefficients: Floats) -> np.ndarray:
            beyond = np.einsum("...t,...t", series, series) - np.einsum("...d,...d", coefficients, coefficients)
            pairs = coefficients[..., 0::2] + 1j * coefficients[..., 1::2]
            return np.concatenate([pairs, np.sqrt(beyond.clip(min=0))[..., None]], axis=-1)

        genes, rates = self.genes[chosen], self._rates_for(chosen)
        return paired(genes, _products(basis, genes)), paired(rates, rates @ basis.transpose(0, 2, 1))


def _products(rows: Floats, vectors: Floats) -> Floats:
    """(gene, row): each gene's vector times its own rows, or times the rows that all share."""
    return vectors @ rows[0].T if len(rows) == 1 else np.einsum("grt,gt->gr", rows, vectors)


def _orthonormal_polynomials(times: Floats, weights: Floats, degree: int) -> Floats:
    """(row of weights, degree from 1, time), times the root of the weights, by Stieltjes' recurrence."""
    places = 2 * (times - times[0]) / np.ptp(times) - 1
    dimensions = np.count_nonzero(weights, axis=1)[:, None] - 1
    basis = [np.zeros_like(weights), np.sqrt(weights)]
    for power in range(1, degree + 1):
        following = places * basis[-1]
        for earlier in basis[-2:]:
            following -= np.einsum("gt,gt->g", following, earlier)[:, None] * earlier
        lengths = np.sqrt(np.einsum("gt,gt->g", following, following))[:, None]
        basis.append(following / np.where(power <= dimensions, lengths, np.inf))
    return np.stack(basis[2:], axis=1)


class Angles:
    """Draws, for any gene, a direction like those of the genes whose pair is of about its size.

    Each stratum of sizes has an angular normal distribution, and a share of genes on either side of its long axis.
    """

    def __init__(self, pairs: np.ndarray) -> None:
        self._axes = np.tile([1, 1j], (len(pairs), 1))  # short, long
        self._forward = np.full(len(pairs), 0.5)
        if not pairs.imag.any():
            return  # a remainder, of which only the size is known
        order = np.argsort(-np.abs(pairs))[: np.count_nonzero(pairs)]
        ends = FIRST_STRATUM * 4 ** np.arange(12)
        for stratum in np.split(order, ends[ends < len(order)]):
            self._axes[stratum] = axes = _tyler_axes(pairs[stratum] / np.abs(pairs[stratum]))
            self._forward[stratum] = (((pairs[stratum] / axes[1]).real > 0).sum() + 0.5) / (len(stratum) + 1)

    def draw(self, genes: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        across, along = generator.normal(size=(2, len(genes)))
        along = np.copysign(along, self._forward[genes] - generator.random(len(genes)))
        return self._axes[genes, 0] * across + self._axes[genes, 1] * along


def _tyler_axes(units: np.ndarray) -> np.ndarray:
    """The half-axes of Tyler's scatter of directions."""
    directions = np.array([units.real, units.imag])
    scatter = np.eye(2)
    for _ in range(8):
        distances = (np.linalg.inv(scatter) @ directions * directions).sum(axis=0)
        scatter = 2 * (directions / distances) @ directions.T + ROUNDNESS * np.eye(2)
        scatter *= 2 / scatter.trace()
    variances, axes = np.linalg.eigh(scatter)
    return np.sqrt(variances) * (axes[0] + 1j * axes[1])


def _allot(importance: Floats, draws: int) -> tuple[np.ndarray, Floats]:
    """How often to draw each gene, once at least, and the share of a gene that each of its draws stands for."""
    counts = np.ceil(draws * importance / (importance.sum() or 1.0)).astype(int).clip(min=1)
    return counts, 1 / counts


def expected_count(scores: Floats, chance_scores: Floats, shares: Floats) -> Floats:
    """For each score, how many genes would reach it by chance."""
    order = np.argsort(chance_scores)
    above = np.append(np.cumsum(shares[order][::-1])[::-1], 0.0)
    return above[np.searchsorted(chance_scores[order], scores - 1e-12)]
