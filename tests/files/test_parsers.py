"""Whatever they are given, our parsers return a result or raise InputError."""

import contextlib
import copy
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyisossa as iso
from pyisossa._model.equation import parse_equation
from pyisossa._model.system import compile_system

EXAMPLES = settings(max_examples=100)
result_or_input_error = contextlib.suppress(iso.InputError)


def soup(*tokens):
    """Text made of a language's own pieces in any order, which gets much further than random characters."""
    return st.lists(st.sampled_from(tokens) | st.text(max_size=1), max_size=14).map("".join) | st.lists(
        st.sampled_from(tokens), max_size=8
    ).map("".join)


NUMBERS = ["0", "1", "2", "0.5", "1e308", "1e-320", "1e999", "9" * 400]
NAMES = ["k", "t", "[A]", "[B]", "[S]", "X", "d", "pi", "`k`", "A.pool", "feed", "swap"]
FUNCTIONS = ["exp", "log", "sqrt", "abs", "step", "tan", "pow", "min", "max", "bspline", "cosh", "log10"]
OPERATORS = [" + ", " - ", " * ", " / ", " ^ ", " < ", " >= ", " == ", " = ", " and ", " or ", " if k else ", " % "]

formulae = st.recursive(
    st.sampled_from(NUMBERS + NAMES),
    lambda inner: (
        st.builds("({}{}{})".format, inner, st.sampled_from(OPERATORS), inner)
        | st.builds("-{}".format, inner)
        | st.builds("{}({})".format, st.sampled_from(FUNCTIONS), st.lists(inner, max_size=4).map(", ".join))
    ),
    max_leaves=8,
) | soup(*NUMBERS, *NAMES, *FUNCTIONS, *OPERATORS, *"()[],`.:'*", "lambda", "not ", "_0")
terms = st.builds(
    "{}{} {}".format,
    st.sampled_from(["", "", "0*", "0.5 ", "2 ", "1e308 ", "1e-320*"]),
    st.sampled_from("SABQ"),
    st.sampled_from(["", "(ab)", "(ab)", "(ba)", "(cd)", "(a)", "(C1:a C2:b)", "()"]),
)
sides = st.lists(terms, max_size=3).map(" + ".join)
equations = st.builds("{} {} {}".format, sides, st.sampled_from(["->", "<=>"]), sides) | soup(
    *NUMBERS, *"AB3()*+:,.' ", "(ab)", "->", "<->", "c1"
)
labels = soup("U", "-", ",", "13C", "15N", "18O", "2H", *"0129[] ", "unlabelled", "1-13C", "U-13C2")
leaves = (
    st.sampled_from([None, True, 0, -1, 0.5, 10**400, 1e299, math.inf, math.nan, "", "rest", "A", "S", "ba", "CN"])
    | formulae
    | labels
)
keys = st.sampled_from(["A", "S", "k", "C", "share", "purity", "rate", "equation", "initial", "10", "", "self"])
junk = st.recursive(
    leaves, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=2), max_leaves=4
)

KINETIC = {
    "external": ["S"],
    "reactions": {
        "feed": {"equation": "S (ab) -> A (ab)", "rate": "k * d"},
        "swap": {"equation": "A (ab) <=> B (ba)", "net": "[A] - [B]", "exchange": 1},
        "drain": {"equation": "B (ab) ->", "mass_action": "k"},
    },
    "pools": {"A": 1.0, "B": 1.0},
    "parameters": {"k": 1.0},
    "definitions": {"d": "2 * X"},
    "variables": {"X": {"initial": 1.0, "rate": "-X"}},
    "compartments": {"cell": {"volume": 2, "species": ["A"]}},
    "symmetric": {"B": "ba"},
    "elements": {"S": "CC"},
    "steady_state": {"k": 2.0},
    "constraints": ["k <= 10"],
}
BALANCED = {key: KINETIC[key] for key in ("external", "pools", "parameters")} | {
    "reactions": {name: reaction["equation"] for name, reaction in KINETIC["reactions"].items()},
    "fluxes": {"feed": 1.0},
    "constraints": ["swap.exchange <= 10"],
}
TRACER = {
    "inputs": {"S": {"1-13C": {"share": 0.5, "purity": 0.9, "natural_abundance": True}, "00": "rest"}},
    "purity": 0.99,
    "natural_abundance": {"C": 0.011},
    "initial": {"A": "U-13C"},
    "initial_abundance": False,
    "switches": {"2": {"S": "unlabelled"}},
}


def paths(table, above=()):
    for key, value in table.items() if isinstance(table, dict) else enumerate(table):
        yield (*above, key)
        if isinstance(value, dict | list):
            yield from paths(value, (*above, key))


def changed(table, path, value):
    place = table = copy.deepcopy(table)
    for key in path[:-1]:
        place = place[key]
    place[path[-1]] = value
    return table


def build(keys=KINETIC, tracer=TRACER):
    """Everything up to the program that an engine is given, with its derivatives."""
    model = iso.Model(**keys)
    compile_system(model, [iso.Tracer(**tracer)], []).program(sensitivities=True)
    return model


def test_the_starting_points_are_valid():
    assert not build(KINETIC).balanced
    assert build(BALANCED).balanced


@EXAMPLES
@given(equations)
def test_an_equation_that_is_read_is_written_as_the_same(text):
    try:
        equation = parse_equation(text)
    except iso.InputError:
        return
    assert parse_equation(str(equation)) == equation


@EXAMPLES
@given(equations)
def test_equations(text):
    with result_or_input_error:
        build(changed(BALANCED, ("reactions", "swap"), text))


@EXAMPLES
@given(formulae)
def test_rates(text):
    with result_or_input_error:
        build(changed(KINETIC, ("reactions", "feed", "rate"), text))


@EXAMPLES
@given(formulae, st.sampled_from(["=", "<=", ">"]), st.sampled_from(NUMBERS + NAMES))
def test_constraints(left, relation, right):
    with result_or_input_error:
        build(changed(BALANCED, ("constraints", 0), f"{left} {relation} {right}"))


@EXAMPLES
@given(labels, leaves)
def test_labels_and_shares(label, share):
    with result_or_input_error:
        build(tracer={"inputs": {"S": {label: share, "natural": "rest"}}})
    with result_or_input_error:
        build(tracer={"inputs": {"S": label}})


@EXAMPLES
@given(st.sampled_from(list(paths(TRACER))), junk)
def test_tracers(path, value):
    with result_or_input_error:
        build(tracer=changed(TRACER, path, value))


@EXAMPLES
@given(st.sampled_from([(keys, path) for keys in (KINETIC, BALANCED) for path in paths(keys)]), junk)
def test_models(place, value):
    with result_or_input_error:
        build(changed(*place, value))


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("parsers") / "file"


def edited(text, pieces):
    """The text with a few stretches replaced."""

    def apply(edits):
        result = text
        for start, length, new in edits:
            result = result[:start] + new + result[start + length :]
        return result

    edit = st.tuples(st.integers(0, len(text)), st.sampled_from([0, 0, 1, 3, 10, 1000]), st.sampled_from(["", *pieces]))
    return st.lists(edit, min_size=1, max_size=4).map(apply)


CELLS = [*',;\t"\n#%.- ', "time", "sd", "m1", "sample", "kind", "value", "inf", "1,234", "A", "->", ":", "é"]
TABLES = {
    "species,time,mass,value,sd\nA,1,0,0.5,0.1\nA,1,1,0.5,0.1\n": iso.read_measurements,
    "t;A m0;A m1;B;B sd\n1;0,5;0,5;2;1\n": lambda path: iso.read_measurements(path, sd={"replicates": True}),
    "Compound,C_Label,A\nB,0,0.5\nB,1,0.5\n": lambda path: iso.read_accucor(path, samples={"A": 1}, sd=0.1),
    "id,equation\nin,S.x (a) -> A (a)\nout,A (a) -> P.x (a)\n": iso.read_reactions,
    'experiment_id,met_id,atom_ids,atom_mdv,enrichment\na,S,[1],"[0,1]",1\n': iso.read_tracers,
}


@pytest.mark.parametrize("valid", TABLES, ids=["tidy", "wide", "AccuCor", "reactions", "tracers"])
@EXAMPLES
@given(draws=st.data())
def test_tables(scratch, valid, draws):
    scratch.write_text(draws.draw(edited(valid, CELLS)), "utf-8")
    with result_or_input_error:
        TABLES[valid](scratch)


LARGE = {
    "a long equation": ("20,000 characters", ("reactions", "feed", "equation"), "S + " * 10**6 + "S -> A"),
    "many atoms": ("255 mapped atoms", ("reactions", "feed", "equation"), f"S ({' '.join(map(str, range(300)))}) -> A"),
    "a long rate": ("20,000 characters", ("reactions", "feed", "rate"), "k + " * 10**6 + "k"),
    "deep brackets": ("brackets", ("reactions", "feed", "rate"), "(" * 5000 + "k" + ")" * 5000),
    "deep calls": ("nest 100 levels", ("reactions", "feed", "rate"), "exp(" * 150 + "k" + ")" * 150),
    "many signs": ("nest 100 levels|cannot read", ("reactions", "feed", "rate"), "-" * 19_000 + "k"),
    "many reactions": ("20,000 reactions", ("reactions",), {f"r{n}": "A -> B" for n in range(20_001)}),
}


@pytest.mark.parametrize(("message", "path", "value"), LARGE.values(), ids=LARGE)
def test_limits(message, path, value):
    with pytest.raises(iso.InputError, match=message):
        build(changed(KINETIC, path, value))


@pytest.mark.parametrize(
    "content", ["a = " + "[" * 100_000, "a = " + "9" * 10_000, "self = 1"], ids=["deep", "digits", "self"]
)
def test_awkward_toml(scratch, content):
    scratch.write_text(content)
    with pytest.raises(iso.InputError, match="file"):
        iso.read_model(scratch)
