import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from random_networks import TIMES, labelled_pools, random_case
from scipy.integrate import solve_ivp
from small_cases import CLOSED_FORMS, FED, check_closed_form, one_pool, reference, transaldolase, two_tracer_solutions

import pyisossa as iso
from pyisossa._engines.dsa import DsaEngine
from pyisossa._model import graph as g
from pyisossa._model.isotopes import STATES
from pyisossa._model.system import compile_system


def dsa(model, tracer, times, **options):
    return iso.simulate(model, tracer, times, method="dsa", **options)


@pytest.mark.parametrize("rtol", [1e-4, 1e-6, 1e-9])
def test_exact_solution_to_the_tolerance_asked_for(ppp, glucose, rtol):
    times, pools = reference("exact")
    run = dsa(ppp, glucose, times, rtol=rtol)
    for name, (concentration, amounts) in pools.items():
        assert np.abs(run.concentration(name) / concentration - 1).max() < rtol
        assert np.abs(run.mid(name).to_numpy() - amounts / concentration[:, None]).max() < rtol


def test_original_program(ppp, glucose):
    times, pools = reference("original_dsa")
    run = dsa(ppp, glucose, times)
    for name, (concentration, amounts) in pools.items():
        ours = run.mid(name).mul(run.concentration(name), axis=0).to_numpy()
        assert np.abs(run.concentration(name) - concentration).max() < 5e-4
        assert np.abs(ours[:, : amounts.shape[1]] - amounts).max() < 5e-4


def test_work_on_the_papers_case(ppp, glucose):
    assert dsa(ppp, glucose, [50], rtol=1e-4).work["evaluations"] < 1600
    assert dsa(ppp, glucose, np.linspace(0, 50, 2000), rtol=1e-4).work["evaluations"] < 1600


def test_worked_example_of_the_paper():
    run = dsa(*transaldolase(), [1])
    assert run.isotopomers("F6P").iloc[0, 33] == pytest.approx(1)
    assert run.isotopomers("E4P").iloc[0, 2] == pytest.approx(1)


@pytest.mark.parametrize("name", CLOSED_FORMS)
def test_closed_forms(name):
    check_closed_form(name, 1e-7, method="dsa", rtol=1e-8)


OPERATIONS = {
    g.ADD: np.add, g.SUBTRACT: np.subtract, g.MULTIPLY: np.multiply, g.DIVIDE: np.divide, g.POWER: np.power,
    g.MAX: np.maximum, g.MIN: np.minimum, g.LESS: np.less, g.LESS_EQUAL: np.less_equal, g.EXP: np.exp, g.LOG: np.log,
    g.SQRT: np.sqrt, g.SIN: np.sin, g.COS: np.cos, g.TANH: np.tanh,
}  # fmt: skip


def node_values(graph, parameters, time, states):
    """Every node of a graph, computed without the Fortran interpreter."""
    values = np.zeros(len(graph.nodes))
    values[: graph.first_parameter + len(parameters)] = [time, time, *states, *parameters]
    values[list(graph.constants)] = list(graph.constants.values())
    with np.errstate(all="ignore"):
        for node, (operation, a, b, c) in enumerate(graph.nodes):
            if operation == g.SELECT:
                values[node] = values[b] if values[a] else values[c]
            elif operation != g.LEAF:
                values[node] = OPERATIONS[operation](*values[[a, b]][: OPERATIONS[operation].nin])
    return values


def by_enumeration(model, tracer, times):
    """Fractions from a loop over every combination of the reactants' isotopomers, integrated by SciPy."""
    system = compile_system(model, [tracer], [])
    network, functions = model.network, system.functions
    patterns = [
        np.array([pattern[::-1] for pattern in itertools.product(*(range(STATES[e]) for e in species.elements[::-1]))])
        for species in network.species
    ]
    pools = [n for n in range(network.n_pools) if network.species[n].elements]
    n_states = len(functions.derivative)
    edges = np.cumsum([n_states, *(len(patterns[n]) for n in pools)])

    def mixture(species, shares):
        return sum(
            shares[c.share] * math.prod(np.take(p, patterns[species][:, atom]) for atom, p in enumerate(c.atoms))
            for c in system.sources[0][species]
        )

    moves = []
    for number, step in enumerate(network.steps):
        for product in (product for product in step.products if product.origins):
            places = sorted({place for place, _ in product.origins})
            species = [step.reactants[place].species for place in places]
            chosen = np.indices([len(patterns[n]) for n in species]).reshape(len(species), -1)
            rows = {place: patterns[n][which] for place, n, which in zip(places, species, chosen, strict=True)}
            states = [STATES[element] for element in network.species[product.species].elements]
            made = np.ravel_multi_index([rows[place][:, atom] for place, atom in product.origins], states, order="F")
            moves.append((number, product, species, chosen, made))

    def slope(t, y):
        nodes = node_values(system.graph, model.values, t, y[:n_states])
        coefficients = nodes[list(functions.coefficients)]
        x = dict(zip(pools, np.split(y, edges)[1:], strict=False))
        x |= {n: mixture(n, coefficients) for n in range(network.n_pools, len(patterns)) if system.sources[0][n]}
        change = {n: np.zeros(len(patterns[n])) for n in pools}
        for number, product, species, chosen, made in moves:
            chances = math.prod(x[n][which] for n, which in zip(species, chosen, strict=True))
            new = np.bincount(made, chances / chances.sum(), len(x[product.species]))
            size = coefficients[len(network.steps) + product.species]
            change[product.species] += coefficients[number] * product.coefficient * (new - x[product.species]) / size
        return np.concatenate([nodes[list(functions.derivative)], *change.values()])

    states = model.values[model.kinetics.initial_index]
    shares = node_values(system.graph, model.values, 0, states)[list(functions.initial_shares)]
    start = np.concatenate([states, *(mixture(n, shares) for n in pools)])
    solved = solve_ivp(slope, (0, times[-1]), start, t_eval=times, rtol=1e-10, atol=1e-11).y.T
    return {network.species[n].name: x for n, x in zip(pools, np.split(solved, edges, axis=1)[1:], strict=False)}


@pytest.mark.parametrize("seed", [0, 1])
def test_random_networks_match_an_enumeration_of_isotopomers(seed):
    model, tracer = random_case(seed)
    model = model.replace(pools={name: size or 0.5 for name, size in model.pools.items()})
    run = dsa(model, tracer, TIMES[:4], rtol=1e-9)
    for name, expected in by_enumeration(model, tracer, TIMES[:4]).items():
        assert np.abs(run.isotopomers(name).to_numpy() - expected).max() < 1e-7


@settings(max_examples=10)
@given(st.integers(0, 10_000))
def test_default_tolerance_holds_on_random_networks(seed):
    model, tracer = random_case(seed)
    run, tight = dsa(model, tracer, TIMES), dsa(model, tracer, TIMES, rtol=1e-11)
    for name in labelled_pools(model):
        assert np.abs(run.mid(name) - tight.mid(name)).to_numpy().max() < 3e-6
        assert np.allclose(run.mid(name).sum(axis=1), 1, atol=1e-9)


def test_several_tracers_at_once():
    together, apart = two_tracer_solutions(DsaEngine, method="dsa", rtol=1e-9)
    assert np.abs(together - apart).max() < 1e-8


def test_too_many_isotopomers_are_refused():
    atoms = " ".join(f"a{n}" for n in range(40))
    model = iso.Model(
        reactions={"r": {"equation": f"S ({atoms}) -> A ({atoms})", "rate": 1}}, pools={"A": 1}, external=["S"]
    )
    with pytest.raises(iso.InputError, match=r'A has 40 atoms.*"emu"'):
        dsa(model, None, [1])


def test_a_stiff_model_is_refused():
    with pytest.raises(iso.SolverError, match=r'too stiff.* A .*"emu"'):
        dsa(one_pool(1e8, "1e8 * [A]"), FED, [100])


@pytest.mark.parametrize(
    ("inflow", "outflow", "message"),
    [
        (1, 2, r"at t = 1, the pool A is empty"),
        ("1 - t", 0, r"at t = 1, the rate of feed is negative"),
        ("sqrt(0.5 - t)", 0, r"at t = 0.5, the rate of feed is negative or not a number"),
        ("[A]^2", 0, r"at t = 1, the solver cannot follow A"),
    ],
)
def test_failures_name_the_time_and_the_cause(inflow, outflow, message):
    with pytest.raises(iso.SolverError, match=message):
        dsa(one_pool(inflow, outflow), FED, [3])
