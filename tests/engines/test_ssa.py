import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from random_networks import TIMES, labelled_pools, random_case
from scipy import stats
from small_cases import (
    CLOSED_FORMS,
    FED,
    check_closed_form,
    junction,
    one_pool,
    reference,
    transaldolase,
    two_tracer_solutions,
)

import pyisossa as iso
from pyisossa._engines.ssa import SsaEngine
from pyisossa._kernels import core

MODES = {"single": {}, "sliced": {"replicates": 70}, "exponential": {"intervals": "exponential"}}
each_mode = pytest.mark.parametrize("mode", MODES.values(), ids=MODES)


def ssa(model, tracer, times, seed=1, **options):
    return iso.simulate(model, tracer, times, method="ssa", seed=seed, **options)


def masses(run, **options):
    return np.hstack([run.mid(name, **options) for name in labelled_pools(run.model)])


def rms(values):
    return math.sqrt(np.mean(np.square(values)))


def test_generator_matches_numpy():
    key, strands, warm_up = np.array([11, 2**62, 33]), 64, 20
    ours = core.ssa_random_words(key, 100 * strands).view(np.uint64).reshape(-1, strands)
    for strand in (0, 1, strands - 1):
        theirs = np.random.SFC64()
        theirs.state = theirs.state | {"state": {"state": np.array([11, 2**62, 33 + strand, 1], dtype=np.uint64)}}
        assert np.array_equal(ours[:, strand], theirs.random_raw(warm_up + 100)[warm_up:])


def test_original_program(ppp, glucose):
    times, pools = reference("original_ssa")
    run = ssa(ppp, glucose, times, omega=100)
    assert run.events == pytest.approx(224_463, rel=0.005)
    scores = []
    for name, (concentration, amounts) in pools.items():
        assert np.abs(run.concentration(name) - concentration).max() < 0.08
        theirs, ours = amounts / concentration[:, None], run.mid(name).to_numpy()[:, : amounts.shape[1]]
        mean = (theirs + ours) / 2
        variance = 2 * mean * (1 - mean) / (100 * concentration[:, None])
        usable = (mean > 0.05) & (mean < 0.95)
        scores.extend((ours - theirs)[usable] / np.sqrt(variance[usable]))
    assert 0.8 < rms(scores) < 1.15
    assert np.abs(scores).max() < 4.5


def test_replicates_approach_the_exact_solution(ppp, glucose):
    times, pools = reference("exact")
    run = ssa(ppp, glucose, times, omega=200, replicates=1024)
    errors = [run.mid(name) - amounts / concentration[:, None] for name, (concentration, amounts) in pools.items()]
    assert rms(np.hstack(errors)) < 0.0007


@pytest.mark.parametrize("replicates", [200, 500])
def test_narrow_and_wide_blocks_on_a_random_network(replicates):
    model, tracer = random_case(3)
    exact = masses(iso.simulate(model, tracer, TIMES[1:], method="dsa"))
    run = ssa(model, tracer, TIMES[1:], omega=2000, replicates=replicates)
    assert 0.7 < rms(masses(run) - exact) / rms(masses(run, standard_error=True)) < 1.4


@each_mode
def test_worked_example_of_the_paper(mode):
    run = ssa(*transaldolase(), [1], **mode)
    assert run.isotopomers("F6P").iloc[0, 33] == 1
    assert run.isotopomers("E4P").iloc[0, 2] == 1


@each_mode
@pytest.mark.parametrize("name", CLOSED_FORMS)
def test_closed_forms(name, mode):
    """The tolerance is about four standard deviations, and a wrong rate or size would be off by 0.05 or more."""
    check_closed_form(name, 0.012, method="ssa", seed=2, omega=40_000 / mode.get("replicates", 1), **mode)


@each_mode
@pytest.mark.parametrize("seed", [0, 1, 2])
def test_error_on_random_networks_falls_as_the_root_of_omega(seed, mode):
    model, tracer = random_case(seed)
    exact = masses(iso.simulate(model, tracer, TIMES[1:], method="dsa"))
    repeats = 6 if "replicates" in mode else 20
    coarse, fine = (
        rms([masses(ssa(model, tracer, TIMES[1:], seed=n, omega=omega, **mode)) - exact for n in range(repeats)])
        for omega in (250, 4000)
    )
    assert 3 < coarse / fine < 5.3
    assert fine * math.sqrt(4000 * mode.get("replicates", 1)) < 0.7


@settings(max_examples=8)
@given(st.integers(0, 10_000), st.sampled_from(list(MODES)))
def test_any_probe_agrees_with_the_dsa(seed, mode):
    model, tracer = random_case(seed, extra_steps=2)
    name = max(
        labelled_pools(model), key=lambda name: len(set(model.network.species[model.network.find(name)].elements))
    )
    run = ssa(model, tracer, TIMES[1:], omega=3000, measured=[name], **MODES[mode])
    exact = iso.simulate(model, tracer, TIMES[1:], method="dsa")
    allowed = 2.5 / np.sqrt(3000 * exact.concentration(name).min() * MODES[mode].get("replicates", 1)) + 0.002
    for view in (lambda r: r.isotopomers(name), lambda r: r.mid(name, by_element=True), lambda r: r.enrichment(name)):
        assert np.abs(view(run) - view(exact)).to_numpy().max() < allowed


@each_mode
def test_other_probes_see_the_same_trajectory(ppp, glucose, mode):
    run = ssa(ppp, glucose, [1, 5], measured=["S7P"], **mode)
    patterns = run.isotopomers("S7P")
    by_mass = patterns.T.groupby(lambda pattern: pattern.count("1")).sum().T
    assert np.allclose(by_mass, run.mid("S7P"), atol=1e-12)
    assert not np.allclose(by_mass, ssa(ppp, glucose, [1, 5], seed=2, **mode).mid("S7P"), atol=1e-4)


@each_mode
@pytest.mark.parametrize("elements", ["C64", "C40O10S10"])
def test_long_molecules(elements, mode):
    """A shuffle with a known result, in one word and in more than one."""
    length = 64 if elements == "C64" else 60
    atoms = [f"a{number}" for number in range(length)]
    order = [*np.random.default_rng(0).permutation(40), *range(length - 1, 49, -1), *range(49, 39, -1)]
    order = order if elements == "C64" else [*order[:40], *order[50:], *order[40:50]]
    shuffled = " ".join(atoms[number] for number in order)
    listed = " ".join(atoms)
    model = iso.Model(
        reactions={
            "feed": {"equation": f"S ({listed}) -> A ({listed})", "rate": 1},
            "shuffle": {"equation": f"A ({listed}) -> B ({shuffled})", "rate": "[A]"},
        },
        pools={"A": 1, "B": 0},
        external=["S"],
        elements=dict.fromkeys("SAB", elements),
    )
    pattern = np.random.default_rng(1).integers(0, [2] * 64 if length == 64 else [2] * 40 + [3] * 10 + [5] * 10)
    label = "".join(map(str, pattern))
    run = ssa(model, iso.Tracer({"S": label}, initial={"A": label}), [2], **mode)
    assert run.enrichment("B").iloc[0].tolist() == (pattern[order] > 0).tolist()
    assert run.mid("B").iloc[0, pattern.sum()] == 1


@each_mode
def test_natural_abundance_in_a_long_chain(mode):
    atoms = " ".join(f"a{number}" for number in range(30))
    model = iso.Model(
        reactions={"r": {"equation": f"S ({atoms}) -> A ({atoms})", "rate": 1}}, pools={"A": 1}, external=["S"]
    )
    omega = 35_000 // mode.get("replicates", 1)
    run = ssa(model, iso.Tracer(natural_abundance={"C": 0.03}), [1], omega=omega, **mode)
    assert np.abs(run.mid("A").iloc[0] - stats.binom.pmf(range(31), 30, 0.03)).max() < 0.008


@each_mode
def test_several_tracers_at_once(mode):
    omega = 14_000 / mode.get("replicates", 1)
    together, apart = two_tracer_solutions(SsaEngine, method="ssa", seed=0, omega=omega, **mode)
    assert np.abs(together - apart).max() < 0.02


def is_poisson(counts, mean):
    dispersion = np.sum((counts - mean) ** 2) / mean
    spread_fits = stats.chi2.ppf(0.001, len(counts)) < dispersion < stats.chi2.ppf(0.999, len(counts))
    return spread_fits and abs(counts.mean() - mean) < 3.5 * math.sqrt(mean / len(counts))


@pytest.mark.parametrize(
    ("inflow", "outflow", "mean"),
    [
        ("3 * t^2", 0, 8),
        ("1 + sin(5 * t)", 0, 2 + (1 - math.cos(10)) / 5),
        ("exp(t) / (1 + max(t, 1) - max(t, 1))", "[A]", math.sinh(2)),
        ("(t - 1)^6 + sqrt(t) + tanh(t) + log(1 + t)", 0, 2 / 7 + 8**0.5 / 1.5 + math.log(27 * math.cosh(2)) - 2),
        ("1 if cos(pi * t) > 0.5 else 0", 0, 2 / 3),
    ],
)
def test_exponential_intervals_give_poisson_counts(inflow, outflow, mean):
    model = one_pool(inflow, outflow, size=0)

    def counts(intervals):
        runs = (ssa(model, FED, [2], seed=seed, omega=20, intervals=intervals) for seed in range(200))
        return np.array([20 * run.concentration("A").iloc[0] for run in runs])

    assert is_poisson(counts("exponential"), 20 * mean)
    assert not is_poisson(counts("fixed"), 20 * mean)


def test_exponential_rates_read_the_fluctuating_counts():
    """A population that divides and dies at one rate keeps its mean, gains variance and often dies out."""
    run = ssa(one_pool("[A]", "[A]"), FED, [5], omega=5, replicates=3000, intervals="exponential")
    assert run.concentration("A").iloc[0] == pytest.approx(1, abs=0.09)
    spread = run.concentration("A", standard_error=True).iloc[0] * math.sqrt(3000)
    assert spread == pytest.approx(math.sqrt(2 * 5 * 5) / 5, rel=0.1)


def test_smoothing_lowers_the_noise_and_keeps_the_trend():
    times = np.arange(0.0, 60.0)
    model, tracer = one_pool(20, "20 * [A]"), iso.Tracer({"S": {"1": "t / 70", "0": "rest"}})
    exact = iso.simulate(model, tracer, times, method="dsa").mid("A")["m1"]
    raw, smooth = (ssa(model, tracer, times, smoothing=width).mid("A")["m1"] - exact for width in (0, 2))
    assert rms(smooth) < rms(raw) / 3
    assert smooth.iloc[0] == 0
    assert abs(smooth.mean()) < 0.004


def test_too_few_molecules_are_refused_with_a_remedy():
    model = one_pool(0.002, "[A]", size=0.002)
    with pytest.raises(iso.InputError, match=r"too few molecules to measure A.*Raise omega to 2600 "):
        ssa(model, FED, [1])
    assert ssa(model, FED, [1], omega=2600).events > 0
    with pytest.raises(iso.InputError, match=r"measure Z.*Leave such pools out of `measured`"):
        ssa(junction(), FED, [1])


@pytest.mark.parametrize(
    ("options", "need"),
    [({"omega": 1e9}, "events"), ({"replicates": 10**12}, "events"), ({"omega": 1e9, "times": [1e-3]}, "molecules")],
)
def test_absurd_runs_are_refused(ppp, glucose, options, need):
    with pytest.raises(iso.InputError, match=f"would need .* {need}.*Lower omega"):
        ssa(ppp, glucose, **({"times": [50]} | options))


@each_mode
def test_a_bad_rate_is_named(mode):
    with pytest.raises(iso.SolverError, match=r"at t = 1, the rate of feed is negative"):
        ssa(one_pool("1 - t", 0), FED, [3], **mode)


@each_mode
def test_a_model_without_atoms(mode):
    model = iso.Model(reactions={"decay": {"equation": "A ->", "mass_action": 1}}, pools={"A": 1})
    assert ssa(model, None, [1], omega=1e5, **mode).concentration("A").iloc[0] == pytest.approx(1 / math.e, abs=0.006)
