import math
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import BSpline

import pyisossa as iso
from pyisossa._kernels import Status
from pyisossa._model import graph

FORTRAN = Path(__file__).parents[2] / "fortran" / "common"


def stationary(reactions, tracer, species, **keys):
    model = iso.Model(reactions=reactions, external=["S"], **keys)
    return (
        iso.simulate(model, iso.Tracer({"S": tracer}), math.inf)
        .isotopomers(species)
        .iloc[0]
        .round(12)
        .loc[lambda s: s > 0]
        .to_dict()
    )


def test_python_and_fortran_number_things_alike():
    def constants(name):
        return {key: int(value) for key, value in re.findall(r"\b([A-Z_]+) = (\d+)", (FORTRAN / name).read_text())}

    assert constants("status.f90") == {status.name: status.value for status in Status}
    operations = {key[3:]: value for key, value in constants("program.f90").items() if key.startswith("OP_")}
    assert operations == {key: getattr(graph, key) for key in operations}
    assert len(operations) == graph.TANH


def test_all_problems_are_reported_at_once():
    reactions = {
        "a": {"equation": "S (ab) -> A (ab)", "rate": "k1"},
        "b": {"equation": "A (ab) -> B (abz)", "rate": "kk2 * [A]"},
        "c": {"equation": "A (abc) ->", "rate": "k2 * A"},
        "d": {"equation": "Glucos (ab) -> A (ab)", "rat": 1},
    }
    with pytest.raises(iso.InputError) as caught:
        iso.Model(
            reactions=reactions, pools={"A": 1, "B": -1}, external=["S", "Glucose"], parameters={"k1": 1, "k2": 1}
        )
    for expected in (
        "reaction b: atom(s) z of B appear from nowhere",
        "reaction c: A has 3 atoms here but 2 elsewhere",
        "unknown parameter 'kk2'; did you mean 'k2'?",
        "write the concentration of A as [A]",
        "did you mean 'Glucose'?",
        "did you mean 'rate'?",
        "pool B is -1.0",
    ):
        assert expected in str(caught.value)


@pytest.mark.parametrize(
    ("equation", "keys", "message"),
    [
        ("S (ab) -> A (ab) + B (a)", {}, "goes to both A and B"),
        ("S (ab) + S (ab) -> A (ab)", {}, "two reactants both have"),
        ("S (ab) <=> A (a)", {}, "run backwards: atom.* b of S appear from nowhere"),
        ("S (ab) -> A (ba)", {"elements": {"S": "CN", "A": "CN"}}, "is N in S but C in A"),
        ("S (ab) -> A (ab)", {"elements": {"S": "C3"}}, "gives it 3 atoms"),
        ("S (abc) -> A (abc)", {"symmetric": {"A": "bca"}}, "in pairs"),
        ("S (ab) -> A (ab)", {"definitions": {"x": "y", "y": "x"}}, "circular"),
        ("S (ab) -> A (ab)", {"definitions": {"x": "__import__('os')"}}, "cannot read the formula"),
        ("S (ab) -> A (ab)", {"definitions": {"x": "-" * 500 + "1"}}, "nest|cannot read"),
        ("S (ab) A (ab)", {}, "exactly one arrow"),
    ],
)
def test_mistakes_are_named(equation, keys, message):
    with pytest.raises(iso.InputError, match=message):
        iso.Model(reactions={"r": equation}, pools={"A": 1, "B": 1}, external=["S"], **keys)


def test_symmetry_in_either_spelling():
    half = {"100": 0.5, "001": 0.5}
    keys = {"pools": {"A": 1}, "fluxes": {"in": 1}}
    assert stationary({"in": "S (abc) -> A (abc)", "out": "A ->"}, "100", "A", symmetric={"A": "cba"}, **keys) == half
    assert stationary({"in": "S (abc) -> 0.5*A (abc) + 0.5*A (cba)", "out": "A ->"}, "100", "A", **keys) == half
    assert stationary({"in": "0.5 S (abc) + 0.5 S (cba) -> A (abc)", "out": "A ->"}, "100", "A", **keys) == half


def test_the_same_species_twice_is_drawn_independently():
    found = stationary(
        {"in": "S (a) + S (b) -> A (ab)", "out": "A ->"}, {"1": 0.25, "0": 0.75}, "A", pools={"A": 1}, fluxes={"in": 1}
    )
    assert found == {"00": 0.5625, "10": 0.1875, "01": 0.1875, "11": 0.0625}


@pytest.mark.parametrize(
    ("label", "pattern"),
    [("1-13C", "10000"), ("[1,2-13C2]", "11000"), ("U-13C2-15N2", "11110"), ("2-15N", "00010"), ("18O", "00002"),
     ("13C2, 17O", "11001"), ("01012", "01012"), ("Unlabeled", "00000")],
)  # fmt: skip
def test_labels(label, pattern):
    keys = {"pools": {"A": 1}, "fluxes": {"in": 1}, "elements": {"S": "C2N2O", "A": "CCNNO"}}
    assert stationary({"in": "S (abcde) -> A (abcde)", "out": "A ->"}, label, "A", **keys) == {pattern: 1}


def test_purity_is_not_natural_abundance(ppp):
    def feed(**options):
        return iso.simulate(ppp, iso.Tracer({"GLU": "1,2,3-13C3"}, **options), [0, 0.001], measured=[])

    reactions = {"in": "S (abc) -> A (abc)", "out": "A ->"}
    found = stationary(reactions, {"U-13C3": {"purity": 0.99}}, "A", pools={"A": 1}, fluxes={"in": 1})
    assert found["111"] == pytest.approx(0.9703, abs=1e-4)
    assert feed(natural_abundance=True).mid("CO2")["m1"].iloc[0] == pytest.approx(0.0107)
    assert feed(natural_abundance=True, initial_abundance=False).mid("CO2")["m1"].iloc[0] == 0


@pytest.mark.parametrize(
    ("inputs", "message"),
    [({"GLU": {"1-13C": 0.5}}, "sum to 0.5"), ({"GLU": "7-13C"}, "6 C atom"), ({"GLU": "101"}, "3 atoms but GLU has 6"),
     ({"GLC": "1-13C"}, "did you mean 'GLU'"), ({"G6P": "1-13C"}, "is a pool"), ({"GLU": "U-15N"}, "0 N atom"),
     ({"GLU": "1-14C"}, "no isotope")],
)  # fmt: skip
def test_tracer_mistakes_are_named(ppp, inputs, message):
    with pytest.raises(iso.InputError, match=message):
        iso.simulate(ppp, iso.Tracer(inputs), [1])


def test_shares_written_as_formulae_must_sum_to_one(ppp):
    with pytest.raises(iso.SolverError, match="shares of GLU sum to 1"):
        iso.simulate(ppp, iso.Tracer({"GLU": {"1-13C": "k6 / 2", "2-13C": 0.3}}), [1])


def rate_at(formula, times):
    model = iso.Model(
        reactions={"r": {"equation": "S <=> P", "net": formula}}, external=["S", "P"], parameters={"lambda": 2}
    )
    return iso.simulate(model, None, times).flux("r").to_numpy()


FORMULAE = st.recursive(
    st.sampled_from([("t", lambda t: t), ("lambda", lambda t: 2.0), ("0.5", lambda t: 0.5)]),
    lambda inner: st.one_of(
        st.tuples(st.sampled_from([("sin", np.sin), ("tanh", np.tanh), ("abs", abs), ("-", np.negative)]), inner).map(
            lambda p: (f"{p[0][0]}({p[1][0]})", lambda t: p[0][1](p[1][1](t)))
        ),
        st.tuples(
            st.sampled_from([("({}) + ({})", np.add), ("({}) * ({})", np.multiply), ("min({}, {})", min),
                             ("({}) / (1 + ({})^2)", lambda a, b: a / (1 + b * b))]),
            inner,
            inner,
        ).map(lambda p: (p[0][0].format(p[1][0], p[2][0]), lambda t: p[0][1](p[1][1](t), p[2][1](t)))),
    ),
    max_leaves=8,
)  # fmt: skip


@given(FORMULAE)
def test_formulae_mean_what_they_mean_in_python(formula):
    text, function = formula
    np.testing.assert_allclose(rate_at(text, [0.3, 1.7]), [function(0.3), function(1.7)], atol=1e-12)


@pytest.mark.parametrize("knots", [[1, 2], [0, 1, 3], [0, 0, 0, 2], [0.5, 1, 1, 2, 3.5]])
def test_bspline_is_scipys(knots):
    times = np.linspace(0.05, 3.95, 14)
    expected = np.nan_to_num(BSpline.basis_element(knots, extrapolate=False)(times))
    np.testing.assert_allclose(rate_at(f"bspline(t, {str(knots)[1:-1]})", times), expected, atol=1e-12)


def test_changing_a_parameter_compiles_nothing(ppp, glucose):
    before = iso.simulate(ppp, glucose, [1])
    compiled = dict(ppp.compiled)
    changed = ppp.with_parameters(k1=3)
    assert iso.simulate(changed, glucose, [1]).flux("uptake").iloc[0] == 3 != before.flux("uptake").iloc[0]
    assert changed.compiled == compiled


BRANCH = {"in": "S (a) -> A (a)", "left": "A (a) <=> B (a)", "right": "A (a) -> B (a)", "out": "B (a) ->"}


def branch(**keys):
    return iso.Model(reactions=BRANCH, pools={"A": 1, "B": 1}, external=["S"], **keys)


def test_free_fluxes_are_found_and_the_rest_follow():
    model = branch(constraints=["in = 10"], fluxes={"right": 12, "left": {"exchange": 1}})
    assert model.free_fluxes == ("right.net", "left.exchange")
    run = iso.simulate(model, None, [1])
    assert [run.flux("left", way).iloc[0] for way in ("net", "forward", "reverse")] == [-2, 1, 3]
    assert model.with_parameters(left=4).parameters["right.net"] == 6
    assert iso.Model(**model.to_dict()).parameters == model.parameters


def test_fluxes_that_nobody_gave_are_not_invented():
    with pytest.raises(iso.InputError, match="leave fluxes open"):
        iso.simulate(branch(constraints=["in = 10"]), None, [1])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"constraints": ["in = 10", "right <= 20", "out <= 3"]}, r"cannot all hold(?!.*right).*out <= 3"),
        ({"fluxes": {"in": 1, "right": -1}}, "right runs forwards only"),
        ({"fluxes": {"in": 1, "out": 2, "right": 0}}, "is given as . but the rest make it"),
    ],
)
def test_conflicts_are_named(keys, message):
    with pytest.raises(iso.InputError, match=message):
        branch(**keys)


def test_a_bare_network_can_be_given_rates_and_a_constrained_zero_is_kept():
    equations = {"feed": "S <=> A", "drain": "A <=> P"}
    bare = iso.Model(reactions=equations, pools={"A": 1}, external=["S", "P"])
    with_rates = bare.replace(reactions={name: {"equation": text, "net": 2} for name, text in equations.items()})
    assert iso.simulate(with_rates, None, [1]).flux("drain").iloc[0] == 2
    tied = bare.replace(constraints=["feed.exchange + drain.exchange = 5"], fluxes={"feed": 1})
    for name in ("feed.exchange", "drain.exchange"):
        assert tied.with_parameters({name: 0}).replace().parameters[name] == 0
