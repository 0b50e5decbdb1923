"""Ranking genes by how well their expression follows each rate."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pyisossa._errors import InputError, unknown
from pyisossa._fitting.interface import check_count, check_seed, check_share
from pyisossa._kernels import Floats
from pyisossa.linear.chance import ChanceGenes, Comparison, expected_count, standardised
from pyisossa.linear.expression import Expression
from pyisossa.linear.trajectories import trajectories

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NULLS = ("smooth", "shuffle")
SIGNS = {"positive": np.positive, "negative": np.negative, "either": np.abs}
FEWEST_TIMES = 4  # through three points, any series is a quadratic


def rank_genes(
    rates: Any,
    expression: Any,
    *,
    edges: Sequence[str] | None = None,
    weighted: bool = False,
    sign: str = "positive",
    null: str = "smooth",
    draws: int = 50_000,
    seed: int = 0,
) -> "GeneRanking":
    """Rank genes by the Pearson correlation of their expression with each rate or flux.

    Parameters
    ----------
    rates : the result of `fit_rates`; an isotope `Fit`, whose net fluxes are used; a `Run`; or a DataFrame
        indexed by time. Expression outside the times that it covers is left out.
    expression : a DataFrame or file with the columns gene, time and value, or a row a gene and a column a time.
    edges : the edges or reactions to rank for; by default all whose rate changes.
    weighted : count each time by the precision of its replicates, or by the table's sd column.
    sign : whether a "positive" or a "negative" correlation ranks high, or "either".
    null : chance genes are as "smooth" as the real ones, or "shuffle" their times. Shuffling has more power,
        but gives false hits if any genes change smoothly.
    draws, seed : how many chance genes to simulate, and their seed.
    """
    for kind, choice, choices in (("null", null, NULLS), ("sign", sign, SIGNS)):
        if choice not in choices:
            raise InputError(unknown(kind, choice, choices))
    check_count("draws", draws, 1)
    check_seed(seed)
    genes = Expression(expression, weighted)
    curves = trajectories(rates, genes.times, edges)
    if len(curves) < FEWEST_TIMES:
        raise InputError(
            f"ranking needs expression at {FEWEST_TIMES} times or more within the span of the rates, but has "
            f"{len(curves)}; check that both use the same unit and origin of time"
        )
    genes = genes.within(curves.index.to_numpy(), FEWEST_TIMES)
    changes = standardised(curves.to_numpy().T, np.full(len(curves), 1 / len(curves)), 1e-6).any(axis=1)
    if not changes.any() or (edges is not None and not changes.all()):
        raise InputError(
            f"the rate of {curves.columns[~changes][0]} is constant, so nothing correlates with it; "
            "fit rates of degree 1 or more, or choose other edges"
        )
    curves = curves.loc[:, changes]
    comparison = Comparison(genes.times, genes.means, genes.weights, curves.to_numpy())
    simulate = comparison.rotated if null == "smooth" else comparison.shuffled
    return GeneRanking(curves, genes, comparison.correlations(), simulate(draws, np.random.default_rng(seed)), sign)


class GeneRanking:
    """The result of `rank_genes`. `correlations` and `p_values` have a row a gene and a column an edge.

    A p-value bounds the chance that any gene would correlate so well with any edge if none were related to one,
    so it needs no further correction. `rates` holds the rates at the times of the expression data.
    """

    def __init__(
        self, rates: pd.DataFrame, expression: Expression, correlations: Floats, chance: ChanceGenes, sign: str
    ) -> None:
        self.rates = rates
        self.expression = expression
        self.sign = sign
        self.correlations = pd.DataFrame(correlations, expression.genes, rates.columns)
        self._scores = SIGNS[sign](correlations)
        self._chance = chance
        self._chance_scores = SIGNS[sign](chance.correlations)
        # A gene counts as one of its own draws, which keeps a p-value from being smaller than the draws can show.
        expected = expected_count(self._scores, self._chance_scores.max(axis=1), chance.shares)
        p_values = (expected + chance.own_shares[:, None]).clip(max=1)
        self.p_values = pd.DataFrame(p_values, expression.genes, rates.columns)

    @cached_property
    def _order(self) -> np.ndarray:
        return np.argsort(-self._scores, axis=0, kind="stable")

    @property
    def ranks(self) -> pd.DataFrame:
        """Each gene's rank for each edge, from 1."""
        return pd.DataFrame(self._order.argsort(axis=0) + 1, self.expression.genes, self.rates.columns)

    def top(self, count: int = 10) -> pd.DataFrame:
        """The best genes for each edge. `by_chance` is how many genes would do as well on that edge by chance."""
        check_count("count", count, 1)
        parts = {}
        for column, edge in enumerate(self.rates.columns):
            best = self._order[:count, column]
            parts[edge] = pd.DataFrame(
                {
                    "gene": self.expression.genes[best],
                    "correlation": self.correlations.to_numpy()[best, column],
                    "by_chance": self._expected(self._scores[best, column], column),
                    "p_value": self.p_values.to_numpy()[best, column],
                },
                pd.RangeIndex(1, len(best) + 1),
            )
        return pd.concat(parts, names=["edge", "rank"])

    def significant(self, level: float = 0.05) -> pd.DataFrame:
        """The rows of `top` with a p-value of `level` or less."""
        check_share("level", level, 0.05)
        deepest = self.ranks.to_numpy()[self.p_values.to_numpy() <= level].max(initial=1)
        table = self.top(int(deepest))
        return table[table["p_value"] <= level]

    def null_distribution(self, correlations: Any = None) -> pd.DataFrame:
        """For each edge, the chance that the best of this many unrelated genes reaches each correlation."""
        levels = np.linspace(0, 1, 201) if correlations is None else np.atleast_1d(np.abs(correlations))
        chances = [-np.expm1(-self._expected(levels, column)) for column in range(self.rates.shape[1])]
        return pd.DataFrame(np.transpose(chances), pd.Index(levels, name="correlation"), self.rates.columns)

    def _expected(self, scores: Floats, column: int) -> Floats:
        return expected_count(scores, self._chance_scores[:, column], self._chance.shares)

    def plot(self, count: int = 3, edges: Sequence[str] | None = None) -> "Figure":
        """Each rate with its best genes, all standardised."""
        from pyisossa.linear.plots import plot_genes

        return plot_genes(self, count, edges)

    def plot_null(self, count: int = 3, edges: Sequence[str] | None = None) -> "Figure":
        """How often chance reaches each correlation, with the best genes marked."""
        from pyisossa.linear.plots import plot_null

        return plot_null(self, count, edges)

    def __repr__(self) -> str:
        genes, edges = self.correlations.shape
        hits = int((self.p_values <= 0.05).to_numpy().sum())
        return f"<GeneRanking: {genes:,} genes, {edges} edges, {len(self.rates)} times; {hits} significant at 5%>"

    def _repr_html_(self) -> str:
        return f"<p><b>{repr(self)[1:-1]}</b></p>{self.top(3).to_html(max_rows=60, float_format='{:.3g}'.format)}"
