import json

import numpy as np
import pytest
from formula_problem import DESIGN, TIMES, FormulaProblem, decay, decay_problem, line_problem
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize

import pyisossa as iso
from pyisossa._fitting.fit import Fit


def test_a_line_gets_the_normal_equations_solution():
    problem = line_problem()
    fit = problem.fit()
    np.testing.assert_allclose(fit.x, np.linalg.lstsq(DESIGN, problem.measured)[0], rtol=1e-6)
    assert fit.converged
    assert fit.work["jacobians"] <= 3


def test_a_curved_valley_is_followed_with_few_jacobians():
    rosenbrock = FormulaProblem(lambda x: np.array([100 * (x[1] - x[0] ** 2), x[0]]), [0, 1], 1.0, [-1.2, 1.0])
    fit = rosenbrock.fit()
    np.testing.assert_allclose(fit.x, 1.0, atol=1e-8)
    assert fit.work["jacobians"] <= 20


@pytest.mark.parametrize("start", [[1e-3, 1e5], [0.0, 1e4], [1e-15, 1e7], [1e3, 0.0]])
def test_parameters_of_very_different_sizes_are_found_from_far_off_and_from_zero(start):
    def formula(x):
        return 1e6 * x[0] * np.exp(-1e-6 * x[1] * TIMES)

    fit = FormulaProblem(formula, formula([5e-6, 7e5]), 0.05, start, lower=0.0).fit()
    np.testing.assert_allclose(fit.x, [5e-6, 7e5], rtol=1e-6)


def test_a_parameter_reaches_its_bound_exactly():
    fit = FormulaProblem(lambda x: x, [-1.0, 3.0, 0.5], 0.1, [1.0, 1.0, 1.0], lower=0.0, upper=2.0).fit()
    assert fit.x[0] == 0
    np.testing.assert_allclose(fit.x, [0, 2, 0.5], atol=1e-4)


@settings(max_examples=40)
@given(st.integers(0, 10_000), st.integers(2, 8), st.integers(1, 12), st.booleans())
def test_inequalities_hold_at_every_trial_and_the_optimum_is_slsqps(seed, size, count, on_the_edge):
    random = np.random.default_rng(seed)
    matrix, measured = random.standard_normal((20, size)), 5 * random.standard_normal(20)
    rows, start = random.standard_normal((count, size)), random.uniform(0.1, 1, size)
    limits = rows @ start + random.uniform(0, 1, count) * (np.arange(count) >= on_the_edge * (size - 1))

    def formula(x):
        assert (rows @ x.real <= limits + 1e-12).all()
        assert (x.real >= 0).all()
        return matrix @ x

    fit = FormulaProblem(formula, measured, 1.0, start, lower=0.0, inequalities=(rows, limits)).fit(2, workers=1)
    other = optimize.minimize(
        lambda x: np.sum((matrix @ x - measured) ** 2) / fit.ssr,
        start,
        method="SLSQP",
        bounds=[(0, None)] * size,
        constraints=optimize.LinearConstraint(rows, ub=limits),
        tol=1e-12,
    )
    assert other.fun == pytest.approx(1, abs=1e-5)
    assert fit.starts_at_best == 2


def test_an_infeasible_start_is_moved_inside_and_an_empty_region_is_refused():
    at_most_two = (np.array([[1.0, 1.0]]), np.array([2.0]))
    assert line_problem(inequalities=at_most_two).fit(start=[5, 5]).x.sum() == pytest.approx(2, abs=1e-6)
    with pytest.raises(iso.InputError, match="bounds and the constraints"):
        line_problem(inequalities=at_most_two, lower=1.5).fit()


@pytest.mark.parametrize("raises", [True, False])
def test_a_failed_simulation_costs_one_trial(raises):
    calls = []

    def flaky(x):
        calls.append(x)
        if not np.iscomplexobj(x) and len(calls) % 3 == 0:
            if raises:
                raise iso.SolverError("step too small")
            return np.full(12, np.nan)
        return decay(x)

    problem = decay_problem()
    clean = problem.fit()
    problem.formula = flaky
    fit = problem.fit()
    assert fit.work["failures"] > 0
    assert fit.ssr == pytest.approx(clean.ssr, rel=1e-5)


def test_differences_stand_in_for_derivatives_that_fail():
    def fail(x):
        raise iso.SolverError("too many steps")

    problem = decay_problem()
    clean = problem.fit()
    problem.jacobian = fail
    assert problem.fit().ssr == pytest.approx(clean.ssr, rel=1e-5)


def test_a_start_that_fails_costs_only_itself():
    def picky(x):
        if x[1].real > 1.9:
            raise iso.SolverError("pool B is empty")
        return decay(x)

    problem = decay_problem()
    problem.formula = picky
    with pytest.raises(iso.SolverError, match="pool B is empty"):
        problem.fit()
    fit = problem.fit(starts=4)
    assert list(fit.starts["at_best"]) == [False, True, True, True]
    assert "pool B is empty" in fit.starts["failure"][0]


def test_more_starts_find_the_global_minimum_and_count_it():
    def wave(x):
        return np.sin(x[0] * TIMES)

    problem = FormulaProblem(wave, wave([2.0]), 0.1, [8.0], lower=0.0, upper=10.0)
    assert problem.fit().ssr > 100
    fit = problem.fit(starts=12, seed=3)
    assert fit.x == pytest.approx(2.0)
    assert fit.starts_at_best == (fit.starts["ssr"] < 1e-6).sum() < 12
    assert problem.fit(starts=5, seed=3).starts["ssr"].equals(fit.starts["ssr"][:5])
    assert not problem.fit(starts=5, seed=4).starts["ssr"].equals(fit.starts["ssr"][:5])


def test_running_out_of_iterations_is_reported():
    fit = decay_problem().fit(max_iterations=1)
    assert not fit.converged
    assert "not converged" in repr(fit)


@pytest.mark.parametrize("exact_jacobian", [True, False])
def test_the_search_tolerates_noise_as_large_as_the_measurements_own(exact_jacobian, monkeypatch):
    def refuse(self, x):
        raise iso.InputError("too large for the EMU engine")

    exact = decay_problem().fit()
    errors = exact.standard_errors().to_numpy()
    if not exact_jacobian:
        monkeypatch.setattr(FormulaProblem, "jacobian", refuse)
    fits = [decay_problem(noise=1.0).fit(seed=seed) for seed in range(20)]
    assert all(fit.converged for fit in fits)
    # Fitting any one pattern of this noise would be off by a whole standard error.
    assert np.sqrt(np.mean([((fit.x - exact.x) / errors) ** 2 for fit in fits])) < 0.5
    assert np.mean([fit.standard_errors() / errors for fit in fits]) == pytest.approx(np.sqrt(2), rel=0.15)


def test_a_fit_survives_json_and_is_refused_by_another_problem():
    problem = decay_problem()
    fit = problem.fit(starts=3, seed=5, estimate_sd=True)
    data = json.loads(json.dumps(fit.to_dict(), allow_nan=False))
    restored = Fit.from_dict(problem, data)
    assert restored.summary().equals(fit.summary())
    assert restored.intervals().equals(fit.intervals())
    with pytest.raises(iso.InputError, match="have changed"):
        Fit.from_dict(decay_problem(seed=1), data)
    with pytest.raises(iso.InputError, match="other parameters"):
        Fit.from_dict(problem, data | {"names": ["k"]})
    for starts in ([], [{"x": None}], [data["starts"][0] | {"x": [1.0]}], 3):
        with pytest.raises(iso.InputError, match="damaged"):
            Fit.from_dict(problem, data | {"starts": starts})


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"starts": 0}, "starts must be"),
        ({"seed": -1}, "seed must be"),
        ({"start": {"A": 1}}, "did you mean 'a'"),
        ({"start": [1, 2, 3]}, "2 in the order"),
        ({"start": {"b": np.nan}}, "start of b"),
        ({"tolerance": 0}, "tolerance must"),
        ({"workers": 0}, "workers must"),
        ({"executor": "dask"}, "get_executor"),
    ],
)
def test_bad_arguments_are_named(keywords, message):
    with pytest.raises(iso.InputError, match=message):
        line_problem().fit(**keywords)
