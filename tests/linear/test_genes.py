"""Ranking genes, its null distribution, and the check that puts expression into the model."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.integrate import quad

import pyisossa as iso
from pyisossa.linear import compare_gene_sets, fit_rates, random_network, rank_genes

TIMES = np.linspace(0, 4, 15)


@cache
def fitted(seed):
    network = random_network(seed=seed)
    return network, fit_rates(network.edges, network.measure(TIMES))


def test_a_planted_gene_ranks_first_among_white_noise():
    firsts = []
    for seed in range(20):
        network, rates = fitted(seed)
        ranking = rank_genes(rates, network.expression(TIMES, seed=seed), draws=100)
        for edge, column in ranking.correlations.items():
            firsts.append(column[f"enzyme {edge}"] > column.filter(like="decoy").max())
    assert len(firsts) == 120
    assert np.mean(firsts) >= 0.9


def unrelated(kind, generator):
    white = generator.normal(size=(200, len(TIMES)))
    smooth = generator.normal(size=(200, 3)) @ np.polynomial.legendre.legvander(TIMES / 2 - 1, 2).T + 0.05 * white
    levels = {
        "white": white,
        "walks": white.cumsum(axis=1),
        "quadratics": smooth,
        "a few quadratics": np.vstack([smooth[:3], white[3:]]),
        "a shared trend": white + TIMES * generator.random((200, 1)),
        "walks with gaps": np.where(generator.random(white.shape) < 0.2, np.nan, white.cumsum(axis=1)),
    }
    return pd.DataFrame(levels[kind], columns=TIMES)


def false_alarms(kind, runs, **options):
    generator = np.random.default_rng(0)
    rankings = (
        rank_genes(fitted(run % 20)[1], unrelated(kind, generator), draws=4000, seed=run, **options)
        for run in range(runs)
    )
    return sum(ranking.p_values.min(axis=None) <= 0.05 for ranking in rankings)


@pytest.mark.parametrize(
    "kind", ["white", "walks", "quadratics", "a few quadratics", "a shared trend", "walks with gaps"]
)
def test_unrelated_genes_are_significant_in_at_most_one_run_of_twenty(kind):
    assert false_alarms(kind, 120) <= stats.binom.ppf(0.99, 120, 0.05)


def test_shuffling_is_honest_only_for_white_noise():
    assert false_alarms("white", 60, null="shuffle") <= stats.binom.ppf(0.99, 60, 0.05)
    assert false_alarms("walks", 20, null="shuffle") > 10


@pytest.mark.parametrize("null", ["smooth", "shuffle"])
def test_a_precise_gene_is_significant(null):
    network, rates = fitted(1)
    genes = network.expression(TIMES, noise=0.002, seed=0).query("gene == 'enzyme X1 -> X2' or gene < 'e'")
    found = rank_genes(rates, genes, edges=["X1 -> X2"], null=null).significant()
    assert found["gene"].tolist() == ["enzyme X1 -> X2"]


@pytest.mark.parametrize("null", ["smooth", "shuffle"])
def test_the_null_for_white_noise_is_students(null):
    genes = pd.DataFrame(np.random.default_rng(0).normal(size=(5000, 15)), columns=TIMES)
    top = rank_genes(pd.Series(np.sin(2 * TIMES), TIMES), genes, null=null).top(500).iloc[[100, 499]]
    expected = 5000 * stats.t.sf(top["correlation"] * np.sqrt(13 / (1 - top["correlation"] ** 2)), 13)
    assert_allclose(top["by_chance"], expected, rtol=0.2)


def test_correlations_are_pearsons_with_gaps_left_out():
    _, rates = fitted(0)
    genes = unrelated("walks with gaps", np.random.default_rng(0))
    genes.iloc[0] = 7.0
    found = rank_genes(rates, genes).correlations
    assert (found.iloc[0] == 0).all()
    for edge in found:
        assert_allclose(found[edge].iloc[1:], genes.iloc[1:].corrwith(rates.at(TIMES)[edge], axis=1), atol=1e-12)


def test_weights_discount_times_whose_replicates_disagree():
    network, rates = fitted(0)
    genes = network.expression(TIMES, decoys=1, noise=0.01, replicates=3, seed=0)
    genes.loc[(genes["time"] == 2) & (genes["replicate"] == 1), "value"] *= 6
    plain, weighted = (rank_genes(rates, genes, weighted=flag).correlations for flag in (False, True))
    assert np.diag(weighted.iloc[1:]).min() > 0.999
    assert np.diag(plain.iloc[1:]).mean() < 0.8


def test_weights_from_an_sd_column_match_numpy():
    generator = np.random.default_rng(0)
    gene = pd.DataFrame({"gene": "g", "time": TIMES, "value": generator.random(15), "sd": generator.uniform(1, 5, 15)})
    covariance = np.cov(gene["value"], TIMES**2, aweights=gene["sd"] ** -2)
    found = rank_genes(pd.Series(TIMES**2, TIMES), gene, weighted=True).correlations.iloc[0, 0]
    assert found == pytest.approx(covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]))


def test_the_sign_decides_where_a_repressor_ranks():
    rate = pd.Series(TIMES**2, TIMES)
    genes = pd.DataFrame([TIMES, 20 - TIMES**2, np.cos(5 * TIMES)], ["enzyme", "repressor", "clock"], TIMES)
    best = {sign: rank_genes(rate, genes, sign=sign).top()["gene"].tolist() for sign in ("positive", "either")}
    assert best == {"positive": ["enzyme", "clock", "repressor"], "either": ["repressor", "enzyme", "clock"]}


def test_genes_are_ranked_against_the_flux_of_an_isotope_fit():
    flux = "a + b * sin(t)"
    reactions = {"uptake": {"equation": "S (x) -> P (x)", "rate": flux}, "use": {"equation": "P (x) ->", "rate": flux}}
    model = iso.Model(reactions=reactions, pools={"P": 3.0}, external=["S"], parameters={"a": 1.0, "b": 0.1})
    labelled = 1 - np.exp(-(0.8 * TIMES + 0.5 * (1 - np.cos(TIMES))) / 3)
    data = pd.DataFrame({"species": "P", "time": TIMES, "mass": 1, "value": labelled, "sd": 0.01})[1:]
    tracer = iso.Tracer({"S": {"1": 1.0}})
    fit = iso.Problem(model, [iso.Experiment(tracer, data)], free=["a", "b"]).fit()
    genes = unrelated("walks", np.random.default_rng(0))
    genes.loc["transporter"] = 5 + np.sin(TIMES)
    for source in (fit, fit.flux_bands(TIMES), iso.simulate(fit.model, tracer, TIMES)):
        best = rank_genes(source, genes, edges=["uptake"]).top(1).iloc[0]
        assert (best["gene"], best["correlation"]) == ("transporter", pytest.approx(1, abs=1e-6))


def test_mistakes_are_named():
    network, rates = fitted(0)
    genes = network.expression(TIMES, decoys=5, seed=0)
    with pytest.raises(iso.InputError, match="-> X1 is constant"):
        rank_genes(rates, genes, edges=["-> X1"])
    with pytest.raises(iso.InputError, match="same unit"):
        rank_genes(rates, genes.assign(time=genes["time"] * 24))
    with pytest.raises(iso.InputError, match="needs replicates"):
        rank_genes(rates, genes, weighted=True)
    with pytest.raises(iso.InputError, match="linear scale"):
        compare_gene_sets(rates, rank_genes(rates, genes.assign(value=np.log2(genes["value"]))))


def test_top_genes_fit_better_than_the_next_and_the_real_ones_are_found():
    network, rates = fitted(2)
    ranking = rank_genes(rates, network.expression(TIMES, noise=0.02, seed=0))
    comparison = compare_gene_sets(rates, ranking, steps=1000)
    summary = comparison.summary()
    assert summary["mean"].iloc[0] < 0.1 * summary["mean"].iloc[1]
    assert summary["beats_first"].tolist() == [0.5, 0.0]
    favourites = comparison.genes()["ranks 1 to 10"].groupby("edge").head(1).index
    assert sum(gene == f"enzyme {edge}" for edge, gene in favourites) >= 5
    assert all(figure.axes for figure in (comparison.plot(), ranking.plot(), ranking.plot_null()))


def test_the_chain_samples_the_posterior_of_closed_form_fits():
    genes = pd.DataFrame([1 + 0.1 * slope * TIMES for slope in (5, 5.5, 6.5)], ["a", "b", "c"], TIMES)

    def decay(gene, scale):
        return np.exp([-scale * quad(np.interp, 0, time, (TIMES, genes.loc[gene]))[0] for time in TIMES])

    measured = decay("a", 0.3) + np.random.default_rng(0).normal(0, 0.01, 15)
    rates = fit_rates(["A ->"], {"time": TIMES, "A": measured}, initial={"A": 1})
    comparison = compare_gene_sets(rates, rank_genes(rates, genes), {"all": [1, 2, 3]}, steps=4000)
    scales = np.linspace(0.22, 0.36, 2000)[:, None]
    sums = pd.Series({gene: ((decay(gene, 1) ** scales - measured) ** 2).sum(axis=1).min() for gene in genes.index})
    assert_allclose(comparison.samples.groupby("A ->")["ssr"].first(), sums, rtol=5e-3)
    posterior = sums**-7.5 / (sums**-7.5).sum()
    assert posterior.max() < 0.8
    assert_allclose(comparison.genes()["all"]["A ->"][posterior.index], posterior, atol=0.03)
