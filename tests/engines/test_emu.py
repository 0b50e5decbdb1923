import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from large_networks import CARBON_AND_HYDROGEN, tissue, with_hydrogens
from random_networks import TIMES, labelled_pools, random_case
from scipy.integrate import quad
from scipy.linalg import expm

import pyisossa as iso

EXACT = pd.read_csv(Path(__file__).parents[1] / "reference" / "exact.csv")
LABELLED = iso.Tracer({"S": "1"})


def one_pool(rate, size=2.0, outflow=None, **keys):
    reactions = {
        "in": {"equation": "S (a) -> A (a)", "rate": rate},
        "out": {"equation": "A (a) ->", "rate": outflow or rate},
    }
    return iso.Model(reactions=reactions, pools={"A": size}, external=["S"], **keys)


def heavy(run, species="A"):
    return run.mid(species)["m1"].to_numpy()


@pytest.mark.parametrize(("rtol", "most_steps"), [(1e-4, 100), (1e-6, 170), (1e-8, 380)])
def test_the_papers_case_is_within_the_tolerance_asked_for(ppp, glucose, rtol, most_steps):
    run = iso.simulate(ppp, glucose, EXACT["time"].unique(), rtol=rtol)
    assert run.method == "emu"
    assert run.work["steps"] < most_steps
    for species, rows in EXACT.groupby("species"):
        fractions = run.mid(species)
        expected = rows[fractions.columns].to_numpy() / rows[["concentration"]].to_numpy()
        np.testing.assert_allclose(fractions, expected, atol=1.1 * rtol, rtol=0)
        np.testing.assert_allclose(run.concentration(species), rows["concentration"], rtol=rtol)


@pytest.mark.parametrize("seed", range(6))
def test_emu_matches_the_dsa_on_random_dynamic_networks(seed):
    model, tracer = random_case(seed)
    emu, dsa = (iso.simulate(model, tracer, TIMES, method=method, rtol=1e-10) for method in ("emu", "dsa"))
    np.testing.assert_allclose(emu.concentration(), dsa.concentration(), atol=1e-8, rtol=0)
    np.testing.assert_allclose(emu.flux(), dsa.flux(), atol=1e-8, rtol=0)
    for species in labelled_pools(model):
        np.testing.assert_allclose(emu.mid(species), dsa.mid(species), atol=1e-8, rtol=0)
    for species in labelled_pools(model)[seed::6]:
        for view in (lambda run, s: run.mid(s, by_element=True), iso.Run.isotopomers, iso.Run.enrichment):
            np.testing.assert_allclose(view(emu, species), view(dsa, species), atol=1e-8, rtol=0)


def test_a_pool_on_both_sides_is_a_quarter_labelled_in_either_spelling():
    common = {"feed": "S (a) -> A (a)", "drain": "A (a) ->"}
    joined = {"swap": "U (a) + A (b) -> A (a) + O (b)"}
    split = {"swap": "U (a) -> A (a)", "away": "A (b) -> O (b)"}
    runs = []
    for reactions in (joined, split):
        fluxes = {"feed": 1, "drain": 1, "swap": 3}
        model = iso.Model(reactions=common | reactions, pools={"A": 2}, external=["S", "U", "O"], fluxes=fluxes)
        runs.append(heavy(iso.simulate(model, LABELLED, [0.5, math.inf])))
    np.testing.assert_allclose(runs, [[0.25 * (1 - math.exp(-1)), 0.25]] * 2, atol=1e-6)


def test_times_may_come_in_any_order_and_repeat():
    times = np.array([3, 0, 1, 3])
    np.testing.assert_allclose(heavy(iso.simulate(one_pool(1), LABELLED, times)), 1 - np.exp(-times / 2), atol=1e-6)


def test_pulse_and_chase_with_a_pool_of_size_zero_in_between():
    reactions = {"a": "S (a) -> Z (a)", "b": "Z (a) -> A (a)", "c": "A (a) ->"}
    model = iso.Model(reactions=reactions, pools={"Z": 0, "A": 1}, external=["S"], fluxes={"a": 1})
    run = iso.simulate(model, iso.Tracer({"S": "1"}, switches={2: {"S": "0"}}), [1, 2, 2.001, 4])
    peak = 1 - math.exp(-2)
    np.testing.assert_allclose(
        heavy(run), [1 - math.exp(-1), peak, peak * math.exp(-0.001), peak * math.exp(-2)], atol=1e-6
    )
    np.testing.assert_allclose(heavy(run, "Z"), [1, 1, 0, 0], atol=1e-9)


@pytest.mark.parametrize(
    ("rate", "area"),
    [
        ("500 if 40 < t < 40.002 else 0", 1.0),
        ("100 * max(0, 0.1 - abs(t - 40))", 1.0),
        ("500 * (abs(t - 40) < 0.001)", 1.0),
        ("exp(-(t - 40)^2)", math.sqrt(math.pi)),
        ("100 * exp(-((t - 40.3) / 0.01)^2)", math.sqrt(math.pi)),
        ("100 * exp(-(t - 40.3) * (t - 40.3) / 1e-4)", math.sqrt(math.pi)),
        ("0.05 * max(0, sin(2 * pi * t))", 5 / math.pi),
        ("step(sin(2 * pi * t / 5) - 0.999)", 100 * math.acos(0.999) / math.pi),
        ("0", 0.0),
    ],
)
def test_a_short_pulse_is_never_stepped_over(rate, area):
    assert heavy(iso.simulate(one_pool(rate), LABELLED, [100]))[0] == pytest.approx(1 - math.exp(-area / 2), abs=2e-6)


@pytest.mark.parametrize("middle", [0.0, 1e-9])
def test_a_net_flux_that_changes_sign_carries_the_label_of_whichever_side_it_comes_from(middle):
    """S -> Z -> A while sin t > 0, then back. Z is empty, so it shows S, then A."""
    reactions = {
        "first": {"equation": "S (a) <=> Z (a)", "net": "sin(t)"},
        "second": {"equation": "Z (a) <=> A (a)", "net": "sin(t)"},
    }
    model = iso.Model(reactions=reactions, pools={"Z": middle, "A": 2}, external=["S"])
    run = iso.simulate(model, LABELLED, [2, 5, 3 * math.pi])
    np.testing.assert_allclose(heavy(run), [1 - 2 / (3 - math.cos(2)), 0.5, 0.75], atol=3e-6)
    np.testing.assert_allclose(heavy(run, "Z")[:2], [1, 0.5], atol=3e-6)
    assert run.flux("first", "reverse").iloc[1] == pytest.approx(-math.sin(5))


def test_pools_that_start_empty_fill_and_label():
    run = iso.simulate(
        one_pool(1, size=0, outflow="2 * [A]"), iso.Tracer({"S": {"1": "exp(-t)", "0": "rest"}}), [0, 1, 3]
    )
    t = np.array([1, 3])
    amount = (1 - np.exp(-2 * t)) / 2
    np.testing.assert_allclose(run.concentration("A"), [0, *amount], atol=1e-6)
    np.testing.assert_allclose(heavy(run)[1:], (np.exp(-t) - np.exp(-2 * t)) / amount, atol=2e-6)


def test_exchange_that_dwarfs_the_net_flux_loses_no_digits():
    reactions = {"in": "S (a) -> A (a)", "swap": "A (a) <=> B (a)", "out": "B (a) ->", "dilute": "U (a) -> B (a)"}
    fluxes = {"in": 1e-3, "dilute": 3e-3, "swap.exchange": 1e13}
    model = iso.Model(reactions=reactions, pools={"A": 1e-7, "B": 4e3}, external=["S", "U"], fluxes=fluxes)
    run = iso.simulate(model, LABELLED, [1e6, math.inf], rtol=1e-9)
    np.testing.assert_allclose(heavy(run), [0.25 * (1 - math.exp(-1)), 0.25], atol=1e-9)


def test_a_closed_system_settles_at_its_conserved_amount_and_label():
    reactions = {"swap": {"equation": "A (a) <=> B (a)", "mass_action": [3, 1]}}
    run = iso.simulate(
        iso.Model(reactions=reactions, pools={"A": 1, "B": 3.5}), iso.Tracer(initial={"A": "1"}), [0.2, math.inf]
    )
    flow = expm(0.2 * np.array([[-3, 1], [3, -1]]))
    np.testing.assert_allclose(run.concentration(), [flow @ [1, 3.5], [1.125, 3.375]], rtol=2e-6)
    np.testing.assert_allclose(heavy(run), [flow[0, 0] / (flow @ [1, 3.5])[0], 1 / 4.5], atol=2e-6)


def test_pools_can_start_from_the_steady_state_of_other_values(ppp, glucose):
    far = ppp.replace(pools=dict.fromkeys(ppp.pools, 5.0), steady_state={"k1": 1})
    for method in ("emu", "dsa"):
        start = iso.simulate(far, glucose, [0, 1], method=method).concentration().iloc[0]
        np.testing.assert_allclose(start, list(ppp.pools.values()), atol=6e-4)  # the paper gives three decimals


def test_a_changing_volume_scales_the_rates():
    model = one_pool(
        "1",
        outflow="0",
        compartments={"medium": {"volume": "V", "species": ["A"]}},
        variables={"V": {"initial": 1, "rate": "V"}},
    )
    gained = quad(lambda t: math.exp(-t), 0, 2)[0]
    run = iso.simulate(model, LABELLED, [2])
    assert run.concentration("A").iloc[0] == pytest.approx(2 + gained, rel=2e-6)
    assert heavy(run)[0] == pytest.approx(gained / (2 + gained), abs=2e-6)


def test_a_rate_that_switches_on_a_concentration():
    run = iso.simulate(one_pool("1 if [A] < 3 else 0.25", outflow="0"), LABELLED, [5])
    assert run.concentration("A").iloc[0] == pytest.approx(4, rel=1e-5)


@pytest.mark.parametrize(
    ("model", "times", "message"),
    [
        (one_pool("1 - t"), [3], r"at t = 1, the rate of in is negative"),
        (one_pool("sqrt(2 - t)"), [3], r"at t = 2, the rate of in is negative or not a number"),
        (one_pool("1", outflow="2"), [3], r"at t = 2, the pool A is empty"),
        (one_pool("[A]^2", outflow="0"), [3], r"at t = 0\.(5|4999\d*), the solver cannot follow A"),
        (one_pool("1", outflow="0"), [math.inf], "no steady state.*A is still changing"),
    ],
)
def test_a_failure_names_the_time_and_the_culprit(model, times, message):
    with pytest.raises(iso.SolverError, match=message):
        iso.simulate(model, LABELLED, times)


def test_rates_that_keep_changing_have_no_stationary_state():
    with pytest.raises(iso.InputError, match="no stationary state"):
        iso.simulate(one_pool("2 + sin(t)"), LABELLED, [math.inf])


def test_carbon_and_hydrogen_together_have_the_marginals_of_carbon_alone(ppp):
    both = iso.simulate(with_hydrogens(), CARBON_AND_HYDROGEN, [5, 30], measured=[]).mid("S7P", by_element=True)
    assert both.shape[1] == 8 * 15
    carbon = iso.simulate(ppp, iso.Tracer({"GLU": {"1-13C": 0.3, "2-13C": 0.3, "unlabelled": 0.4}}), [5, 30])
    carriers = iso.simulate(ppp, iso.Tracer({"GLU": {"1,6-13C2": 0.4, "unlabelled": 0.6}}), [5, 30])
    grid = both.to_numpy().reshape(2, 15, 8)
    np.testing.assert_allclose(grid.sum(axis=1), carbon.mid("S7P"), atol=2e-6)
    np.testing.assert_allclose(grid.sum(axis=2)[:, ::2], carriers.mid("S7P"), atol=2e-6)


def test_work_grows_in_proportion_to_the_network(glucose):
    runs = [iso.simulate(tissue(cells), glucose, [10]) for cells in (3, 12)]
    assert runs[1].work["steps"] < 1.3 * runs[0].work["steps"]
    assert runs[1].work["operations"] / runs[1].work["steps"] < 8 * runs[0].work["operations"] / runs[0].work["steps"]


def test_auto_turns_to_the_ssa_when_fragments_are_too_many():
    atoms = [f"a{number}" for number in range(40)]
    order = np.random.default_rng(0).permutation(atoms)
    whole, shuffled = " ".join(atoms), " ".join(order)
    reactions = {
        "in": {"equation": f"S ({whole}) -> A ({whole})", "rate": 1},
        "turn": {"equation": f"A ({whole}) -> A ({' '.join(atoms[1:] + atoms[:1])})", "rate": 1},
        "shuffle": {"equation": f"A ({whole}) -> A ({shuffled})", "rate": 1},
        "out": {"equation": f"A ({whole}) ->", "rate": 1},
    }
    model = iso.Model(reactions=reactions, pools={"A": 2}, external=["S"])
    run = iso.simulate(model, iso.Tracer({"S": "U-13C"}), [2], measured=[("A", range(1, 11))], seed=1)
    assert run.method == "ssa"
    assert run.mid("A", range(1, 11))["m10"].iloc[0] == pytest.approx(1 - math.exp(-1), abs=0.01)


def test_a_pool_far_below_its_peak_keeps_its_accuracy():
    t = np.linspace(10, 25, 6)
    found = heavy(iso.simulate(one_pool(1, size=1e6, outflow="[A]"), LABELLED, t))
    np.testing.assert_allclose(found, (1 - np.exp(-t)) / (1 - np.exp(-t) + 1e6 * np.exp(-t)), atol=5e-6)


@pytest.mark.parametrize("unit", [1, 1e-9, 1e9])
def test_steady_starts_in_any_unit_and_from_starvation(unit):
    keys = {"parameters": {"v": 1e-6 * unit, "k": 2 * unit}, "size": 0, "outflow": "k * [A]"}
    assert iso.simulate(one_pool("v", steady_state={}, **keys), LABELLED, 0).concentration("A")[0] == pytest.approx(
        5e-7
    )
    starved = iso.simulate(one_pool("v", steady_state={"v": 0}, **keys | {"size": 1e-6}), LABELLED, [0, 1 / unit])
    np.testing.assert_allclose(starved.concentration("A"), [0, 5e-7 * (1 - math.exp(-2))], rtol=3e-6)


def test_a_steady_start_can_hold_a_substrate_and_an_end_product():
    reactions = {"a": {"equation": "S -> A", "mass_action": 1}, "b": {"equation": "A -> P", "mass_action": 4}}
    model = iso.Model(reactions=reactions, pools={"S": 10, "A": 1, "P": 3}, steady_state={"S.pool": 2, "P.pool": 0})
    np.testing.assert_allclose(iso.simulate(model, None, 0).concentration().loc[0], [10, 0.5, 3])


def test_a_pool_that_starts_empty_holds_only_its_inflow():
    model = one_pool(1, size=0, outflow="0.001 * [A]")
    model = model.replace(pools={"A": 0, "bystander": 1})
    np.testing.assert_allclose(heavy(iso.simulate(model, LABELLED, [0.01, 1])), 1, atol=1e-7)


def test_a_steady_start_keeps_constraints_and_leaves_variables_alone():
    keys = {"parameters": {"v": 1, "w": 0.5}, "constraints": ["w = 0.5 * v"], "steady_state": {"v": 0.2}}
    model = one_pool("v + w", outflow="X * [A]", variables={"X": {"initial": 0.1, "rate": "0.3 * X"}}, **keys)
    np.testing.assert_allclose(iso.simulate(model, LABELLED, 0).concentration().loc[0], [3, 0.1])


def test_an_early_bolus_counts_long_afterwards():
    run = iso.simulate(one_pool("t * exp(-t)", outflow="0"), LABELLED, [1e5])
    assert run.concentration("A").iloc[0] == pytest.approx(3, rel=3e-6)


def test_fixed_rates_that_balance_only_to_rounding_have_a_stationary_state():
    rates = {"S (a) -> A (a)": 0.1, "U (a) -> A (a)": 0.2, "A (a) ->": 0.3}
    reactions = {f"r{n}": {"equation": equation, "rate": rate} for n, (equation, rate) in enumerate(rates.items())}
    model = iso.Model(reactions=reactions, pools={"A": 0}, external=["S", "U"])
    np.testing.assert_allclose(heavy(iso.simulate(model, LABELLED, [1e4, math.inf])), 1 / 3)
