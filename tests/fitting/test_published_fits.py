import numpy as np
import pytest
from published_fits import FIBROBLAST_FLUXES, acetate_with_published_initial_values, three_times_off
from studies import ACETATE_INTERVALS, acetate_problem, fibroblast_problem

import pyisossa as iso

LOOSE = ["Vs", "Kms", "Vp", "Vt", "Kt"]


@pytest.fixture(scope="module")
def acetate(data):
    return acetate_with_published_initial_values(data)


@pytest.mark.parametrize("seed", range(4))
def test_acetate_is_fitted_from_starts_three_times_off(acetate, data, seed):
    fit = acetate.fit(start=three_times_off(acetate, seed))
    assert fit.ssr <= 96.7
    assert fit.work["jacobians"] <= 30
    for name, (lower, upper) in ACETATE_INTERVALS.items():
        assert lower < fit.parameters[name] < upper
    freer = acetate_problem(data)
    assert freer.fit(start=three_times_off(freer, seed)).ssr < fit.ssr


def test_acetates_loose_parameters_are_reported_as_loose(acetate):
    fit = acetate.fit()
    table = fit.intervals(workers=1)
    assert list(table.index[~table["determined"]]) == LOOSE
    groups = [set(group.split(", ")) for group in fit.undetermined()["parameters"]]
    assert groups == [{"Vs", "Kms"}, {"Vp"}, {"Vt", "Kt"}]
    # Vp is as good as infinite, and so may its one-way fluxes be, but their difference is known.
    assert fit.flux_bands([2.0], reactions="pta", direction="forward")["upper"][0] == np.inf
    net = fit.flux_bands([2.0], reactions="pta").iloc[0]
    assert net["upper"] - net["lower"] < abs(net["value"])


def test_a_profile_wakes_a_parameter_that_has_saturated(acetate):
    """Va can rise by a third only if Vp comes down by five orders of magnitude."""
    fit = acetate.fit()
    upper = fit.intervals("profile", names="Va")["upper"]["Va"]
    model = acetate.model.with_parameters(Va=upper, Vp=1e5)
    held = iso.Problem(model, acetate.experiments, free=[name for name in acetate.names if name != "Va"])
    assert held.fit().ssr - fit.ssr == pytest.approx(3.84, abs=0.15)


def test_acetate_without_inhibition_is_rejected(acetate, data):
    assert acetate.fit().chi_square_test().accepted
    assert not acetate_with_published_initial_values(data, inhibited=()).fit().chi_square_test().accepted
    # With unbounded initial values the variant scrapes through the chi-square test, but not the comparison.
    fits = {"both": acetate_problem(data).fit(), "none": acetate_problem(data, inhibited=()).fit()}
    assert (iso.compare_fits(fits).loc["none", ["delta_aicc", "delta_bic"]] > 10).all()


def test_the_fibroblast_refit_does_as_well_and_finds_the_published_fluxes(data):
    problem = fibroblast_problem(data)
    fit = problem.fit()
    assert fit.converged
    assert fit.ssr < np.sum(problem.residuals(problem.start) ** 2)
    assert fit.work["jacobians"] <= 30
    assert 362 <= fit.dof <= 526 - 94 - 40
    table = fit.intervals(names=list(FIBROBLAST_FLUXES))
    np.testing.assert_allclose(table["value"], list(FIBROBLAST_FLUXES.values()), rtol=0.03)
    assert table["determined"].all()
    assert not fit.intervals(names=["GOT.exchange", "FH.exchange"])["determined"].any()
    irreversible = [name for name, equation in problem.model.network.equations.items() if not equation.reversible]
    assert (fit.flux_bands([0], reactions=irreversible)["lower"] >= 0).all()


def test_synechocystis_passes_256_at_once_and_converges(data):
    problem = iso.read_fluxml(data / "fluxml" / "Syn.fml", configuration="bayes")
    assert problem.fit(max_iterations=5).ssr < 256
    fit = problem.fit()
    assert fit.converged
    assert fit.work["jacobians"] <= 80
    assert problem.fit(start=fit.x, tolerance=1e-9, max_iterations=10).ssr > fit.ssr - 0.05


def test_both_strategies_of_figure_4_hold_the_true_fluxes_and_concentrations_narrow_them(ppp, glucose):
    times = [1, 5, 20, 40]
    truth = iso.simulate(ppp, glucose, times)
    free = [name for name in ppp.own_parameters if name != "k1"]
    widths = []
    for concentration_sd in (None, 0.25):
        experiment = iso.Experiment(glucose, iso.examples.ppp_measurements(0.05, concentration_sd))
        problem = iso.Problem(ppp, experiment, free=free, method="ssa", omega=200, seed=1)
        start = three_times_off(problem, 2)
        fit = problem.fit(start=start)
        assert fit.reduced_chi_square < 1 < np.sum(problem.residuals(start) ** 2) / fit.dof
        assert np.sum(problem.with_settings(method="emu").residuals(fit.x) ** 2) < 0.1 * fit.ssr
        for direction in ("net", "forward", "reverse"):
            bands = fit.flux_bands(times, "one-at-a-time", direction=direction)
            exact = truth.flux(direction=direction).to_numpy().T.ravel()
            assert ((bands["lower"] <= exact + 1e-9) & (exact - 1e-9 <= bands["upper"])).all()
            widths.append((bands["upper"] - bands["lower"]).groupby(bands["reaction"]).mean())
    for without, with_concentrations in zip(widths[:3], widths[3:], strict=True):
        assert (with_concentrations <= without).all()
        assert with_concentrations.sum() < 0.6 * without.sum()
