"""The check of Astola et al.: put genes' expression into the model as its rates, and see how well it fits."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pyisossa._errors import InputError, SolverError, listed
from pyisossa._fitting.interface import check_count, check_seed, places
from pyisossa._fitting.problem import Problem
from pyisossa._kernels import Floats
from pyisossa._progress import progress_bar
from pyisossa.linear.genes import GeneRanking
from pyisossa.linear.problem import bounds, concentration_experiment, network_model
from pyisossa.linear.rates import Rates

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Candidates = Sequence[int] | Mapping[str, Sequence[str]]
State = tuple[int, ...]  # each edge's place among its candidates
CHAINS = 4
RTOL = 1e-5  # far finer than any measurement of expression


def compare_gene_sets(
    rates: Rates,
    ranking: GeneRanking,
    sets: Mapping[str, Candidates] | None = None,
    *,
    steps: int = 4000,
    seed: int = 0,
    progress: bool = True,
) -> "GeneSetComparison":
    """Sample by MCMC which gene of a set drives each edge, with k(t) = scale × expression(t), and compare the fits.

    Parameters
    ----------
    sets : by name, either ranks, as in range(1, 11), or candidate genes by edge. By default ranks 1 to 10 and
        11 to 20. An edge without candidates keeps the shape of its fitted rate.
    steps : Metropolis steps in each of 4 chains. The first half is a warm-up.

    Expression must be on a linear scale. The genes were ranked on these same data, so a better fit of the top set
    shows that the ranking carries over to the model, not that its genes are the real ones.
    """
    if not isinstance(rates, Rates) or not isinstance(ranking, GeneRanking):
        raise InputError("compare_gene_sets takes the results of fit_rates and rank_genes, in that order")
    check_count("steps", steps, 20)
    check_seed(seed)
    if sets is None:
        size = max(min(10, len(ranking.correlations) // 2), 1)
        sets = {f"ranks {a + 1} to {a + size}": range(a + 1, a + size + 1) for a in (0, size)}
    if not isinstance(sets, Mapping) or not sets:
        raise InputError('give the sets by name, as in {"top": range(1, 11), "next": range(11, 21)}')
    chosen = {name: _candidates(rates, ranking, candidates) for name, candidates in sets.items()}
    model = ExpressionModel(rates, ranking.expression.times)
    tables = {}
    with progress_bar(len(sets) * CHAINS * steps, "gene sets", progress) as bar:
        for name, candidates in chosen.items():
            profiles = {edge: _profiles(ranking, genes) for edge, genes in candidates.items()}
            chain = Chain(model, profiles)
            states = []
            for number in range(CHAINS):
                states += chain.run(steps, np.random.default_rng([seed, number]))
                bar.update(steps)
            columns = {
                rates.edges[edge]: ranking.expression.genes[np.array(genes)[choices]]
                for (edge, genes), choices in zip(candidates.items(), np.transpose(states), strict=True)
            }
            numbers = np.arange(CHAINS).repeat(len(states) // CHAINS)
            tables[name] = pd.DataFrame({"chain": numbers, "ssr": [chain.ssr(state) for state in states], **columns})
    return GeneSetComparison(pd.concat(tables, names=["set", None]).reset_index(0).reset_index(drop=True), rates.ssr)


def _candidates(rates: Rates, ranking: GeneRanking, candidates: Candidates) -> dict[int, list[int]]:
    """For each edge that has any, its candidates' places among the genes."""
    genes, find = ranking.expression.genes.tolist(), rates.layout.network.find_edges
    if isinstance(candidates, Mapping) and candidates:
        return {edge: places("gene", names, genes) for text, names in candidates.items() for edge in find(text)}
    if not len(candidates) or not all(rank in range(1, len(genes) + 1) for rank in candidates):
        raise InputError(f"a set is a list of ranks from 1 to {len(genes)}, or a list of genes for each edge")
    return {find(edge)[0]: np.flatnonzero(ranks.isin(candidates)).tolist() for edge, ranks in ranking.ranks.items()}


def _profiles(ranking: GeneRanking, genes: list[int]) -> Floats:
    """(gene, time), each with a mean of 1."""
    profiles = np.array([ranking.expression.filled(gene) for gene in genes])
    if (negative := (profiles < 0).any(axis=1)).any():
        raise InputError(
            f"the expression of {listed(ranking.expression.genes[genes][negative].tolist())} is negative at times, so "
            "it cannot be a rate; give it on a linear scale (2 ** value for log2 data)"
        )
    return profiles / profiles.mean(axis=1, keepdims=True).clip(min=1e-300)


class ExpressionModel:
    """The network with each rate a broken line through its values at the times of expression.

    A vector of parameters holds these values edge by edge, then the fitted initial values.
    """

    def __init__(self, rates: Rates, times: Floats) -> None:
        layout = self.layout = rates.layout
        self.fitted = rates.at(times).to_numpy().T
        knots = (times - rates.start).tolist()
        padded = [knots[0], *knots, knots[-1]]
        hats = {f"hat_{i}": f"bspline(t, {str(padded[i : i + 3])[1:-1]})" for i in range(len(knots))}
        # Outside the knots a rate is constant.
        hats["hat_0"] += f" + (t < {knots[0]!r})"
        hats[f"hat_{len(knots) - 1}"] += f" + (t >= {knots[-1]!r})"
        names = [[f"k({edge}) at sample {i + 1}" for i in range(len(knots))] for edge in rates.edges]
        formulae = [" + ".join(f"`{name}` * {hat}" for name, hat in zip(own, hats, strict=True)) for own in names]
        values = dict(zip(np.ravel(names).tolist(), self.fitted.ravel().tolist(), strict=True))
        model = network_model(layout, formulae, values, hats, layout.initial(rates.x), np.zeros(len(names), bool))
        free = [*values, *rates.parameters.index[layout.n_coefficients :]]
        is_bounded = np.concatenate([~layout.signed.repeat(len(knots)), np.ones(len(layout.fitted_initial), bool)])
        experiment = concentration_experiment(layout)
        self.problem = Problem(model, [experiment], bounds(free, is_bounded), method="emu", rtol=RTOL)
        slopes = self.problem.jacobian(self.problem.start)
        self._target = slopes @ self.problem.start - self.problem.residuals(self.problem.start)
        self.by_edge = slopes[:, : self.fitted.size].T.reshape(*self.fitted.shape, -1)  # (edge, time, residual)
        self._by_initial = slopes[:, self.fitted.size :].T

    def linear_fit(self, effects: Floats) -> tuple[Floats, float]:
        """The best scales and initial values, and their sum of squares, in the model linearised at the fitted rates.

        `effects` (edge, residual) is what each edge's shape does to the residuals at a scale of 1.
        """
        from scipy.optimize import nnls

        design = np.vstack([effects, self._by_initial]).T
        lengths = np.sqrt(np.einsum("ij,ij->j", design, design)).clip(min=1e-300)
        best, misfit = nnls(design / lengths, self._target)
        return best / lengths, misfit**2

    def ssr(self, shapes: Floats, best: Floats) -> float:
        """The true model's sum of squares, for shapes (edge, time) with the result of `linear_fit`."""
        scales, initial = best[: len(shapes)], best[len(shapes) :]
        try:
            residuals = self.problem.residuals(np.concatenate([(shapes * scales[:, None]).ravel(), initial]))
        except SolverError:
            return np.inf
        return float(residuals @ residuals)


class Chain:
    """Metropolis steps among choices of one candidate an edge. The package's sampler moves only continuous values.

    With a uniform prior and noise of unknown size, a choice's posterior is proportional to ssr ** (-n / 2).
    Only proposals that the linearised model accepts are simulated (delayed acceptance), which samples the same.
    """

    def __init__(self, model: ExpressionModel, profiles: Mapping[int, Floats]) -> None:
        self._model, self._profiles = model, profiles
        self._effects = {edge: shapes @ model.by_edge[edge] for edge, shapes in profiles.items()}
        self._fitted_effects = np.einsum("et,etr->er", model.fitted, model.by_edge)
        self._linear_fit = cache(self._solve)
        self.ssr = cache(self._simulate)

    @staticmethod
    def _chosen(rows: Floats, candidates: Mapping[int, Floats], state: State) -> Floats:
        rows = rows.copy()
        for (edge, own), choice in zip(candidates.items(), state, strict=True):
            rows[edge] = own[choice]
        return rows

    def _solve(self, state: State) -> tuple[Floats, float]:
        return self._model.linear_fit(self._chosen(self._fitted_effects, self._effects, state))

    def _simulate(self, state: State) -> float:
        return self._model.ssr(self._chosen(self._model.fitted, self._profiles, state), self._linear_fit(state)[0])

    def run(self, steps: int, generator: np.random.Generator) -> list[State]:
        """The states after a warm-up of half the steps, in which the chain cools so as not to stick where it began."""
        sizes = np.array([len(profiles) for profiles in self._profiles.values()])
        state = tuple(generator.integers(sizes).tolist())
        warm_up, power = steps // 2, self._model.problem.n_data / 2
        # Accepting with probability (old / new) ** power is accepting if new <= old × an allowance.
        powers = np.concatenate([np.geomspace(min(power, 5), power, warm_up), np.full(steps - warm_up, power)])
        allowances = np.exp(generator.exponential(size=(steps, 2)) / powers[:, None])
        states = []
        for step, (first, second) in enumerate(allowances):
            # Neighbouring rates make up for each other, so some proposals change two.
            choices = list(state)
            for edge in generator.integers(len(sizes), size=1 + step % 2):
                choices[edge] = int(generator.integers(sizes[edge]))
            proposal = tuple(choices)
            old, new = self._linear_fit(state)[1], self._linear_fit(proposal)[1]
            if new <= old * first and (step < warm_up or self.ssr(proposal) * old <= self.ssr(state) * new * second):
                state = proposal
            states.append(state)
        return states[warm_up:]


class GeneSetComparison:
    """The result of `compare_gene_sets`. `samples` has the set, chain, sum of squares and each edge's gene."""

    def __init__(self, samples: pd.DataFrame, polynomial_ssr: float) -> None:
        self.samples = samples
        self.polynomial_ssr = polynomial_ssr

    def summary(self) -> pd.DataFrame:
        """Each set's sums of squares. `beats_first` is how often a sample of it fits better than one of the first set.

        `between_chains` is the standard deviation of the chains' means; take more steps if it is as large as `sd`.
        """
        sums = self.samples.groupby("set", sort=False)["ssr"]
        first = np.sort(next(iter(sums))[1])

        def beats_first(own: pd.Series) -> float:
            return 1 - (first.searchsorted(own, "left") + first.searchsorted(own, "right")).mean() / (2 * len(first))

        table = sums.agg(mean="mean", sd="std", best="min", beats_first=beats_first)
        return table.assign(between_chains=self.samples.groupby(["set", "chain"])["ssr"].mean().groupby("set").std())

    def genes(self) -> pd.Series:
        """The share of each set's samples in which a gene drives an edge, highest first.

        Expression is taken as exact, so this is not the probability that the gene is the real one.
        """
        long = self.samples.drop(columns=["chain", "ssr"]).melt("set", var_name="edge", value_name="gene").dropna()
        groups = long.groupby(["set", "edge"], sort=False)["gene"]
        shares = {key: genes.value_counts(normalize=True) for key, genes in groups}
        return pd.concat(shares, names=["set", "edge"]).rename("share")

    def plot(self) -> "Figure":
        """The distribution of each set's sums of squares."""
        from pyisossa.linear.plots import plot_gene_sets

        return plot_gene_sets(self)

    def __repr__(self) -> str:
        return self.summary().to_string()

    def _repr_html_(self) -> str:
        return self.summary().to_html(float_format="{:.3g}".format)
