import numpy as np
import pytest
from formula_problem import DESIGN, TIMES, FormulaProblem, decay_problem, line, line_problem
from scipy import optimize, stats

import pyisossa as iso
from pyisossa._fitting.comparison import compare_fits
from pyisossa._fitting.posterior import convergence

COVARIANCE = 0.1**2 * np.linalg.inv(DESIGN.T @ DESIGN)
ERRORS = np.sqrt(COVARIANCE.diagonal())
Z = stats.norm.ppf(0.975)
# How far each method's ends may be from the closed form, in half-widths: the last two are random.
ACCURACY = {"covariance": 1e-6, "profile": 2e-3, "bootstrap": 0.25, "posterior": 0.12}


def assert_ends(table, half_widths, accuracy):
    np.testing.assert_allclose(table["upper"] - table["value"], half_widths, rtol=accuracy)
    np.testing.assert_allclose(table["value"] - table["lower"], half_widths, rtol=accuracy)


@pytest.mark.parametrize("method", ACCURACY)
def test_intervals_and_bands_of_a_line_are_the_textbooks(method):
    fit = line_problem().fit()
    assert_ends(fit.intervals(method, workers=1), Z * ERRORS, ACCURACY[method])
    rows = np.array([[1, 0.0], [1, 2.0], [1, 5.0]])
    bands = fit.flux_bands(rows[:, 1], method, workers=1)
    assert_ends(bands, Z * np.sqrt(np.diag(rows @ COVARIANCE @ rows.T)), ACCURACY[method])


@pytest.mark.parametrize("method", ACCURACY)
def test_an_estimated_sd_gives_students_intervals_in_any_unit(method):
    problem = line_problem(sd=1e4)
    fit = problem.fit(estimate_sd=True)
    regression = stats.linregress(TIMES, problem.measured)
    errors = np.array([regression.intercept_stderr, regression.stderr])
    assert_ends(fit.intervals(method, workers=1), stats.t.ppf(0.975, 10) * errors, ACCURACY[method])


def test_one_at_a_time_ranges_ignore_correlation():
    fit = line_problem().fit()
    ranges = fit.intervals("one-at-a-time")
    assert_ends(ranges, 0.1 * np.sqrt((10 - fit.ssr) / (DESIGN**2).sum(axis=0)), 0.011)
    assert (ranges["upper"] < fit.intervals()["upper"]).all()
    band = fit.flux_bands([0.0], "one-at-a-time").iloc[0]
    assert (band["lower"], band["upper"]) == pytest.approx(tuple(ranges.loc["a", ["lower", "upper"]]))
    with pytest.raises(iso.InputError, match="reduced chi-square below 1"):
        line_problem(sd=0.01).fit().intervals("one-at-a-time")


def test_a_profile_matches_a_direct_search():
    problem = decay_problem()
    problem.sd = 10 * problem.sd
    fit = problem.fit()

    def excess(rate):
        shape = np.exp(-rate * TIMES)
        return np.sum((shape * (shape @ problem.measured) / (shape @ shape) - problem.measured) ** 2) / 0.25 - fit.ssr

    ends = [optimize.brentq(lambda rate: excess(rate) - Z**2, fit.x[1], far) for far in (0.01, 5.0)]
    np.testing.assert_allclose(fit.intervals("profile").loc["b", ["lower", "upper"]].astype(float), ends, rtol=3e-3)
    points = fit.profile("b")
    assert len(points) >= 8
    np.testing.assert_allclose(points["rise"], [excess(rate) for rate in points["value"]], atol=0.03)


@pytest.mark.parametrize("method", ["covariance", "profile"])
@pytest.mark.parametrize(("sd", "upper"), [(0.25, 1 / (1 - 0.25 * Z)), (0.6, np.inf)])
def test_a_saturating_parameter_is_skewed_or_open(method, sd, upper):
    row = FormulaProblem(lambda x: 1 / x, [1.0], sd, [2.0], lower=0.0).fit().intervals(method).iloc[0]
    assert (row["lower"], row["upper"]) == pytest.approx((1 / (1 + sd * Z), upper), rel=5e-3)
    assert row["determined"] == np.isfinite(upper)


@pytest.mark.parametrize("method", ACCURACY)
def test_intervals_stay_within_bounds_and_constraints(method):
    at_most_one = (np.array([[0.0, 1.0, 1.0]]), np.array([1.0]))
    problem = FormulaProblem(lambda x: x, [-0.02, 0.9, 0.1], 0.1, [1, 0.3, 0.3], lower=0.0, inequalities=at_most_one)
    table = problem.fit().intervals(method, workers=1)
    assert (table["lower"] >= 0).all()
    assert 0.1 < table.loc["a", "upper"] < 0.25
    assert 0.95 < table.loc["b", "upper"] <= 1 + 1e-9


def product_problem(**keywords):
    """Only a × b and c show in the data; d does not show at all."""
    return FormulaProblem(
        lambda x: line([x[0] * x[1], x[2]]), line_problem().measured, 0.1, [1.0, 1.0, 1.0, 1.0], **keywords
    )


@pytest.mark.parametrize("method", ["covariance", "profile", "bootstrap"])
def test_undetermined_parameters_never_get_a_tight_interval(method):
    fit = product_problem(lower=0.0, flux=lambda x, times: x[0] * x[1] + x[0] * times).fit()
    table = fit.intervals(method, workers=1)
    assert list(table["determined"]) == [False, False, True, False]
    assert (table["upper"].drop("c") == np.inf).all()
    assert (table["lower"].drop("c") < 1e-3).all()
    assert_ends(table.loc[["c"]], Z * ERRORS[1], max(ACCURACY[method], 1e-4))
    bands = fit.flux_bands([0.0, 1.0], method, workers=1)
    assert_ends(bands[:1], Z * ERRORS[0], max(ACCURACY[method], 1e-4))
    assert bands["upper"][1] == np.inf


@pytest.mark.parametrize("method", ["covariance", "profile", "bootstrap"])
def test_an_exact_fit_with_an_estimated_sd_still_leaves_them_open(method):
    problem = product_problem(lower=0.0).with_measured(line([1.0, 1.0]))
    assert list(problem.fit(estimate_sd=True).intervals(method, workers=1)["determined"]) == [False, False, True, False]


def test_undetermined_combinations_are_named():
    fit = product_problem(lower=0.0).fit()
    assert sorted(fit.undetermined()["direction"]) in (["a +1%, b -1%", "d alone"], ["b +1%, a -1%", "d alone"])
    assert fit.dof == 10
    assert fit.n_parameters == 4
    assert np.isinf(fit.covariance().loc["a", "a"])
    assert line_problem().fit().undetermined().empty


def test_the_chi_square_test_accepts_right_errors_and_rejects_small_ones():
    fit = line_problem().fit()
    test = fit.chi_square_test()
    assert test[1:5] == pytest.approx((10, *stats.chi2.ppf([0.025, 0.975], 10), stats.chi2.sf(fit.ssr, 10)))
    assert test.accepted
    assert fit.reduced_chi_square == fit.ssr / 10
    np.testing.assert_allclose(fit.covariance(), COVARIANCE)
    assert line_problem(sd=0.03).fit().chi_square_test().verdict == "rejected"
    assert "too large" in line_problem(sd=1.0).fit().chi_square_test().verdict


def test_a_penalty_counts_through_the_hat_matrix_and_widens_the_bootstrap():
    penalty = np.array([[0.0, 30.0]])
    fit = line_problem(penalty=penalty).fit()
    covariance = np.linalg.inv(DESIGN.T @ DESIGN / 0.01 + penalty.T @ penalty)
    effective = np.trace(DESIGN @ covariance @ DESIGN.T) / 0.01
    assert 1.1 < effective < 1.9
    assert (fit.dof, fit.n_parameters) == pytest.approx((12 - effective, effective), abs=1e-5)
    assert fit.ssr + fit.penalty == pytest.approx(np.sum(fit.problem.residuals(fit.x) ** 2))
    assert fit.penalty == pytest.approx((30 * fit.x[1]) ** 2)
    assert_ends(fit.intervals(), Z * np.sqrt(covariance.diagonal()), 1e-6)
    assert_ends(fit.intervals("bootstrap", workers=1), Z * np.sqrt(covariance.diagonal()), ACCURACY["bootstrap"])


def test_default_intervals_cover_the_truth_and_one_at_a_time_ranges_do_not():
    covered, ranged = [], []
    for seed in range(200):
        fit = decay_problem(seed).fit()
        covered.append(fit.intervals().pipe(lambda table: (table["lower"] < [5, 0.7]) & (table["upper"] > [5, 0.7])))
        if seed < 60 and fit.reduced_chi_square < 1:
            ranges = fit.intervals("one-at-a-time", workers=1)
            ranged.append((ranges["lower"] < [5, 0.7]) & (ranges["upper"] > [5, 0.7]))
    assert ((np.mean(covered, axis=0) >= 0.91) & (np.mean(covered, axis=0) <= 0.99)).all()
    assert np.mean(ranged) < 0.7


def test_the_posterior_is_right_under_simulation_noise():
    fit = line_problem(noise=1.0).fit()
    samples = fit.sample(workers=1)
    assert samples.converged
    centre = np.linalg.lstsq(DESIGN, fit.problem.measured)[0]
    np.testing.assert_allclose((samples.table.mean() - centre) / ERRORS, 0, atol=0.15)
    np.testing.assert_allclose(samples.table.std(), ERRORS, rtol=0.1)


def test_chains_that_are_short_or_disagree_give_no_intervals():
    fit = line_problem().fit()
    short = fit.sample(max_steps=200, workers=1)
    assert not short.converged
    with pytest.raises(iso.SolverError, match="not converged for a, b"):
        short.intervals()
    chain = np.random.default_rng(0).standard_normal((400, 16, 2))
    chain[:, :8, 1] += 2
    assert list(convergence(chain, 1)["converged"]) == [True, False]


def test_models_are_ranked_by_aicc():
    measured = line_problem().measured
    fits = {
        str(degree): FormulaProblem(lambda x: np.polyval(x, TIMES), measured, 0.1, np.ones(degree + 1)).fit()
        for degree in (0, 1, 4)
    }
    table = compare_fits(fits)
    assert list(table.index) == ["1", "4", "0"]
    assert table.loc["1", "aicc"] == pytest.approx(fits["1"].ssr + 2 * 2 + 2 * 2 * 3 / (12 - 2 - 1))
    assert table.loc["4", "bic"] == pytest.approx(fits["4"].ssr + 5 * np.log(12))
    assert table["weight"].sum() == pytest.approx(1)
    with pytest.raises(iso.InputError, match="same data"):
        compare_fits({"one": fits["1"], "other": line_problem(seed=1).fit()})
