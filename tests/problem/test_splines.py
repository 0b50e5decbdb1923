import numpy as np
import pytest

import pyisossa as iso

TIMES = np.linspace(1, 40, 14)


def without_rates(model, **keys):
    equations = {name: reaction["equation"] for name, reaction in model.to_dict()["reactions"].items()}
    return iso.Model(reactions=equations, pools=dict(model.pools), external=model.external, **keys)


@pytest.mark.parametrize(("fraction_sd", "concentration_sd", "seed"), [(0.01, 0.05, 11), (0.05, 0.25, 12)])
def test_bands_hold_the_true_fluxes_without_any_rate_law(ppp, glucose, fraction_sd, concentration_sd, seed):
    experiment = iso.Experiment(glucose, iso.examples.ppp_measurements(fraction_sd, concentration_sd, seed))
    fit = iso.Problem(without_rates(ppp), [experiment], splines=iso.Splines()).fit()
    truth = iso.simulate(ppp, glucose, TIMES).flux()
    for reaction, band in fit.flux_bands(TIMES, reactions=["uptake", "g6pd"]).groupby("reaction"):
        true = truth[reaction].to_numpy()
        assert ((band["lower"] <= true) & (true <= band["upper"])).all()
        assert band["lower"].iloc[0] > true[0] / 2  # the control: half the true flux is ruled out
    run = iso.simulate(fit.model, glucose, np.linspace(0, 40, 200))
    assert run.concentration().to_numpy().min() > 0
    assert run.flux(direction="reverse").to_numpy().min() >= 0


@pytest.mark.parametrize("degree", range(4))
def test_a_ramp_in_one_flux_is_followed_and_known_fluxes_are_kept(degree):
    reactions = {
        "in": {"equation": "S (a) -> A (a)", "rate": "1 + 0.2 * t"},
        "dilute": {"equation": "U (a) -> A (a)", "rate": 1},
        "out": {"equation": "A (a) ->", "mass_action": 0.5},
    }
    model = iso.Model(reactions=reactions, pools={"A": 4}, external=["S", "U"])
    tracer = iso.Tracer({"S": "1"})
    table = iso.simulate(model, tracer, np.linspace(0.5, 10, 20)).table().query("kind != 'rate'").assign(sd=0.003)
    unknown = without_rates(model, constraints=["dilute = 1"])
    fit = iso.Problem(unknown, [iso.Experiment(tracer, table)], splines=iso.Splines(degree=degree, knots=5)).fit()
    fluxes = iso.simulate(fit.model, tracer, [3, 5, 7]).flux()
    np.testing.assert_allclose(fluxes["in"], [1.6, 2.0, 2.4], rtol=0.03)
    np.testing.assert_allclose(fluxes["dilute"], 1)


@pytest.mark.parametrize("constraints", [[], ["use >= 0.1"]])
def test_a_batch_culture_which_has_no_steady_flow(constraints):
    reactions = {
        "use": {"equation": "G (a) -> A (a)", "rate": "0.5 + 0.1 * t"},
        "make": {"equation": "A (a) -> P (a)", "mass_action": 1},
    }
    model = iso.Model(reactions=reactions, pools={"G": 10, "A": 0.5, "P": 0.1})
    tracer = iso.Tracer(initial={"G": "1"})
    table = iso.simulate(model, tracer, np.linspace(0.5, 6, 12)).table().query("kind != 'rate'").assign(sd=0.01)
    splines = iso.Splines(knots=np.int64(3), constraints=constraints)
    fit = iso.Problem(model, [iso.Experiment(tracer, table)], splines=splines).fit()
    np.testing.assert_allclose(fit.flux_bands([2, 4], reactions="use")["value"], [0.7, 0.9], rtol=0.03)
