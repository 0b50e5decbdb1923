"""Bands, profiles and sloppiness of fitted rates."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import pyisossa as iso
from pyisossa.linear import fit_rates, random_network

TIMES = np.linspace(0, 4, 15)
DECAY = pd.DataFrame({"time": TIMES, "A": 5 * np.exp(-0.7 * TIMES) + np.random.default_rng(0).normal(0, 0.1, 15)})


def test_a_constant_rate_has_the_band_of_scipys_curve_fit():
    best, covariance = optimize.curve_fit(lambda t, k, a: a * np.exp(-k * t), TIMES, DECAY["A"])
    half = stats.t.ppf(0.975, 13) * np.sqrt(covariance[0, 0])
    rates = fit_rates(["A ->"], DECAY, degree=0)
    for method in ("covariance", "profile"):
        band = rates.bands([1.0], method).iloc[0]
        assert_allclose(
            band[["lower", "value", "upper"]].astype(float), best[0] + half * np.arange(-1, 2), atol=half / 15
        )


def test_bands_cover_the_true_rates():
    inside = {0.95: [], 0.5: []}
    for seed in range(25):
        network = random_network(5, seed=seed)
        rates = fit_rates(network.edges, network.measure(TIMES, 0.05, seed=seed), noise_model="relative")
        truth = network.at(TIMES).to_numpy().T.ravel()
        for level, hits in inside.items():
            bands = rates.bands(TIMES, level=level)
            hits += ((bands["lower"] <= truth) & (truth <= bands["upper"])).tolist()
    assert 0.91 < np.mean(inside[0.95]) < 0.99
    assert 0.4 < np.mean(inside[0.5]) < 0.62


def test_rates_that_the_data_cannot_separate_get_no_tight_band():
    rates = fit_rates(["A -> B", "A ->"], DECAY, degree=0)
    assert not rates.identifiability()["polynomial"].any()
    bands = rates.bands([1.0])
    assert (bands["lower"] < 0.01).all()
    assert (bands["upper"] > 0.7).all()


def test_time_may_start_anywhere():
    early, late = (fit_rates(["A ->"], DECAY.assign(time=TIMES + shift)) for shift in (0, 100))
    columns = ["value", "lower", "upper"]
    assert_allclose(late.bands(TIMES + 100)[columns], early.bands(TIMES)[columns], atol=1e-4)
    assert late.parameters.index[:3].tolist() == ["k(A ->) at 100", "k(A ->) at 102", "k(A ->) at 104"]


def test_linear_methods_offer_no_uncertainty():
    with pytest.raises(iso.InputError, match='use method="trajectory"'):
        fit_rates(["A ->"], DECAY, method="integral").bands()


def test_plots_have_a_panel_for_each_item():
    network = random_network(3, seed=0)
    table = network.measure(TIMES, 0.05, seed=0)
    rates = fit_rates(network.edges, table)
    assert len(rates.plot().axes) == len(rates.plot_rates(truth=network.at(TIMES)).axes) == 3
    assert len(rates.plot_profiles("X1 -> X2").axes) == 3
    assert len(fit_rates(network.edges, table, method="pointwise").plot_rates(["X1 -> X2"]).axes) == 1
