"""Rates from concentrations: published fits, closed forms, and random networks that SciPy integrates."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.polynomial import Polynomial
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import pyisossa as iso
from pyisossa.linear import KnownNetwork, allowed_edges, fit_rates, random_network
from pyisossa.linear.polynomials import polynomials

METHODS = ["pointwise", "derivative", "integral", "trajectory"]
TIMES = np.linspace(0, 4, 15)
CHAIN = KnownNetwork(
    {"-> A": Polynomial([1.0]), "A -> B": Polynomial([0.6, -0.3, 0.06]), "B -> C": Polynomial([0.1, 0.1])},
    {"A": 2.0, "B": 1.0, "C": 0.5},
)


@cache
def case(seed, points, noise, **shape):
    network = random_network(seed=seed, **shape)
    return network, network.measure(np.linspace(0, 4, points), noise, seed=1000 + seed)


def errors(points, noise, count=20, shape=None, **options):
    cases = [case(seed, points, noise, **(shape or {})) for seed in range(count)]
    return np.array([network.error(fit_rates(network.edges, table, **options)) for network, table in cases])


def test_alpha_pinene_gives_the_published_fit(data):
    published = {
        "alpha_pinene -> dipentene": 5.9256,
        "alpha_pinene -> alloocimene": 2.9632,
        "alloocimene -> pyronene": 2.0450,
        "alloocimene -> dimer": 27.473,
        "dimer -> alloocimene": 4.0073,
    }
    initial = {"alpha_pinene": 100, "dipentene": 0, "alloocimene": 0, "pyronene": 0, "dimer": 0}
    rates = fit_rates(list(published), data / "first_order/alpha_pinene.csv", degree=0, initial=initial)
    assert rates.ssr == pytest.approx(19.8721, abs=2e-4)
    assert_allclose(1e5 * rates.at(0).iloc[0], list(published.values()), rtol=5e-3)


@pytest.mark.parametrize("sink", ["", "sink"])
def test_focus_d_gives_the_published_fit(data, sink):
    table = pd.read_csv(data / "first_order/focus_d.csv")
    rates = fit_rates(["parent -> m1", f"parent -> {sink}", f"m1 -> {sink}"], table, degree=0, initial={"m1": 0})
    assert rates.ssr == pytest.approx(371.213, abs=2e-3)
    assert_allclose(rates.at(0).iloc[0], [0.05078, 0.04792, 0.005261], rtol=3e-4)
    assert rates.initial["parent"] == pytest.approx(99.60, abs=0.005)


@pytest.mark.parametrize(
    ("method", "limits"),
    [
        ("pointwise", (0.07, 0.45, 1e-3, 0.33, 0.10)),
        ("derivative", (0.08, 0.40, 1e-3, 0.30, 0.10)),
        ("integral", (0.015, 0.40, 1e-4, 0.30, 0.10)),
        ("trajectory", (1e-4, 0.40, 1e-4, 0.30, 0.10)),
    ],
)
def test_median_errors_on_random_trees(method, limits):
    designs = [(5, 0), (5, 0.1), (15, 0), (15, 0.1), (15, 0.02)]
    medians = [np.median(errors(*design, method=method)) for design in designs]
    np.testing.assert_array_less(medians, limits)


def test_constant_rates_fail_the_test_at_two_percent_noise():
    assert np.median(errors(15, 0.02, degree=0, method="integral")) > 0.2


@pytest.mark.parametrize("shape", [{"cycles": 1}, {"reversible": 2}])
def test_cycles_are_exact_when_clean_and_bounded_when_noisy(shape):
    assert np.median(errors(15, 0, 10, shape)) < 1e-3
    noisy = np.concatenate([errors(points, 0.1, 10, shape) for points in (5, 15)])
    assert np.median(noisy) < 0.6
    assert noisy.max() < 1.5


def test_plain_least_squares_blows_up_on_noisy_cycles():
    assert errors(15, 0.1, 3, {"reversible": 2}, shrink=False).max() > 1.5


@pytest.mark.parametrize("method", METHODS)
def test_a_deep_dip_is_not_excluded(method):
    """Its middle Bernstein coefficient is negative."""
    network = KnownNetwork({"A -> B": 0.2 * Polynomial([-2, 1]) ** 2 + 0.01}, {"A": 3.0, "B": 0.0})
    assert network.error(fit_rates(network.edges, network.measure(np.linspace(0, 4, 30)), method=method)) < 1e-3


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("degree", [1, 2, 4])
def test_polynomials_stay_non_negative_when_the_data_want_otherwise(method, degree):
    network = KnownNetwork({"A -> B": 0.2 * Polynomial([-1.3, 1]) ** 2 - 0.15}, {"A": 3.0, "B": 2.0})
    rates = fit_rates(network.edges, network.measure(TIMES), method=method, degree=degree)
    nodes = 4 * polynomials(degree).nodes
    lowest = Polynomial.fit(nodes, rates.parameters.iloc[: degree + 1], degree)(np.linspace(0, 4, 20_001)).min()
    assert -1e-12 < lowest < 1e-4


def test_the_constrained_optimum_matches_a_search_over_squares():
    """A quadratic that touches zero is c (t - a)², for which A -> B has a closed form."""
    network = KnownNetwork({"A -> B": 0.2 * Polynomial([-1.3, 1]) ** 2 - 0.15}, {"A": 3.0, "B": 2.0})
    measured = network.concentrations(TIMES)["A"]

    def ssr(x):
        return 2 * ((3 * np.exp(-x[0] * ((TIMES - x[1]) ** 3 + x[1] ** 3) / 3) - measured) ** 2).sum()

    best = minimize(ssr, [0.1, 1.3], method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-12})
    rates = fit_rates(network.edges, network.measure(TIMES), initial=network.initial, shrink=False)
    assert rates.ssr == pytest.approx(best.fun, rel=1e-4)
    assert_allclose(rates.at(TIMES)["A -> B"], best.x[0] * (TIMES - best.x[1]) ** 2, atol=3e-3)


@given(st.lists(st.integers(-20, 20), min_size=1, max_size=7))
def test_the_lowest_point_of_a_polynomial(values):
    family, coefficients = polynomials(len(values) - 1), np.array([values], float)
    on_a_grid = (family.basis(np.linspace(0, 1, 4001)) @ values).min()
    assert on_a_grid - 1e-3 <= family.lowest(coefficients)[1][0] <= on_a_grid + 1e-9


@pytest.mark.parametrize("method", METHODS)
def test_uneven_times_replicates_and_gaps(method):
    times = 4 * np.linspace(0, 1, 20) ** 1.5
    table = CHAIN.measure(times, replicates=2).sample(frac=1, random_state=0)
    table.loc[table.index[:20], "value"] = np.nan
    table = table[~((table["species"] == "B") & table["time"].isin(times[[4, 9]]))]
    assert CHAIN.error(fit_rates(CHAIN.edges, table, method=method)) < (1e-5 if method == "trajectory" else 1e-2)


@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=5)
@given(st.integers(-6, 6), st.integers(-12, 9), st.integers(-50, 50))
def test_units_and_the_origin_of_time_make_no_difference(method, time_power, value_power, shift):
    network, table = case(3, 15, 0.05, nodes=4)
    tick = 10.0**time_power
    other = table.assign(time=(table["time"] + shift) * tick, value=table["value"] * 10.0**value_power)
    expected = fit_rates(network.edges, table, method=method).at(TIMES)
    found = fit_rates(network.edges, other, method=method).at((TIMES + shift) * tick) * tick
    found["-> X1"] /= 10.0**value_power
    assert_allclose(found, expected, atol=2e-3)


def test_differences_are_the_papers_formula():
    table = pd.DataFrame({"time": [0, 1, 3], "A": [8.0, 6.0, 2.0], "B": [1.0, 4.0, 9.0]})
    rates = fit_rates(["-> A", "A -> B"], table, method="pointwise", derivatives="differences", degree=0)
    expected = pd.DataFrame({"-> A": [1.0, 0.5], "A -> B": [3 / 7, 2.5 / 4]}, [0.5, 2.0])
    pd.testing.assert_frame_equal(rates.pointwise(), expected, check_names=False)


def test_splines_beat_differences_under_noise():
    network, table = case(0, 40, 0.05)
    misses = {}
    for kind in ("spline", "differences"):
        found = fit_rates(network.edges, table, method="pointwise", derivatives=kind).pointwise()
        misses[kind] = np.linalg.norm(found - network.at(found.index))
    assert misses["spline"] < 0.25 * misses["differences"]


@pytest.mark.parametrize("method", ["integral", "trajectory"])
def test_a_mask_finds_the_edges_that_exist(method):
    truth = {"A -> B": 0.9, "B -> C": 0.4, "B -> A": 0.2}
    network = KnownNetwork({edge: Polynomial([k]) for edge, k in truth.items()}, {"A": 3.0, "B": 0.0, "C": 0.2})
    edges = allowed_edges(["A", "B", "C"], [[0, 1, 1], [1, 0, 1], [0, 1, 0]])
    found = fit_rates(edges, network.measure(np.linspace(0, 4, 30)), degree=0, method=method).at(0).iloc[0]
    assert found.to_dict() == pytest.approx(truth | {"A -> C": 0, "C -> B": 0}, abs=2e-3)


@pytest.mark.parametrize("method", METHODS)
def test_an_influx_that_changes_in_time_and_sign(method):
    network = KnownNetwork({"-> A": Polynomial([1, -0.35]), "A -> B": Polynomial([0.2])}, {"A": 3.0, "B": 1.0})
    options = {"degree": 0, "influx_degree": 1, "method": method}
    rates = fit_rates(network.edges, network.measure(TIMES), signed_influx=True, **options)
    assert_allclose(rates.at(TIMES), network.at(TIMES), atol=1e-3)
    assert_allclose(rates.concentrations(TIMES), network.concentrations(TIMES), atol=1e-3)
    assert fit_rates(network.edges, network.measure(TIMES), **options).at(4).iloc[0, 0] == pytest.approx(0, abs=1e-6)


def test_an_unmeasured_intermediate():
    table = CHAIN.measure(TIMES).query("species != 'B'")
    assert CHAIN.error(fit_rates(CHAIN.edges, table, initial={"B": 1.0})) < 1e-2
    with pytest.raises(iso.InputError, match="B must be measured"):
        fit_rates(CHAIN.edges, table, initial={"B": 1.0}, method="integral")


def test_given_initial_values_hold_before_the_first_sample():
    rates = fit_rates(CHAIN.edges, CHAIN.measure(TIMES[2:]), initial={"A": 2.0})
    assert rates.start == 0
    assert rates.initial.to_dict() == pytest.approx(CHAIN.initial, abs=1e-4)
    assert "A.pool" not in rates.parameters


def test_an_sd_column_discounts_a_bad_value():
    table = CHAIN.measure(TIMES).assign(sd=0.01)
    table.loc[20, ["value", "sd"]] = 50, 1e4
    assert CHAIN.error(fit_rates(CHAIN.edges, table)) < 1e-3
    assert CHAIN.error(fit_rates(CHAIN.edges, table.drop(columns="sd"))) > 0.1


def test_relative_noise_helps_when_it_is_true():
    assert errors(15, 0.1, noise_model="relative").mean() < errors(15, 0.1).mean()


def test_every_layout_of_a_table_gives_the_same_fit(tmp_path):
    tidy = CHAIN.measure(TIMES, 0.05, seed=0)
    wide = tidy.pivot_table("value", "time", "species")
    wide.to_csv(tmp_path / "wide.csv", sep=";", decimal=",", encoding="utf-16")
    wide.T.to_csv(tmp_path / "rows.csv")
    tidy.rename(columns={"time": "Time (h)"}).to_csv(tmp_path / "tidy.csv", index=False)
    expected = fit_rates(CHAIN.edges, tidy, method="integral").at()
    for table in [wide, wide.T, wide.assign(D=1.0), tidy.to_dict("list"), *tmp_path.iterdir()]:
        assert_allclose(fit_rates(CHAIN.edges, table, method="integral").at(), expected, rtol=1e-8)


def test_results_agree_with_each_other_and_survive_pickling():
    rates = pickle.loads(pickle.dumps(fit_rates(CHAIN.edges, CHAIN.measure(TIMES, 0.05, seed=0))))  # noqa: S301
    assert (rates.predict()["residual"] ** 2).sum() == pytest.approx(rates.ssr, rel=1e-4)
    assert_allclose(rates.fluxes(TIMES)["A -> B"], iso.simulate(rates.model, None, TIMES).flux("A -> B"), rtol=1e-5)


@pytest.mark.parametrize(
    ("edges", "options", "message"),
    [
        (["-> A", "A <=> B", "B -> C"], {"method": "pointwise"}, "needs a tree, but A -> B, B -> A form a loop"),
        (["-> A", "A -> B", "B -> C", "C ->"], {"method": "pointwise"}, "needs a tree"),
        (["A + B -> C"], {}, "at most one species a side"),
        (["A -> A"], {}, "to itself"),
        ([], {}, "no edges"),
        (["A -> B", "B -> c"], {}, "the table has C, which the network lacks, and lacks c"),
        (["A -> B", "B -> H", "H -> C"], {}, "no values of H"),
        (CHAIN.edges, {"degree": 7}, "from 0 to 6"),
        (CHAIN.edges, {"method": "integrl"}, "did you mean 'integral'"),
        (CHAIN.edges, {"initial": {"a": 1}}, "did you mean 'A'"),
        (CHAIN.edges, {"initial": {"A": -1}}, "0 or more"),
        (CHAIN.edges, {"initial_time": 1}, "no later than the first"),
    ],
)
def test_mistakes_are_named(edges, options, message):
    with pytest.raises(iso.InputError, match=message):
        fit_rates(edges, CHAIN.measure(TIMES), **options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.drop(columns="time"), "needs the columns time, species and value"),
        (lambda table: table.assign(value="high"), "must hold numbers"),
        (lambda table: table.assign(value=np.nan), "no values"),
        (lambda table: table.assign(time=np.nan), "must be finite"),
        (lambda table: table.assign(time=1.0), "two times or more"),
        (lambda table: table[:9], "set degree=1"),
        (lambda table: table.assign(sd=0.0), "positive sd"),
    ],
)
def test_bad_tables_are_named(change, message):
    with pytest.raises(iso.InputError, match=message):
        fit_rates(CHAIN.edges, change(CHAIN.measure(TIMES)))


def test_rates_are_not_extrapolated():
    with pytest.raises(iso.InputError, match="known from time 0 to 4"):
        fit_rates(CHAIN.edges, CHAIN.measure(TIMES), method="integral").at([5])
