"""The `pyisossa` command."""

import math
import subprocess
import sys

import pandas as pd
import pytest
from small_study import FLUX, PROBLEM, measurements, write_study

import pyisossa as iso
from pyisossa._command import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_study(tmp_path)

    def run(arguments):
        try:
            code = main(arguments.split())
        except SystemExit as stop:
            code = stop.code
        return code, *capsys.readouterr()

    return run


@pytest.mark.parametrize("command", ["check", "simulate", "fit", "demo"])
def test_help_has_an_example(run, command):
    code, out, _ = run(f"{command} --help")
    assert code == 0
    assert f"example: pyisossa {command}" in out


@pytest.mark.unsanitised
def test_as_a_program_it_ends_with_a_code_and_no_traceback(tmp_path):
    ended = subprocess.run(
        [sys.executable, "-m", "pyisossa", "check", "absent.toml"], capture_output=True, text=True, cwd=tmp_path
    )
    assert (ended.returncode, ended.stderr) == (2, "pyisossa: cannot read absent.toml: No such file or directory\n")


def test_check(run):
    code, out, _ = run("check study.toml")
    assert code == 0
    assert "Experiment first: 4 values of A" in out
    assert "Free fluxes" in run("check reactions.csv")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "required"),
        ("fit reactions.csv", "only a model"),
        ("check data.csv", "has no reaction"),
        ("check .", "cannot read"),
        ("fit study.toml --starts 0", "starts must be"),
        ("fit study.toml -o data.csv", "cannot write"),
        ("simulate reactions.csv", "--times"),
        ("simulate study.toml --times 0:1:0", "FIRST:LAST:STEP"),
        ("simulate study.toml --tracer S.x", "GLC:U-13C"),
        ("simulate study.toml --tracer S.x:7-13C", "does not fit"),
        ("simulate study.toml --purity 0.9", "describe a --tracer"),
        ("simulate study.toml --set fed=1", "did you mean"),
    ],
)
def test_mistakes(run, arguments, message):
    code, _, error = run(arguments)
    assert code == 2
    assert message in error


def test_a_failed_simulation_has_its_own_code(run, tmp_path):
    iso.write_model(
        iso.Model(reactions={"use": {"equation": "A ->", "rate": 1}}, pools={"A": 1}), tmp_path / "model.toml"
    )
    code, _, error = run("simulate model.toml --times 5")
    assert code == 1
    assert "pool A is empty" in error


def test_an_interrupt(run, monkeypatch):
    def interrupted(*arguments, **keywords):
        raise KeyboardInterrupt

    monkeypatch.setattr(iso.Problem, "fit", interrupted)
    assert run("fit study.toml") == (130, "", "pyisossa: interrupted\n")


def test_simulate(run, tmp_path):
    assert run("simulate study.toml --tracer S.x:1,2-13C=0.5 --set feed=4 --times 0:1:0.5 -o out")[0] == 0
    table = iso.read_measurements(tmp_path / "out/simulation.csv").query("kind == 'fraction' and mass == 2")
    assert table["value"].tolist() == pytest.approx([0.5 * (1 - math.exp(-2 * t)) for t in (0, 0.5, 1)], abs=1e-5)
    assert (tmp_path / "out/figures/labelling-1.svg").exists()


def test_simulate_takes_the_tracers_and_times_of_a_study(run, tmp_path):
    assert run("simulate study.toml")[0] == 0
    table = pd.read_csv(tmp_path / "study-simulate/simulation.csv").query("experiment == 'first' and mass == 0")
    assert dict(zip(table["time"], table["value"], strict=True)) == pytest.approx(
        {t: math.exp(-t / 2) for t in (0.25, 0.5, 1, 2)}, abs=1e-5
    )


def test_fit_and_then_report_the_saved_fit_again(run, tmp_path):
    code, out, _ = run("fit study.toml --strict --seed 5")
    assert (code, iso.load(tmp_path / "study-fit/fit.json").seed) == (0, 5)
    assert "report.html" in out
    assert run("fit study-fit/fit.json -o study-fit --intervals profile")[0] == 0
    assert "method: profile" in (tmp_path / "study-fit/report.html").read_text("utf-8")
    fluxes = pd.read_csv(tmp_path / "study-fit/fluxes.csv", index_col="reaction")
    assert fluxes.loc["drain", "lower"] < FLUX < fluxes.loc["drain", "upper"] < 1.1 * FLUX


def test_strict_fails_a_rejected_fit(run, tmp_path):
    write_study(tmp_path, data=measurements().replace("0.950213", "0.5"))
    code, out, _ = run("fit study.toml --strict")
    assert code == 3
    assert "rejects this fit" in out


def test_results_never_replace_the_users_own_files(run, tmp_path):
    write_study(tmp_path, PROBLEM.replace("data.csv", "residuals.csv"), residuals=measurements())
    code, _, error = run("fit study.toml -o .")
    assert (code, (tmp_path / "residuals.csv").read_text()) == (2, measurements())
    assert "already holds residuals.csv" in error


FIBROBLAST = """
[model]
file = "{folder}/reactions.csv"
external = ["CO2", "FAO", "lipid", "PYR.fix", "biomass"]
symmetric = {{ SUC = "dcba", FUM = "dcba" }}
constraints = ["sPYR = 1", "PYR.ms.pool = 0"]
reactions.BIOMASS = "{biomass}"

[start]
file = "{folder}/parameters.csv"
select = {{ type = ["Net flux", "Exch flux", "Pool"] }}

[[data]]
file = "{folder}/residuals.csv"
columns = {{ species = "id", kind = "type", mass = "peak", value = "data" }}
names = {{ PYR = "PYR.ms" }}

[experiments]
"[1,2-13C2]GLC" = {{ tracer = {{ GLC.x = "1,2-13C2", purity = 0.99 }}, scale = true }}
"[U-13C6]GLC" = {{ tracer = {{ GLC.x = "U-13C6", purity = 0.99 }}, scale = true }}
"[U-13C5]GLN" = {{ tracer = {{ GLN.x = "U-13C5", purity = 0.994 }}, scale = true }}
"""


def test_the_fibroblast_study_from_its_reaction_list_to_a_report(run, tmp_path, data):
    folder = data / "fibroblast"
    biomass = pd.read_csv(folder / "oneway_fluxes.csv", index_col="id").loc["BIOMASS.f", "equation"]
    (tmp_path / "cells.toml").write_text(FIBROBLAST.format(folder=folder.resolve().as_posix(), biomass=biomass))
    assert "Sum of squares at these values: 396.59" in run("check cells.toml")[1]
    assert run("fit cells.toml --strict")[0] == 0
    assert iso.load(tmp_path / "cells-fit/fit.json").ssr < 396.6
    fluxes = pd.read_csv(tmp_path / "cells-fit/fluxes.csv", index_col="reaction")["value"]
    assert 511.5 < fluxes["GLUT"] < 521.0
    assert 87.6 < fluxes["PDH"] < 114.7
    assert (tmp_path / "cells-fit/report.html").read_text("utf-8").count("<img") == 5
