import math

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom
from studies import acetate_problem, fibroblast_problem

import pyisossa as iso

MODEL = iso.Model(
    reactions={"a": "S (abc) -> A (abc)", "a_out": "A (abc) ->", "b": "U (abc) -> B (abc)", "b_out": "B (abc) ->"},
    pools={"A": 1, "B": 3},
    external=["S", "U"],
    fluxes={"a": 2, "b": 1},
)
HALF = iso.Tracer({"S": {"110": 0.5, "000": 0.5}})


def spectrum(values, species="A", **more):
    return {"species": species, "time": math.inf, "mass": range(len(values)), "value": values, "sd": 0.01} | more


def problem(table, tracer=HALF, **options):
    return iso.Problem(MODEL, [iso.Experiment(tracer, table, **options)])


def predicted(*arguments, **options):
    return problem(*arguments, **options).predict()["fitted"].to_numpy()


def test_fragments():
    np.testing.assert_allclose(predicted(spectrum([0.4, 0.4, 0.1], atoms="2-3")), [0.5, 0.5, 0])


def test_pools_measured_together_are_weighted_by_their_size():
    np.testing.assert_allclose(predicted(spectrum([0.7, 0, 0.1], "A + B")), [0.875, 0, 0.125])
    np.testing.assert_allclose(
        predicted(spectrum([0.7, 0, 0.1], "P"), pooled={"P": {"A": 0.8, "B": 0.2}}), [0.6, 0, 0.4]
    )


def test_a_stagnant_share_dilutes_the_label_and_adds_to_the_concentration():
    table = {"species": "A", "time": math.inf, "value": 0.5, "sd": 0.1, "mass": [2, 2, 0, None, None, None]}
    table["kind"] = ["fraction", "amount", "amount", "concentration", "enrichment", "rate"]
    table["species"] = ["A"] * 5 + ["a_out"]
    np.testing.assert_allclose(predicted(table, stagnant={"A": 0.2}), [0.4, 0.5, 0.75, 1.25, 0.8 / 3, 2])


def test_a_scale_factor_is_the_weighted_least_squares_one():
    scaled = problem(spectrum([300, 5, 500], sd=[1, 1, 2]), scale=True)
    factor = (300 * 0.5 + 500 * 0.5 / 4) / (0.25 + 0.25 / 4)
    table = scaled.predict()
    np.testing.assert_allclose(table[["value", "fitted"]].T, [[0.5, 0, 0.5], [factor / 2, 0, factor / 2]])
    assert scaled.n_scale_factors == 1


def test_a_truncated_spectrum_is_renormalised_only_if_the_data_were():
    tracer = iso.Tracer({"S": {"000": 0.3, "100": 0.1, "111": 0.6}})
    np.testing.assert_allclose(predicted(spectrum([0.74, 0.26]), tracer), [0.75, 0.25])
    np.testing.assert_allclose(predicted(spectrum([0.31, 0.11]), tracer), [0.3, 0.1])


def test_missing_values_and_empty_spectra_are_dropped_and_replicates_kept():
    parts = [spectrum([0.5, np.nan, 0.4]), spectrum([0.0, 0.0, 0.0]), spectrum([0.5, 0.0, 0.45])]
    table = problem(pd.concat(map(pd.DataFrame, parts))).predict()
    assert table["measured"].tolist() == [0.5, 0.4, 0.5, 0.0, 0.45]
    assert table["replicate"].tolist() == [1, 1, 3, 3, 3]


def test_uncorrected_data_get_the_natural_isotopes_of_the_whole_ion():
    natural = iso.Tracer(natural_abundance=True)
    found = predicted(spectrum([0.8, 0.1, 0.01, 0, 0], formula="C10Cl"), natural, correction="none")
    carbon = binom.pmf(range(5), 10, 0.0107)
    np.testing.assert_allclose(found, np.convolve(carbon, [0.7576, 0, 0.2424])[:5], rtol=1e-9)


NATURAL = iso.Tracer({"S": "110"}, natural_abundance=True)


@pytest.mark.parametrize(
    ("table", "tracer", "options", "message"),
    [
        (spectrum([0.5, 0.4]), NATURAL, {}, "say how far natural abundance was removed"),
        (spectrum([0.5, 0.4]), NATURAL, {"correction": "full"}, "counted twice"),
        (spectrum([0.5, 0.4]), HALF, {"correction": "none"}, "tracer has none"),
        (spectrum([0.5, 0.4]), NATURAL, {"correction": "none"}, "needs the `formula`"),
        (spectrum([0.5, 0.4], correction="full"), NATURAL, {"correction": "none"}, "the table says"),
        (spectrum([0.9, 0.1], time=0), HALF, {}, "before the tracer is given"),
        (spectrum([0.5, 0.4], formula="C2H4"), NATURAL, {"correction": "none"}, "fewer C atoms"),
        (spectrum([0.5, 0.4], formula="Xx3"), NATURAL, {"correction": "none"}, "cannot read the formula"),
        (spectrum([0.5, 0.4], sd=0), HALF, {}, "sd_floor"),
        (spectrum([50, 40]), HALF, {}, "divide percentages"),
        (spectrum([0.1] * 5), HALF, {}, "mass 4 is more than"),
        (spectrum([0.5, 0.4], "a"), HALF, {}, "did you mean 'A'"),
        (spectrum([0.5, 0.4], "S"), HALF, {}, "S is external"),
        (spectrum([0.5, 0.4], atoms="3 4"), HALF, {}, "atoms from 1 to 3"),
        (spectrum([0.5, "n.d?"]), HALF, {}, "row 2, column value"),
        (spectrum([0.5, 0.4], experiment=["x", "y"]), HALF, {}, "its own rows"),
    ],
)
def test_mistakes_are_named(table, tracer, options, message):
    with pytest.raises(iso.InputError, match=message):
        problem(table, tracer, **options)


def test_a_floor_stands_in_for_a_zero_standard_deviation():
    assert problem(spectrum([0.5, 0.4], sd=[0, 0.05]), sd_floor=0.01).predict()["sd"].tolist() == [0.01, 0.05]


def test_constraints_become_bounds_and_inequalities():
    model = MODEL.replace(constraints=["a <= 5", "a + b <= 6", "B.pool = 3 * A.pool"])
    fitted = iso.Problem(model, [iso.Experiment(HALF, spectrum([0.5, 0.4], time=1))])
    assert fitted.names == ("a.net", "b.net", "A.pool")
    assert (fitted.lower.tolist(), fitted.upper.tolist()) == ([0, 0, 0], [5, math.inf, math.inf])
    assert [part.tolist() for part in fitted.inequalities] == [[[1, 1, 0]], [6]]
    values = dict(zip(fitted.parameter_names, fitted.parameter_values([4, 1, 2]), strict=True))
    assert (values["a_out.net"], values["B.pool"]) == (4, 6)


def test_acetate_at_the_published_values(data):
    study = acetate_problem(data)
    assert study.n_data == 152
    assert np.sum(study.residuals(study.start) ** 2) == pytest.approx(96.65, abs=0.1)


def test_fibroblast_at_the_published_values(data):
    study = fibroblast_problem(data)
    assert np.sum(study.residuals(study.start) ** 2) == pytest.approx(396.6, abs=2)
    unscaled = study.predict().eval("((value - measured) / sd) ** 2").sum()
    assert (unscaled, study.n_scale_factors) == (pytest.approx(631.8, abs=2), 94)


@pytest.mark.parametrize("stored", [np.float32, lambda value: float(f"{value:.4g}")])
def test_renormalising_does_not_hang_on_how_the_digits_were_stored(stored):
    tracer = iso.Tracer({"S": {"000": 0.31, "100": 0.013, "110": 0.1, "111": 0.577}})
    values = [stored(share / 0.423) for share in (0.31, 0.013, 0.1)]
    table = pd.concat([pd.DataFrame(spectrum(each)) for each in (values, [*values[:2], np.nan])])
    np.testing.assert_allclose(predicted(table, tracer), [*values, *values[:2]], atol=1e-4)
    np.testing.assert_allclose(predicted(table, tracer, renormalised=False)[:3], [0.31, 0.013, 0.1])


def test_an_experiment_can_own_a_dependent_flux_but_not_a_fixed_one():
    experiments = [iso.Experiment(HALF, spectrum([0.5, 0.4], time=1), name=name, own=["a_out"]) for name in "xy"]
    assert {"a_out.net[x]", "a_out.net[y]"} <= set(iso.Problem(MODEL, experiments).names)
    with pytest.raises(iso.InputError, match="a_out cannot be free"):
        iso.Problem(MODEL.replace(constraints=["a = 2"]), experiments)
