"""The problem file."""

import copy
import math
import tomllib

import numpy as np
import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st
from small_study import FLUX, PROBLEM, measurements, write_study

import pyisossa as iso
from pyisossa._command import main


def test_the_files_are_found_beside_it(tmp_path):
    fit = iso.read_problem(write_study(tmp_path)).fit()
    assert fit.parameters["feed.net"] == pytest.approx(FLUX, rel=1e-4)


def test_a_model_file_is_extended(tmp_path, ppp):
    iso.write_model(ppp, tmp_path / "ppp.toml")
    problem = """
        free = { k6 = [0.1, inf], G6P.pool = [0, 5] }
        start = { k6 = 2, G6P.pool = 1.5 }
        model = { file = "ppp.toml", parameters = { share = 0.3 }, constraints = ["k6 <= 9"] }
        simulation = { rtol = 1e-4 }
        [experiments.chase]
        tracer = { GLU = { 1-13C = "share", unlabelled = "rest" }, purity = 0.9, switches = { 5 = { GLU = "U-13C" } } }
        data = { file = "data.csv", names = { A = "G6P" } }
        parameters = { F6P.pool = 4 }
    """
    read = iso.read_problem(write_study(tmp_path, problem))
    assert dict(zip(read.names, zip(read.lower, read.start, read.upper, strict=True), strict=True)) == {
        "k6": (0.1, 2, 9),
        "G6P.pool": (0, 1.5, 5),
    }
    (experiment,) = read.experiments
    inputs = {"GLU": {"1-13C": "share", "unlabelled": "rest"}}
    assert experiment.tracer == iso.Tracer(inputs, purity=0.9, switches={5: {"GLU": "U-13C"}})
    assert (experiment.parameters, read.settings.rtol, read.model.parameters["k1"]) == ({"F6P.pool": 4}, 1e-4, 2)


def test_a_dotted_name_leaves_its_neighbours_in_the_model_file(tmp_path):
    (tmp_path / "model.toml").write_text("""
        external = ["S.x"]
        reactions = { feed = "S.x (ab) -> A.c (ab)", move = "A.c (ab) -> A.m (ab)", drain = "A.m (ab) ->" }
        pools = { A.c = 1, A.m = 2 }
    """)
    problem = """
        model = { file = "model.toml", pools = { A.c = 5 } }
        experiments.only = { tracer = {}, data = { file = "data.csv", names = { A = "A.c" } } }
    """
    assert iso.read_problem(write_study(tmp_path, problem)).model.pools == {"A.c": 5, "A.m": 2}


def labelled(name, flux):
    return "".join(f"{name},{line}\n" for line in measurements(flux).splitlines()[1:])


TWO = PROBLEM + 'own = ["feed"]\n[experiments.second]\ntracer = { S.x = "11" }\nown = ["feed"]\n'
BOTH = "experiment,species,time,mass,value,sd\n" + labelled("first", 3) + labelled("second", 5)


def test_one_table_serves_several_experiments_and_a_fit_starts_the_next(tmp_path):
    fit = iso.read_problem(write_study(tmp_path, TWO, data=BOTH)).fit()
    assert fit.x == pytest.approx([3, 5], rel=1e-4)
    iso.write_csv(fit.intervals(), tmp_path / "earlier.csv")
    again = iso.read_problem(write_study(tmp_path, 'start = "earlier.csv"\n' + TWO, data=BOTH))
    np.testing.assert_allclose(again.start, fit.x)


def test_corrected_exports_and_sample_sheets(tmp_path):
    source = 'data = { file = "data.csv", format = "isocor", samples = "samples.csv", sd = 0.01, correction = "full" }'
    data = f"sample,metabolite,isotopologue,isotopologue_fraction\ns1,A,0,{math.exp(-2)}\ns1,A,2,{1 - math.exp(-2)}\n"
    path = write_study(tmp_path, PROBLEM.replace('data = "data.csv"', source), data=data, samples="sample,time\ns1,1\n")
    assert iso.read_problem(path).fit().x == pytest.approx([4], rel=1e-4)


@pytest.mark.parametrize(
    ("problem", "data", "message"),
    [
        (PROBLEM.replace("free", "fre"), None, "did you mean 'free'"),
        (PROBLEM.replace("fluxes", "fluxs"), None, "did you mean 'fluxes'"),
        (PROBLEM.replace("S.x =", "Sx ="), None, "experiment first.*did you mean 'S.x'"),
        (PROBLEM.replace("tracer =", "# ="), None, "experiment first: it needs one tracer"),
        (PROBLEM.replace("data.csv", "date.csv"), None, "cannot read .*date.csv"),
        (PROBLEM.replace('"data.csv"', '{ file = "data.csv", format = "isocor" }'), None, "needs `samples`"),
        (PROBLEM + 'start = "x.csv"', None, "experiments.first.*unknown key 'start'"),
        (TWO, measurements(), "has no column `experiment`"),
        (PROBLEM, BOTH, "unknown experiment 'second'"),
        (TWO, BOTH.replace("second", "first"), "experiment second: it has no measurements"),
        ("reactions = {}", None, r"go under \[model\]"),
    ],
    ids=lambda value: value if value and len(value) < 60 else "",
)
def test_mistakes_name_the_file_and_the_remedy(tmp_path, problem, data, message):
    with pytest.raises(iso.InputError, match=f"study.toml.*{message}"):
        iso.read_problem(write_study(tmp_path, problem, data=data or measurements()))


FULL = tomllib.loads(PROBLEM) | {
    "start": {"feed": 2},
    "simulation": {"method": "emu", "rtol": 1e-4},
    "fit": {"starts": 1},
    "report": {"level": 0.9},
}
SOURCE = ["file", "format", "sheet", "columns", "select", "names", "ignore", "samples", "sd", "time", "kind"]
PLACES = [
    *((key,) for key in (*FULL, "splines", "tracers")),
    *(("data", key) for key in SOURCE),
    *(("model", key) for key in ("file", "format", "external", "reactions", "columns", "pools", "symmetric")),
    *(
        ("experiments", "first", key)
        for key in ("tracer", "data", "parameters", "own", "correction", "scale", "sd_floor", "pooled", "stagnant")
    ),
    *(("experiments", "first", "tracer", key) for key in ("purity", "initial", "switches", "inputs")),
    *(("splines", key) for key in ("knots", "degree", "constant", "knot")),
    *(("simulation", key) for key in ("method", "seed", "intervals")),
    *(("report", key) for key in ("intervals", "level", "times", "reactions")),
]
VALUES = st.recursive(
    st.sampled_from([True, 0, 2, -0.5, math.inf, math.nan, "", "A", "feed", "data.csv", "time"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["A", "feed", "file", "value"]), inner, max_size=2)
    ),
    max_leaves=3,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("study")


@settings(max_examples=150)
@given(st.sampled_from(PLACES), VALUES)
def test_any_value_anywhere_gives_a_result_or_a_message(folder, place, value):
    table = keys = copy.deepcopy(FULL) | {"data": {"file": "data.csv"}}
    for key in place[:-1]:
        table = table.setdefault(key, {})
    table[place[-1]] = value
    assert main(["check", str(write_study(folder, tomli_w.dumps(keys)))]) in (0, 1, 2)
