"""Fits of real models: dependent fluxes, design, the SSA, plots and display."""

import io
import json
import math

import numpy as np
import pandas as pd
import pytest

import pyisossa as iso

FIRST = iso.Tracer({"S": "10"})
TIMES = [0.5, 1, 2, 4]


def branches(**keys):
    """A reaches B by two routes, of which one swaps its atoms."""
    reactions = {"feed": "S (ab) -> A (ab)", "keep": "A (ab) -> B (ab)", "swap": "A (ab) -> B (ba)", "out": "B (ab) ->"}
    fixed = {"external": ["S"], "pools": {"A": 1.0, "B": 2.0}, "constraints": ["feed = 1"], "fluxes": {"keep": 0.7}}
    return iso.Model(reactions=reactions, **fixed | keys)


def first_atom(times, values, sd=0.02, name="B1"):
    return pd.DataFrame({"id": name, "species": "B", "atoms": "1", "time": times, "mass": 1, "value": values, "sd": sd})


def measured(model, seed=0):
    exact = iso.simulate(model, FIRST, TIMES).mid("B", [1])["m1"].to_numpy()
    return first_atom(TIMES, np.random.default_rng(seed).normal(exact, 0.02))


@pytest.mark.parametrize("method", ["auto", "profile", "bootstrap", "posterior"])
def test_dependent_fluxes_get_intervals_too(method):
    """At the stationary state, B's first atom is labelled to the share of the route that keeps it."""
    fit = iso.Problem(branches(), iso.Experiment(FIRST, first_atom([math.inf], 0.6)), free=["keep"]).fit()
    expected = np.array([[0.6], [0.4]]) + np.array([0, -0.0392, 0.0392])
    accuracy = 1e-4 if method in ("auto", "profile") else 0.008
    table = fit.intervals(method, names=["keep", "swap"], workers=1)
    np.testing.assert_allclose(table[["value", "lower", "upper"]], expected, atol=accuracy)
    bands = fit.flux_bands([1.0], method, workers=1).set_index("reaction")[["value", "lower", "upper"]]
    np.testing.assert_allclose(bands.loc[["keep", "swap"]], expected, atol=accuracy)
    np.testing.assert_allclose(bands.loc["out"], 1.0)


def test_scale_factors_cost_degrees_of_freedom_and_residuals_add_up():
    table = (
        iso.simulate(branches(), iso.Tracer({"S": {"11": 0.5, "10": 0.5}}), TIMES).table().query("kind == 'fraction'")
    )
    table = table.assign(value=np.random.default_rng(0).normal(1000 * table["value"], 10), sd=10.0)
    experiment = iso.Experiment(iso.Tracer({"S": {"11": 0.5, "10": 0.5}}), table, scale=True)
    fit = iso.Problem(branches(), experiment, free=["A.pool", "B.pool"]).fit()
    assert fit.dof == 24 - 8 - 2
    assert fit.n_parameters == 10
    parts = fit.residuals_by_measurement()
    assert set(parts["id"]) == {"A", "B"}
    assert parts["ssr"].sum() == pytest.approx(fit.ssr)
    np.testing.assert_allclose(fit.bootstrap(100, workers=1).table.std(), fit.standard_errors(), rtol=0.25)
    assert fit.model.pools["B"] == fit.parameters["B.pool"]
    assert fit.problem.fit(start=fit.parameters).work["jacobians"] == 1
    restored = iso.Fit.from_dict(fit.problem, json.loads(json.dumps(fit.to_dict())))
    assert restored.intervals().equals(fit.intervals())


def test_tracers_are_ranked_by_their_closed_form_errors():
    problem = iso.Problem(branches(), iso.Experiment(FIRST, first_atom([math.inf], 0.7)), free=["keep"])
    half = iso.Tracer({"S": {"10": 0.5, "00": 0.5}})
    tracers = {"uniform": iso.Tracer({"S": "11"}), "half": half, "first": FIRST, "twice": [FIRST, FIRST]}
    table = iso.rank_designs(problem, tracers, reactions=["keep", "swap"]).droplevel("schedule")
    assert list(table.index) == ["twice", "first", "half", "uniform"]
    np.testing.assert_allclose(table["overall"], [0.02 / math.sqrt(2), 0.02, 0.04, math.inf])
    added = iso.rank_designs(problem.fit(), {"half": half}, reactions="keep", keep=True)
    assert added["keep"].item() == pytest.approx(0.02 / math.sqrt(1.25))


def test_sampling_times_are_ranked_by_their_closed_form_errors():
    """One pool of size 1 is labelled to 1 - exp(-v t), which says most about v at t = 1 / v."""
    model = iso.Model(
        reactions={"feed": "S (ab) -> B (ab)", "out": "B (ab) ->"}, external=["S"], pools={"B": 1}, fluxes={"feed": 2}
    )
    problem = iso.Problem(model, iso.Experiment(FIRST, first_atom([1.0], 0.8)), free=["feed"])
    table = iso.rank_designs(problem, schedules={"early": [0.05], "late": [3], "right": [0.5]}, reactions="out")
    assert list(table.droplevel("tracer").index) == ["right", "early", "late"]
    times = np.array([0.5, 0.05, 3])
    np.testing.assert_allclose(table["out"], 0.02 * np.exp(2 * times) / times, rtol=2e-3)
    with pytest.raises(iso.InputError, match="must be a Tracer"):
        iso.rank_designs(problem, {"typo": "1-13C"})


def test_more_samples_promise_better_spline_fluxes():
    splines = iso.Splines(knots=[2.0], degree=1, constant=["feed", "out"])
    problem = iso.Problem(branches(), iso.Experiment(FIRST, measured(branches())), splines=splines)
    schedules = {"same": TIMES, "more": np.linspace(0.25, 4, 16)}
    table = iso.rank_designs(problem, schedules=schedules, reactions="keep")["keep"].droplevel("tracer")
    assert table["more"] < table["same"] == pytest.approx(iso.rank_designs(problem, reactions="keep")["keep"].item())
    with pytest.raises(iso.InputError, match="last sample at 4"):
        iso.rank_designs(problem, schedules={"short": [1, 3]})


def test_with_the_ssa_intervals_are_the_exact_engines_widened_by_its_noise():
    experiment = iso.Experiment(FIRST, measured(branches()))
    exact = iso.Problem(branches(), experiment, free=["keep"]).fit()
    noisy = iso.Problem(branches(), experiment, free=["keep"], method="ssa", omega=200, seed=1).fit()
    error = exact.standard_errors()["keep.net"]
    assert noisy.x == pytest.approx(exact.x, abs=error)
    assert 1.1 * error < noisy.standard_errors()["keep.net"] < 3 * error
    ends = [fit.intervals("profile", names="keep")[["lower", "upper"]] for fit in (noisy, exact)]
    np.testing.assert_allclose(*ends, atol=0.5 * error)
    posterior = noisy.sample(walkers=6, workers=1).intervals(names="keep")
    np.testing.assert_allclose(posterior[["lower", "upper"]], ends[1], atol=0.5 * error)


@pytest.fixture(scope="module")
def fit():
    name = "<b>$x^$</b>"
    rows = [measured(branches()).assign(id=name), first_atom([math.inf], 0.7, name="steady")]
    rows.append(pd.DataFrame({"species": "out", "kind": "rate", "time": [math.nan], "value": 1.0, "sd": 0.1}))
    model = branches(parameters={"unused": 1.0})
    experiments = [iso.Experiment(FIRST, pd.concat(rows), name=name, own=["B.pool"]), iso.Experiment(FIRST, rows[0])]
    return iso.Problem(model, experiments, free=["keep", "unused"]).fit()


def test_the_curve_of_a_plot_passes_through_the_fitted_values(fit):
    figure = fit.plot()
    assert [axes.get_title() for axes in figure.axes][1:] == [
        "steady (<b>\\$x^\\$</b>)",
        "<b>\\$x^\\$</b> (2)",
        "rates",
    ]
    curve = figure.axes[0].lines[0]
    np.testing.assert_allclose(np.interp(TIMES, *curve.get_data()), fit.predict()["fitted"][:4], atol=1e-3)
    assert len(fit.plot("steady", experiment=0).axes) == 1
    with pytest.raises(iso.InputError, match="did you mean 'steady'"):
        fit.plot("stead")


def test_the_points_of_a_plot_are_the_data_with_a_bar_of_one_sd(fit):
    points, data = fit.plot().axes[0].lines[1], fit.predict()[:4]
    times, ends = (coordinate.reshape(-1, 4) for coordinate in points.get_data())
    first, every = points.get_markevery()
    np.testing.assert_allclose(points.get_ydata()[first::every], data["measured"])
    np.testing.assert_allclose(times[:, :3].T, [TIMES] * 3)
    np.testing.assert_allclose(ends[:, [0, 2]].T, [data["measured"] - 0.02, data["measured"] + 0.02])


def test_every_plot_can_be_drawn_whatever_the_names(fit):
    figures = [fit.plot(), fit.plot_residuals(), fit.plot_fluxes(), fit.plot_fluxes(TIMES), fit.plot_profiles()]
    assert [len(figure.axes) for figure in figures] == [4, 2, 1, 4, len(fit.parameters)]
    for figure in figures:
        figure.savefig(io.BytesIO(), dpi=30)


def test_a_notebook_shows_the_verdict_and_what_is_undetermined_with_names_escaped(fit):
    page = fit._repr_html_()
    assert "accepted" in page
    assert "Undetermined: (unused)" in page
    assert "<b>" not in page
    assert "B.pool[&lt;b&gt;" in page
