import math
import pickle

import numpy as np
import pytest
from random_networks import TIMES, random_case
from studies import acetate_model

import pyisossa as iso


def assert_matches_differences(problem, columns=None):
    """Central differences of a tight simulation, in units of each column's largest entry."""
    x, tight = problem.start, problem.with_settings(rtol=1e-12)
    exact = problem.jacobian(x)
    for column in columns or range(len(x)):
        step = np.eye(len(x))[column] * 2e-4 * abs(x[column])
        expected = (tight.residuals(x + step) - tight.residuals(x - step)) / (2 * step[column])
        floor = 1e-3 * np.abs(exact * x).max() / abs(x[column])
        np.testing.assert_allclose(exact[:, column], expected, atol=1e-4 * (np.abs(expected).max() + floor), rtol=0)
    assert np.abs(exact).max() > 0


def synthetic(model, tracer, times):
    return iso.simulate(model, tracer, times).table().assign(sd=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_random_dynamic_networks(seed):
    model, tracer = random_case(seed)
    correction = "partial" if tracer.has_natural_abundance else "full"
    experiment = iso.Experiment(tracer, synthetic(model, tracer, TIMES), correction=correction)
    free = [name for name, value in model.parameters.items() if value > 0]
    assert_matches_differences(iso.Problem(model, [experiment], free), range(seed, len(free), 3))


def test_from_a_steady_start_to_the_stationary_state(ppp, glucose):
    model = ppp.replace(steady_state={"k1": 1})
    experiment = iso.Experiment(glucose, synthetic(model, glucose, [0, 3, math.inf]))
    assert_matches_differences(iso.Problem(model, [experiment], ["k1", "k6", "k11b"]))


def test_a_system_at_rest_still_has_accurate_sensitivities():
    reactions = {"in": {"equation": "-> A", "rate": "v"}, "out": {"equation": "A ->", "mass_action": "k"}}
    model = iso.Model(reactions=reactions, pools={"A": 2}, parameters={"v": 6, "k": 3})
    t = np.array([0.1, 0.5, 2, 50])
    table = {"species": "A", "kind": "concentration", "time": t, "value": 2.0, "sd": 1.0}
    problem = iso.Problem(model, [iso.Experiment(None, table)], ["v", "A.pool"])
    expected = np.column_stack([(1 - np.exp(-3 * t)) / 3, np.exp(-3 * t)])
    np.testing.assert_allclose(problem.jacobian(problem.start), expected, atol=3e-5)


@pytest.mark.parametrize("rate", ["k if t < when else 3 * k", "k if [A] < 2 + when else 3 * k"])
def test_a_parameter_that_moves_a_jump(rate):
    reactions = {
        "in": {"equation": "S (a) -> A (a)", "rate": rate},
        "out": {"equation": "A (a) ->", "mass_action": 0.1},
    }
    model = iso.Model(reactions=reactions, pools={"A": 2}, external=["S"], parameters={"k": 1, "when": 1.3})
    tracer = iso.Tracer({"S": "1"})
    assert_matches_differences(iso.Problem(model, [iso.Experiment(tracer, synthetic(model, tracer, [1, 4]))]))


def test_every_kind_of_measurement_with_parallel_experiments(ppp):
    model = ppp.replace(parameters=ppp.to_dict()["parameters"] | {"f": 0.3, "g": 0.2, "dilution": 0.1})
    rows = [
        ("G6P + F6P", "fraction", mass, scale) for mass in range(3) for scale in (True,)
    ] + [("triose", "fraction", 1, None), ("S7P", "amount", 2, None), ("R5P", "enrichment", None, None),
         ("S7P", "concentration", None, None), ("pgi", "rate", None, None), ("pgi / uptake", "rate", None, None),
         ("FBP", "fraction", 0, None), ("FBP", "fraction", 1, None)]  # fmt: skip
    table = dict(zip(("species", "kind", "mass", "scale"), zip(*rows, strict=True), strict=True))
    table |= {"time": 4, "value": [0.5, 0.3, 0.1, *[0.5] * (len(rows) - 3)], "sd": 0.01}
    options = {"pooled": {"triose": {"GAP": "f", "DHAP": "1 - f"}}, "stagnant": {"S7P": "g", "R5P": "g"}}
    experiments = [
        iso.Experiment(iso.Tracer({"GLU": {"U-13C": "rest", "unlabelled": "dilution"}}), table, **options),
        iso.Experiment(iso.Tracer({"GLU": "1,2-13C2"}), table, **options),
        iso.Experiment(iso.Tracer({"GLU": "1-13C"}), table, name="slow", parameters={"k1": 1}, own=["k6"], **options),
    ]
    problem = iso.Problem(model, experiments, ["k1", "k6", "f", "g", "dilution", "G6P.pool"])
    assert problem.names == ("k1", "k6", "f", "g", "dilution", "G6P.pool", "k6[slow]")
    assert problem.upper.tolist() == [math.inf, math.inf, 1, 1, 1, math.inf, math.inf]
    assert not problem.jacobian(problem.start)[2 * len(rows) :, :2].any()
    assert_matches_differences(problem)
    copy = pickle.loads(pickle.dumps(problem))  # noqa: S301  (as an executor sends it to a worker)
    np.testing.assert_array_equal(copy.residuals(problem.start), problem.residuals(problem.start))


def test_spline_fluxes_and_their_penalty(ppp, glucose):
    problem = iso.Problem(
        ppp, [iso.Experiment(glucose, iso.examples.ppp_measurements(0.01, 0.05))], splines=iso.Splines()
    )
    problem.start = problem.start * np.random.default_rng(0).uniform(0.98, 1.02, len(problem.start))
    assert_matches_differences(problem, range(0, len(problem.start), 17))


def test_pools_that_drain_away_do_not_stall_the_sensitivities():
    model = acetate_model(inhibited=()).with_parameters(
        Vg=33400, Y=1.3e-4, Va=1.35e6, Vs=6.06e6, Kms=3.24, Vp=2.84e6, Vt=1.81e6, Kt=3.32
    )
    model = model.with_parameters({"Ace_out.pool": 250, "Glc.initial": 2.25, "X.initial": 0.104})
    table = {"species": "Ace", "kind": "enrichment", "time": [0.3, 6], "value": 0.1, "sd": 0.01}
    problem = iso.Problem(model, [iso.Experiment(iso.Tracer({"glucose": "1"}), table)], ["Vg", "Ace_out.pool"])
    step = problem.start * [1e-4, 0]
    tight = problem.with_settings(rtol=1e-10)
    early = (tight.residuals(problem.start + step) - tight.residuals(problem.start - step))[0] / (2 * step[0])
    assert problem.jacobian(problem.start)[0, 0] == pytest.approx(early, rel=1e-3)


def test_the_label_that_a_closed_system_keeps():
    model = iso.Model(
        reactions={"swap": {"equation": "A (a) <=> B (a)", "mass_action": [1, 2]}}, pools={"A": 1, "B": 3}
    )
    table = {"species": "A", "time": math.inf, "mass": 1, "value": 0.2, "sd": 1}
    problem = iso.Problem(model, [iso.Experiment(iso.Tracer(initial={"A": "1"}), table)], ["A.pool", "B.pool"])
    np.testing.assert_allclose(problem.jacobian(problem.start), [[3 / 16, -1 / 16]], atol=1e-6)
