"""SBML models, against libroadrunner and closed forms."""

import math

import libsbml
import numpy as np
import pytest

import pyisossa as iso

TIMES = np.linspace(0, 3, 7)


def make(parent, kind, formula=None, **attributes):
    element = getattr(parent, f"create{kind}")()
    for name, value in attributes.items():
        assert getattr(element, f"set{name}")(value) == libsbml.LIBSBML_OPERATION_SUCCESS
    if formula:
        element.setMath(libsbml.parseL3Formula(formula))
    return element


def species(model, name, compartment="cell", amount=False, boundary=False, **start):
    make(
        model,
        "Species",
        Id=name,
        Compartment=compartment,
        HasOnlySubstanceUnits=amount,
        BoundaryCondition=boundary,
        Constant=False,
        **start,
    )


def reaction(model, name, reactant, product, law, reversible=False, **local):
    made = make(model, "Reaction", Id=name, Reversible=reversible)
    for kind, each in (("Reactant", reactant), ("Product", product)):
        if each:
            make(made, kind, Species=each, Stoichiometry=1.0, Constant=True)
    law = make(made, "KineticLaw", law)
    for parameter, value in local.items():
        make(law, "LocalParameter", Id=parameter, Value=value)


def chain(model):
    """S -> A <=> B -> at steady state, with a net flux of 1 and a reverse flux of 2."""
    make(model, "Compartment", Id="cell", Size=2.0, Constant=True)
    species(model, "S", boundary=True, InitialConcentration=1.0)
    species(model, "A", InitialConcentration=1.5)
    species(model, "B", InitialAmount=2.0)
    make(model, "Parameter", Id="k", Value=0.5, Constant=True)
    make(model, "FunctionDefinition", "lambda(k, x, k * x)", Id="linear")
    reaction(model, "feed", "S", "A", "cell * linear(k, S)")
    reaction(model, "swap", "A", "B", "cell * (linear(k, A) - linear(k, B))", reversible=True, k=1.0)
    reaction(model, "drain", "B", None, "cell * k * B", reversible=True)


@pytest.fixture
def write(tmp_path):
    def write(change=None):
        document = libsbml.SBMLDocument(3, 2)
        model = document.createModel()
        chain(model)
        if change:
            change(model)
        (tmp_path / "model.xml").write_text(libsbml.writeSBMLToString(document))
        return tmp_path / "model.xml"

    return write


def assert_matches_roadrunner(path, model, times, rtol):
    runner = pytest.importorskip("roadrunner").RoadRunner(str(path))
    runner.integrator.relative_tolerance, runner.integrator.absolute_tolerance = 1e-10, 1e-14
    expected = runner.simulate(times=list(times), selections=[f"[{name}]" for name in model.pools])
    np.testing.assert_allclose(iso.simulate(model, None, times).concentration()[list(model.pools)], expected, rtol=rtol)


def rules(model):
    make(model, "Compartment", Id="outside", Size=5.0, Constant=True)
    species(model, "C", "outside", amount=True, InitialConcentration=0.3)
    species(model, "D", "outside", InitialAmount=1.0)
    for name in ("t", "growth", "twice"):
        make(model, "Parameter", Id=name, Value=1.0, Constant=name == "twice")
    make(
        model,
        "AssignmentRule",
        "piecewise(1 + sin(time)^2, time < 1 && k > 0, log(2, 8) + root(3, 2 + -k))",
        Variable="t",
    )
    make(model, "RateRule", "0.1 * growth - feed / 10", Variable="growth")
    make(model, "InitialAssignment", "2 * k", Symbol="twice")
    make(model, "InitialAssignment", "linear(twice, B) + t * exp(C) + feed", Symbol="D")
    reaction(model, "export", "B", "C", "t * twice * B * growth - C / 10", reversible=True)
    reaction(model, "decay", "D", "C", "max(D, 0.1, k) / 7")


def changing_volume(model):
    model.getCompartment("cell").setConstant(False)
    make(model, "RateRule", "cos(2 * time)", Variable="cell")


@pytest.mark.parametrize("change", [rules, changing_volume])
def test_rules_functions_and_compartments(write, change):
    path = write(change)
    assert_matches_roadrunner(path, iso.read_sbml(path), TIMES, 1e-5)


def test_a_constant_set_from_constants_follows_them(write):
    model = iso.read_sbml(write(rules))
    assert model.to_dict()["definitions"]["twice"] == "(2.0 * k)"
    assert (model.parameters["k"], model.parameters["swap.k"]) == (0.5, 1.0)


MAPS = {"feed": "S (a) -> A (a)", "swap": "A (a) <=> B (a)"}


@pytest.mark.parametrize("backwards", [{"reverse_rates": {"swap": "cell * linear(k, B)"}}, {"exchange": {"swap": 2}}])
def test_labels_move_both_ways(write, backwards):
    from scipy.linalg import expm

    run = iso.simulate(iso.read_sbml(write(), atom_maps=MAPS, **backwards), iso.Tracer({"S": "1"}), TIMES)
    unlabelled = [expm(np.array([[-3 / 3, 2 / 3], [3 / 2, -3 / 2]]) * time).sum(axis=1) for time in TIMES]
    np.testing.assert_allclose(np.column_stack([run.mid(name)["m0"] for name in "AB"]), unlabelled, atol=1e-5)


def test_a_changing_volume_does_not_change_how_labels_mix(write, tmp_path):
    (tmp_path / "maps.txt").write_text("feed: S (a) -> A (a)\nswap: A (a) -> B (a)\n")

    def only_feed(model):
        changing_volume(model)
        model.getReaction("swap").getKineticLaw().setMath(libsbml.parseL3Formula("0"))

    run = iso.simulate(iso.read_sbml(write(only_feed), atom_maps=tmp_path / "maps.txt"), iso.Tracer({"S": "1"}), TIMES)
    np.testing.assert_allclose(run.mid("A")["m1"], TIMES / (3 + TIMES), atol=1e-5)  # 1 a unit of time joins 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"atom_maps": MAPS}, "swap: SBML gives only its net rate"),
        ({"atom_maps": {"swap": "A (a) -> B (a)"}}, "feed: it makes A, which has atoms"),
        ({"atom_maps": MAPS | {"feed": "S (a) -> 2 A (a)"}}, "changes the coefficient of A"),
        ({"atom_maps": {"swop": "A -> B"}}, "did you mean 'swap'"),
        ({"atom_maps": MAPS, "reverse_rates": {"swap": "k * Z"}}, "unknown symbol 'Z'"),
        ({"reverse_rates": {"feed": "1"}}, "arrow <=>"),
    ],
)
def test_mistakes_alongside(write, options, message):
    with pytest.raises(iso.InputError, match=message):
        iso.read_sbml(write(), **options)


def event(model):
    made = make(model, "Event", Id="pulse", UseValuesFromTriggerTime=True)
    make(made, "Trigger", "time > 100", InitialValue=True, Persistent=True)
    make(made, "EventAssignment", "1", Variable="A")


UNSUPPORTED = {
    "event pulse": event,
    "algebraic rule": lambda model: make(model, "AlgebraicRule", "S - 1"),
    "function `delay`": lambda model: reaction(model, "late", "A", None, "delay(A, 1)"),
    "function `floor`": lambda model: reaction(model, "steps", "A", None, "floor(A)"),
    "conversion factor": lambda model: model.setConversionFactor("k"),
    "swap has no kinetic law": lambda model: model.getReaction("swap").unsetKineticLaw(),
    "k has no finite value": lambda model: model.getParameter("k").unsetValue(),
    "line .*'nothing'": lambda model: reaction(model, "broken", "A", None, "nothing"),
}


@pytest.mark.parametrize(("message", "change"), UNSUPPORTED.items(), ids=UNSUPPORTED)
def test_what_is_not_supported_is_refused_by_name(write, message, change):
    with pytest.raises(iso.InputError, match=message):
        iso.read_sbml(write(change))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('<!DOCTYPE sbml [<!ENTITY a "b">]><sbml>&a;</sbml>', "entities"),
        ("<a>" * 100_000, "limit of 200 nested"),
        ("<html></html>", "SBML"),
        ("species,time", "not well-formed"),
    ],
    ids=["entities", "nesting", "other XML", "no XML"],
)
def test_other_files(tmp_path, content, message):
    (tmp_path / "model.xml").write_text(content)
    with pytest.raises(iso.InputError, match=message):
        iso.read_sbml(tmp_path / "model.xml")


def test_a_long_sum_is_not_deep_nesting(write):
    path = write(lambda model: reaction(model, "many", None, "A", " + ".join(["k"] * 500)))
    assert math.isclose(iso.simulate(iso.read_sbml(path), None, [0]).flux("many").item(), 250)


def test_chassagnole(data):
    path = data / "formats/sbml/Chassagnole2002_BIOMD0000000051.xml"
    model = iso.read_sbml(path)
    assert (len(model.reactions), len(model.pools)) == (48, 18)
    assert_matches_roadrunner(path, model, np.linspace(0, 40, 81), 1e-5)


def test_millard(data):
    path = data / "formats/sbml/Millard2020_Ecoli_glc_ace_kinetic_model.xml"
    with pytest.raises(iso.InputError, match=r"event pulse_acetate.*ignore_events"):
        iso.read_sbml(path)
    assert_matches_roadrunner(path, iso.read_sbml(path, ignore_events=["pulse_acetate"]), np.linspace(0, 4, 9), 1e-5)
