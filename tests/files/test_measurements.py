"""Layouts of measurements, sample sheets, error models, and the results of IsoCor and AccuCor."""

import math

import numpy as np
import pandas as pd
import pytest

import pyisossa as iso


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        (tmp_path / name).write_text(content)
        return tmp_path / name

    return write


def rows(table, *columns):
    return sorted(map(tuple, table[list(columns)].to_numpy().tolist()))


WIDE = {
    "masses": "species,time,M+0,M+1\nA,1,0.9,0.1\nA,2,0.8,0.2\n",
    "times": "species,mass,1 min,2 min\nA,0,0.9,0.8\nA,1,0.1,0.2\n",
    "species and masses": "time,A m0,A_M+1\n1,0.9,0.1\n2,0.8,0.2\n",
}


@pytest.mark.parametrize("content", WIDE.values(), ids=WIDE)
def test_wide_layouts(write, content):
    table = iso.read_measurements(write(content), sd=0.01)
    expected = [("A", 1, 0, 0.9, 0.01), ("A", 1, 1, 0.1, 0.01), ("A", 2, 0, 0.8, 0.01), ("A", 2, 1, 0.2, 0.01)]
    assert rows(table, "species", "time", "mass", "value", "sd") == expected


def test_wide_errors_follow_their_columns(write):
    table = iso.read_measurements(write("species,time,m0,m1,sd m1,m0_sd\nA,1,0.9,0.1,0.02,0.03\n"))
    assert rows(table, "mass", "value", "sd") == [(0, 0.9, 0.03), (1, 0.1, 0.02)]


def test_a_column_for_each_species_holds_concentrations(write):
    table = iso.read_measurements(write("t,G6P (mM),G6P sd,F6P\n0,1.5,0.1,2\n"), sd=0.5)
    assert rows(table, "species", "kind", "value", "sd") == [
        ("F6P", "concentration", 2, 0.5),
        ("G6P", "concentration", 1.5, 0.1),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("species,mass,30 s,1 min\nA,0,1,1\n", "different units"),
        ("species,time,m0,M+0\nA,0,1,1\n", "two columns"),
        ("species,time,m0,m1,m2?\nA,0,1,0,0\n", "is not a mass"),
        ("species,mass,5,10 (repeat)\nA,0,1,1\n", "is not a time"),
        ("species,mass,value\nA,0,1\n", "no column `time`"),
    ],
)
def test_unclear_layouts(write, content, message):
    with pytest.raises(iso.InputError, match=message):
        iso.read_measurements(write(content))


def test_a_sample_sheet_gives_time_and_experiment(write):
    data = write("Compound,mass,s1,s2,blank\nA,0,0.9,0.8,0\n")
    sheet = write("Sample name;Time (h);Experiment\ns1;0,5;glc\ns2;2;gln\ns3;4;gln\n", "samples.csv")
    with pytest.raises(iso.InputError, match=r"samples\.csv lacks blank"):
        iso.read_measurements(data, samples=sheet)
    table = iso.read_measurements(data, samples=sheet, ignore=["blank"])
    assert rows(table, "experiment", "time", "replicate", "value") == [("glc", 0.5, "s1", 0.9), ("gln", 2, "s2", 0.8)]
    with pytest.raises(iso.InputError, match="listed twice"):
        iso.read_measurements(data, samples=pd.DataFrame({"sample": ["s1", "s1"], "time": [1, 2]}))


def test_columns_select_and_names(write):
    path = write("strain,ion,time,mass,area\nWT,Ala232,1,0,0.5\nWT,Cit,1,0,0.6\nko,Cit,1,0,0.7\n")
    options = {"columns": {"species": "Ion", "value": "area"}}
    names = {"Ala232": {"species": "ALA", "atoms": [2, 3]}, "Cit": "CIT + ICIT"}
    table = iso.read_measurements(path, select={"strain": "WT"}, names=names, **options).fillna("")
    assert rows(table, "id", "species", "atoms", "value") == [
        ("Ala232", "ALA", "2 3", 0.5),
        ("Cit", "CIT + ICIT", "", 0.6),
    ]
    with pytest.raises(iso.InputError, match="unknown strain 'wt'; did you mean 'WT'"):
        iso.read_measurements(path, select={"strain": "wt"}, **options)


def test_error_models(write):
    path = write("species,time,replicate,mass,value\nA,1,a,0,0.4\nA,1,b,0,0.6\nA,1,failed,0,0\nA,2,a,0,0.8\n")
    mixed = iso.read_measurements(path, sd={"absolute": 0.03, "relative": 0.1})["sd"]
    assert mixed[0] == pytest.approx(0.05)
    spread = iso.read_measurements(path, sd={"absolute": 0.01, "replicates": True})["sd"]
    assert spread[[0, 1, 3]].tolist() == pytest.approx([math.sqrt(0.02), math.sqrt(0.02), 0.01])
    with pytest.raises(iso.InputError, match="did you mean 'relative'"):
        iso.read_measurements(path, sd={"relativ": 0.1})


def test_accucor_peak_groups_stay_apart(write):
    path = write("Compound,C_Label,s1\nA,0,0.9\nA,1,0.1\nA,0,0.7\nA,1,0.3\n")
    table = iso.read_accucor(path, samples={"s1": 5}, sd=0.01)
    assert rows(table, "id", "mass", "value") == [("A", 0, 0.9), ("A", 1, 0.1), ("A #2", 0, 0.7), ("A #2", 1, 0.3)]
    assert set(table["species"]) == {"A"}


def test_accucor_with_two_elements(write):
    table = iso.read_accucor(
        write("Compound,C_Label,N_Label,s1,s2\nA,0,0,0.9,1\nA,2,1,0.1,0\n"), samples={"s1": 5, "s2": 6}, sd=0.01
    )
    assert rows(table, "time", "mass", "value") == [(5, "C0N0", 0.9), (5, "C2N1", 0.1), (6, "C0N0", 1), (6, "C2N1", 0)]


def test_isocor_derivatives_stay_apart(write):
    path = write(
        "\tsample\tmetabolite\tderivative\tisotopologue\tisotopologue_fraction\n"
        "0\ts\tAla \tM-57\t0\t1\n1\ts\tAla\t\t0\t0.5\n"
    )
    table = iso.read_isocor(path, samples={"s": 1}, sd=0.01, correction="partial", names={"Ala": "ALA"})
    assert rows(table, "id", "species", "value", "correction") == [
        ("Ala", "ALA", 0.5, "partial"),
        ("Ala M-57", "ALA", 1, "partial"),
    ]


def test_the_isocor_sample(data):
    path = data / "formats/isocor/isocor_result_semicolon.csv"
    options = {"samples": {"110419_T0_Cont_1_2": 0, "110419_T48_AB_3_61": 48}, "sd": 0.01}
    with pytest.raises(iso.InputError, match="does not record whether IsoCor corrected"):
        iso.read_isocor(path, **options)
    with pytest.raises(iso.InputError, match="use read_isocor"):
        iso.read_measurements(path)
    table = iso.read_isocor(path, correction="full", **options)
    raw = pd.read_csv(path, sep=";")
    np.testing.assert_allclose(table["value"], raw["isotopologue_fraction"], rtol=1e-12)
    assert table["mass"].tolist() == raw["isotopologue"].tolist()
    assert table.groupby("time").size().to_dict() == {0: 118, 48: 118}


def test_the_accucor_sample(data):
    path = data / "formats/accucor/C_Sample_Input_Simple_corrected.xlsx"
    samples = {f"{group}12_{n}": {"time": 12, "experiment": group} for group in "ADR" for n in "123"}
    table = iso.read_accucor(path, samples=samples, sd=0.01)
    raw = pd.read_excel(path, "Normalized").set_index(["Compound", "C_Label"])
    wide = table.pivot(index=["species", "mass"], columns="replicate", values="value")
    np.testing.assert_array_equal(wide.loc[raw.index, raw.columns], raw)
    assert set(table["correction"]) == {"full"}
    with pytest.raises(iso.InputError, match="intensities, not fractions"):
        iso.read_accucor(path, samples=samples, sd=0.01, sheet="Corrected")


def test_the_inca_toy_tables(data):
    folder = data / "formats/inca/toy_set"
    with pytest.raises(iso.InputError, match="give time = inf"):
        iso.read_measurements(folder / "ms_measurements.csv")
    table = iso.read_measurements(folder / "ms_measurements.csv", time=math.inf)
    raw = pd.read_csv(folder / "ms_measurements.csv")
    assert rows(table, "experiment", "mass", "value", "sd") == rows(
        raw, "experiment_id", "mass_isotope", "intensity", "intensity_std_error"
    )
    assert set(table["atoms"]) == {"1,2,3"}
    rates = iso.read_measurements(folder / "flux_measurements.csv")
    assert rows(rates, "species", "kind", "value", "sd") == [("R1", "rate", 10, 1e-5)]
    # Its two columns of shares disagree.
    with pytest.raises(iso.InputError, match="'ratio' and 'enrichment' could each be"):
        iso.read_tracers(folder / "tracers.csv")
    tracer = iso.read_tracers(folder / "tracers.csv", columns={"share": "ratio"})["exp2"]
    assert tracer == iso.Tracer({"A": {"unlabelled": "rest", "1,2-13C": {"share": 0.5, "purity": 0.95}}})


def test_tracer_tables(write):
    header = "experiment_id,met_id,tracer_id,atom_ids,atom_mdv,enrichment\n"
    tracers = iso.read_tracers(write(header + 'a,G,x,[1],"[0.01,0.99]",0.8\na,G,y,"[1, 2]","[0,1]",0.2\n'))
    assert tracers == {
        "a": iso.Tracer({"G": {"unlabelled": "rest", "1-13C": {"share": 0.8, "purity": 0.99}, "1,2-13C": 0.2}})
    }
    with pytest.raises(iso.InputError, match=r"line 2.*not a pure 13C"):
        iso.read_tracers(write(header + 'a,G,[2-15N]G,[1],"[0,1]",1\n'))
