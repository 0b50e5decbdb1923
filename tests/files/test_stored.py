"""Saved models, problems and fits."""

import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from small_study import write_study

import pyisossa as iso


def strict_json(path):
    return json.loads(path.read_text("utf-8"), parse_constant=pytest.fail)


def test_a_model(tmp_path, ppp):
    model = ppp.with_parameters(k6=1 / 3)
    iso.save(model, tmp_path / "model.json")
    assert iso.load(tmp_path / "model.json").to_dict() == model.to_dict()


def varied_problem(**settings):
    """Uses each kind of thing that a file has to hold."""
    model = iso.Model(
        reactions={"feed": "S (ab) -> A (ab)", "swap": "A (ab) <=> B (ab)", "drain": "B (ab) ->"},
        external=["S"],
        pools={"A": 2, "B": 1},
        elements=dict.fromkeys("SAB", "CN"),
        parameters={"idle": 0.1},
        fluxes={"feed": 1, "swap.exchange": 0.5},
        constraints=["idle <= 0.5"],
    )
    columns = ["species", "kind", "atoms", "time", "mass", "value", "sd"]
    rows = [
        ("A", "fraction", None, 1, "C1N1", 0.45, 0.02),
        ("B", "fraction", "1", 2, 1, 0.5, 0.02),
        ("AB", "enrichment", None, 1, None, 0.3, 0),
        ("feed", "rate", None, 1 if settings else None, None, 1.5, 0.1),
    ]
    if not settings:
        rows.append(("B", "fraction", None, math.inf, 2, 0.8, 0.02))
    options = {"pooled": {"AB": {"A": 0.5, "B": 0.5}}, "stagnant": {"B": "idle"}, "sd_floor": 0.01}
    tracer = iso.Tracer({"S": "11"}, purity=0.99, switches={3: {"S": {"11": 0.9, "00": "rest"}}})
    experiment = iso.Experiment(
        tracer, pd.DataFrame(rows, columns=columns), name="Δpgi", parameters={"B.pool": 1.5}, own=["idle"], **options
    )
    free = {"A.pool": (0.1, 10)} | ({} if "splines" in settings else {"feed": (0.1, math.inf)})
    return iso.Problem(model, [experiment], free, **settings)


def test_a_fit_comes_back_whole(tmp_path):
    fit = varied_problem().fit(starts=2, seed=7)
    iso.save(fit, tmp_path / "fit.json")
    document = strict_json(tmp_path / "fit.json")
    assert (document["format_version"], document["package_version"]) == (1, iso.__version__)
    again = iso.load(tmp_path / "fit.json")
    assert again.seed == 7
    pd.testing.assert_frame_equal(again.predict(), fit.predict())
    pd.testing.assert_frame_equal(again.intervals(), fit.intervals())
    pd.testing.assert_frame_equal(again.starts, fit.starts)


@pytest.mark.parametrize(
    "settings",
    [{"method": "ssa", "omega": 300, "replicates": 4}, {"splines": {"knots": [1.0]}}],
    ids=["ssa", "splines"],
)
def test_a_problem_keeps_its_settings_and_its_seed(tmp_path, settings):
    problem = varied_problem(**settings)
    iso.save(problem, tmp_path / "problem.json")
    again = iso.load(tmp_path / "problem.json")
    assert again.names == problem.names
    np.testing.assert_array_equal(again.residuals(again.start), problem.residuals(problem.start))


@pytest.mark.parametrize("name", ["fit_version_1.json", "fit_version_1_defaults.json"])
def test_version_1_is_read_for_ever(name):
    """Never write these fixtures again: a new format gets new ones beside them."""
    path = Path(__file__).with_name(name)
    fit, results = iso.load(path), strict_json(path)["results"]
    assert fit.parameters.to_dict() == pytest.approx(results["parameters"])
    assert (fit.predict()["residual"] ** 2).sum() == pytest.approx(results["ssr"], rel=1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:500], "damaged"),
        (lambda text: text.replace('"experiments"', '"other"'), "damaged"),
        (lambda text: "[" * 100_000, "damaged"),
        (lambda text: "[]", "not written by"),
        (lambda text: text.replace('"format_version": 1', '"format_version": 2'), "upgrade pyisossa"),
        (lambda text: text.replace("0.312711", "0.5"), "data have changed"),
    ],
    ids=["cut", "key", "deep", "other", "newer", "edited"],
)
def test_files_that_cannot_be_trusted(tmp_path, change, message):
    path = tmp_path / "fit.json"
    iso.save(iso.read_problem(write_study(tmp_path)).fit(), path)
    path.write_text(change(path.read_text()))
    with pytest.raises(iso.InputError, match=f"fit.json.*{message}"):
        iso.load(path)
