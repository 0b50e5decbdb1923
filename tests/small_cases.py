"""Small models with known answers, and the paper's reference tables, for the tests of the DSA and the SSA."""

import math
from pathlib import Path

import numpy as np
import pandas as pd

import pyisossa as iso
from pyisossa._engines.interface import Settings
from pyisossa._engines.probe import make_probe
from pyisossa._model.system import compile_system

FED = iso.Tracer({"S": "1"})


def reference(name):
    """The times, and for each pool its concentration and those of its masses."""
    table = pd.read_csv(Path(__file__).with_name("reference") / f"{name}.csv")
    pools = {
        species: (rows["concentration"].to_numpy(), rows.filter(regex=r"^m\d").dropna(axis=1).to_numpy())
        for species, rows in table.groupby("species")
    }
    return table["time"].unique(), pools


def one_pool(inflow, outflow, size=1.0, **keys):
    reactions = {
        "feed": {"equation": "S (a) -> A (a)", "rate": inflow},
        "drain": {"equation": "A (a) ->", "rate": outflow},
    }
    return iso.Model(reactions=reactions, pools={"A": size}, external=["S"], **keys)


def transaldolase():
    """Section 3.1.1 of Thommen et al.: S7P 17 and GAP 4 give F6P 33 and E4P 2."""
    model = iso.Model(
        reactions={"tal": {"equation": "S7P (abcdefg) + GAP (ABC) -> F6P (abcABC) + E4P (defg)", "mass_action": 1}},
        pools={"S7P": 1, "GAP": 1, "F6P": 0, "E4P": 0},
    )
    return model, iso.Tracer(initial={"S7P": "1000100", "GAP": "001"})


def junction():
    """Two sources and two sinks meet in a pool of size zero, at rates in a simple ratio."""
    equations = ["S (a) -> Z (a)", "U (a) -> Z (a)", "Z (a) -> A (a)", "Z (a) ->", "A (a) ->"]
    return iso.Model(
        reactions={f"r{number}": equation for number, equation in enumerate(equations)},
        pools={"Z": 0, "A": 1},
        external=["S", "U"],
        fluxes={"r0": 1, "r1": 1, "r2": 1},
    )


def _reaction(equation, rate, pools):
    return iso.Model(reactions={"r": {"equation": equation, "rate": rate}}, pools=pools, external=["S"])


_E = math.exp(-1)
# A model, a tracer, a time, and the fraction of A that then has one label.
CLOSED_FORMS = {
    "steady pool": lambda: (one_pool(1, "[A]"), FED, 1, 1 - _E),
    "at the start": lambda: (one_pool(1, "[A]"), iso.Tracer(initial={"A": {"1": 0.3, "0": 0.7}}), 0, 0.3),
    "growing pool": lambda: (one_pool(30, 0), FED, 1, 30 / 31),
    "empty at first": lambda: (one_pool(1, 0, size=0), iso.Tracer({"S": {"1": "t", "0": "rest"}}), 1, 0.5),
    "emptied and refilled": lambda: (one_pool("10 * (t > 5)", "10 * [A]"), FED, 5.1, 1),
    "pulse of flux": lambda: (one_pool("1e6 * (70 <= t < 70.000001)", 0), FED, 100, 0.5),
    "smooth pulse": lambda: (one_pool("100 * exp(-pi * (100 * (t - 70))^2)", 0), FED, 100, 0.5),
    "bump": lambda: (one_pool("75 * max(0, 1 - (100 * (t - 70.3))^2)", 0), FED, 100, 0.5),
    "pulse and chase": lambda: (one_pool(1, "[A]"), iso.Tracer({"S": "1"}, switches={1: {"S": "0"}}), 2, _E - _E**2),
    "swelling": lambda: (
        one_pool(1, 1, compartments={"cell": {"volume": "1 + t", "species": ["A"]}}),
        FED,
        3,
        0.75,
    ),
    "sudden shrinking": lambda: (
        one_pool(1, 1, compartments={"cell": {"volume": "1 if t < 1 else 0.5", "species": ["A"]}}),
        FED,
        1.25,
        1 - _E**1.5,
    ),
    "variable": lambda: (one_pool("X", 0, variables={"X": {"initial": 1, "rate": "X"}}), FED, 1, 1 - _E),
    "fractional product": lambda: (_reaction("S (a) -> 0.25 A (a)", 4, {"A": 1}), FED, 1, 0.5),
    "copied label": lambda: (
        _reaction("0 B (a) -> A (a)", 3, {"A": 1, "B": 1}),
        iso.Tracer(initial={"B": "1"}),
        1,
        0.75,
    ),
    "both sides": lambda: (_reaction("A (ab) + S (c) -> A (bc)", 1, {"A": 1}), FED, 1, _E),
    "pool of size zero": lambda: (junction(), FED, 1, (1 - _E) / 2),
}


def check_closed_form(name, tolerance, **options):
    model, tracer, time, expected = CLOSED_FORMS[name]()
    run = iso.simulate(model, tracer, [time], measured=["A"], **options)
    assert abs(run.mid("A")["m1"].iloc[0] - expected) < tolerance


def two_tracer_solutions(engine, **options):
    """Masses of F6P for two tracers: from one system through this engine, and from two runs of the DSA."""
    model, times = iso.examples.ppp_model(), np.array([1.0, 5.0])
    tracers = [iso.examples.ppp_tracer(), iso.Tracer({"GLU": {"U-13C": 0.3, "unlabelled": "rest"}})]
    system = compile_system(model, tracers, [])
    solution = engine(system, [make_probe(model.network, "F6P")], times, Settings(**options)).solve(model.values)
    apart = [iso.simulate(model, tracer, times, method="dsa", rtol=1e-10).mid("F6P") for tracer in tracers]
    return solution.values, np.hstack(apart)
