"""What users of flux tools trip over, each from the files on."""

import math

import pytest
from small_study import write_study

import pyisossa as iso

REACTIONS = """\
feed: S.x (abc) -> A.c (abc)
dilute: U.x (abc) -> A.m (abc)
move: A.c (abc) -> A.m (abc)
join: A.m (abc) + A.m (def) -> H (abcdef)
drain: H (abcdef) ->
"""


@pytest.fixture
def study(tmp_path):
    """At the stationary state A.c is labelled like the tracer, and half of A.m is."""

    def study(rows, tracer="", experiment="", data=", time = inf", header="species,mass,value,sd", free='["dilute"]'):
        problem = f"""
            free = {free}
            model = {{ file = "reactions.csv", fluxes = {{ feed = 1, dilute = 1 }} }}
            data = {{ file = "data.csv" {data} }}
            [experiments.only]
            tracer = {{ S.x = "U-13C3" {tracer} }}
            {experiment}
        """
        return iso.read_problem(write_study(tmp_path, problem, reactions=REACTIONS, data="\n".join([header, *rows])))

    return study


def fitted(problem):
    return problem.predict()["fitted"].tolist()


def test_a_missing_peak_is_not_a_zero(study):
    problem = study(["A.m,0,0.5,0.01", "A.m,1,0,0.01", "A.m,2,n.d.,", "A.m,3,,0.01"])
    assert problem.predict()["mass"].tolist() == [0, 1]
    assert problem.residuals(problem.start) == pytest.approx([0, 0], abs=1e-6)


def test_a_distribution_of_zeros_is_missing(study):
    problem = study(["A.c,3,1,0.01", *(f"A.m,{mass},0,0.01" for mass in range(4))])
    assert problem.predict()["species"].tolist() == ["A.c"]


@pytest.mark.parametrize("values", [(0.25, 0, 0, 0.5), (1 / 3, 0, 0, 2 / 3)], ids=["of all peaks", "of the four"])
def test_only_m0_to_m3_of_a_longer_molecule(study, values):
    problem = study([f"H,{mass},{value},0.01" for mass, value in enumerate(values)])
    assert fitted(problem) == pytest.approx(values, abs=1e-6)


def test_purity_is_not_natural_abundance(study):
    problem = study(["A.c,3,0.97,0.01", "A.m,1,0.001,0.01"], tracer=", purity = 0.99")
    assert fitted(problem) == pytest.approx([0.970299, 0.5 * 3 * 0.99 * 0.01**2], abs=1e-7)


def test_corrected_data_are_not_corrected_twice(study):
    export = {"header": "Compound,C_Label,s1", "data": ', format = "accucor", samples = { s1 = inf }, sd = 0.01'}
    with pytest.raises(iso.InputError, match="counted twice"):
        study(["A.m,0,0.5", "A.m,3,0.5"], tracer=", natural_abundance = true", **export)


def test_correction_is_never_guessed(study):
    with pytest.raises(iso.InputError, match="say how far natural abundance was removed"):
        study(["A.m,0,0.5,0.01"], tracer=", natural_abundance = true")
    with pytest.raises(iso.InputError, match="still hold natural abundance"):
        study(["A.m,0,0.5,0.01"], experiment='correction = "partial"')


def test_a_standard_deviation_of_zero(study):
    with pytest.raises(iso.InputError, match="sd_floor"):
        study(["A.m,0,0.4,0"])
    problem = study(["A.m,0,0.4,0"], experiment="sd_floor = 0.01")
    assert problem.residuals(problem.start) == pytest.approx([10])


def test_names_that_differ_from_the_models(study):
    with pytest.raises(iso.InputError, match=r"unknown .*'a_m'; did you mean 'A\.m'"):
        study(["a_m,0,0.5,0.01"])
    assert fitted(study(["a_m,0,0.4,0.01"], data=', time = inf, names = { a_m = "A.m" }')) == pytest.approx([0.5])


def test_species_that_are_measured_together(study):
    assert fitted(study(["A,3,0.7,0.01"], data=', time = inf, names = { A = "A.c + A.m" }')) == pytest.approx([0.75])
    assert fitted(study(["A,3,0.7,0.01"], experiment="pooled.A = { A.c = 0.2, A.m = 0.8 }")) == pytest.approx([0.6])


def test_nothing_sets_the_absolute_flux_scale(study):
    options = {"header": "species,mass,value,sd,kind", "free": '["feed", "dilute"]'}
    labelling = ["A.m,0,0.25,0.01,", "A.m,3,0.75,0.01,", "H,6,0.5625,0.01,"]
    fit = study(labelling, **options).fit()
    assert fit.parameters["feed.net"] / fit.parameters["dilute.net"] == pytest.approx(3, rel=1e-3)
    assert not fit.intervals()["determined"].any()
    assert fit.intervals().loc["feed.net", "upper"] == math.inf
    assert set(fit.undetermined()["parameters"].item().split(", ")) == {"feed.net", "dilute.net"}
    scaled = study([*labelling, "feed,,6,0.1,rate"], **options).fit()
    assert scaled.intervals()["determined"].all()
    assert scaled.parameters["dilute.net"] == pytest.approx(2, rel=1e-3)
