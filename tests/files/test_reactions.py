"""Reaction lists in INCA's notation."""

import math

import openpyxl
import pytest

import pyisossa as iso

EQUATIONS = ["A.x (ab) -> 3PG (ab)", "3PG (C1:a C2:b) <-> B.m (C1:b C2:a)", "2*B.m -> P.ext"]
EXPECTED = ["A.x (ab) -> 3PG (ab)", "3PG (ab) <=> B.m (ba)", "2.0 B.m -> P.ext"]


def lines(template, head=""):
    return head + "".join(template.format(n=n, equation=equation) + "\n" for n, equation in enumerate(EQUATIONS, 1))


def read(tmp_path, content, **options):
    (tmp_path / "list.txt").write_text(content)
    return iso.read_reactions(tmp_path / "list.txt", **options)


def equations(model):
    return {name: reaction["equation"] for name, reaction in model.to_dict()["reactions"].items()}


LISTS = {
    "bare": lines("{equation}").replace("\n3PG", "\n\n% glycolysis\n3PG"),
    "named": lines("R{n}: {equation}", "# my network: A -> P\n"),
    "tabs without a header": lines("R{n}\t{equation}"),
    "a table": lines("{n},R{n},{equation},glycolysis", "Table S1\nindex,Name,Equations (atoms),pathway\nUptake,,,\n"),
    "the name last": lines("{equation};R{n}", "Formula;ID\n"),
    "with and without atoms": lines("R{n},X -> Y,{equation}", "id,reaction,atom map\n"),
}


@pytest.mark.parametrize("content", LISTS.values(), ids=LISTS)
def test_lists(tmp_path, content):
    model = read(tmp_path, content)
    assert equations(model) == dict(zip(["R1", "R2", "R3"], EXPECTED, strict=True))
    assert model.external == ("A.x", "P.ext")
    assert model.balanced


def test_excel(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Network"], [], ["Reaction ID", "Equation"], *zip("uvw", EQUATIONS, strict=True)]:
        book.active.append(row)
    book.save(tmp_path / "list.xlsx")
    assert equations(iso.read_reactions(tmp_path / "list.xlsx")) == dict(zip("uvw", EXPECTED, strict=True))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lines("R{n},{equation}", "id,equation\nR0,A.x to 3PG\n"), "line 2.*one arrow"),
        (lines("{equation}", "A.x (ab) > 3PG (ab)\n"), "line 1.*one arrow"),
        (lines("R{n},{equation}") + "R4,B.m gives P\n", "line 4.*one arrow"),
        (lines("R{n},{equation}") + "B.m -> P.ext,\n", "line 4"),
        (lines("R,{equation}"), "a second reaction is called R"),
        ("id,equation\n", "has no reaction"),
    ],
)
def test_no_reaction_is_lost_in_silence(tmp_path, content, message):
    with pytest.raises(iso.InputError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("extra", "message", "remedy"),
    [
        ("B.m -> ALA", "ALA cannot balance, being made but never used", {"reactions": {"biomass": "ALA ->"}}),
        ("CO2 + B.m -> P.ext", "CO2 cannot balance, being used but never made", {"external": ["CO2"]}),
        ("B.m (ab) <-> LAC (ab)", "LAC cannot balance, being in one reversible", {"pools": {"LAC": 5}}),
        ("B.m -> NAD\nNAD <-> NADH\nNADH -> NAD", "R4 can carry no flux while NAD, NADH must", {"external": ["NAD"]}),
    ],
)
def test_what_cannot_balance_is_named(tmp_path, extra, message, remedy):
    content = lines("{equation}") + extra
    with pytest.raises(iso.InputError, match=message):
        read(tmp_path, content)
    assert read(tmp_path, content, **remedy).balanced


def test_a_misspelt_external_species(tmp_path):
    with pytest.raises(iso.InputError, match=r"did you mean 'P\.ext'"):
        read(tmp_path, lines("{equation}"), external=["P.ex"])


def test_symmetry_in_the_text_or_alongside(tmp_path):
    plain = "A.x (ab) -> S (ab)\nS (ab) -> P.x (ab)\n"
    halves = plain.replace("-> S (ab)", "-> 0.5*S (ab) + 0.5*S (ba)")
    for content, keys, expected in [(plain, {}, 1), (halves, {}, 0.5), (plain, {"symmetric": {"S": "ba"}}, 0.5)]:
        model = read(tmp_path, content, fluxes={"R1": 1}, **keys)
        assert iso.simulate(model, iso.Tracer({"A.x": "10"}), [math.inf]).mid("S", [1])["m1"].item() == pytest.approx(
            expected
        )


def test_a_model_is_written_as_toml(tmp_path):
    model = read(tmp_path, lines("{equation}"), fluxes={"R1": 4}, pools={"B.m": 0.5})
    iso.write_model(model, tmp_path / "model.toml")
    again = iso.read_model(tmp_path / "model.toml")
    assert equations(again) == equations(model)
    assert again.parameters == model.parameters


def test_the_toy_sample_gives_the_published_labelling(data):
    path = data / "formats/inca/toy_set/reactions.csv"
    with pytest.raises(iso.InputError, match="E, F cannot balance"):
        iso.read_reactions(path)
    fluxes = {"R1": 100, "R3": 20, "R2.exchange": 50}
    model = iso.read_reactions(path, external=["A", "E", "F"], fluxes=fluxes)
    measured = iso.read_measurements(
        path.with_name("ms_measurements.csv"), select={"experiment_id": "exp1"}, time=math.inf
    )
    simulated = iso.simulate(model, iso.Tracer({"A": "2-13C"}), [math.inf]).mid("D").iloc[0]
    assert simulated.tolist() == pytest.approx(measured["value"].tolist(), abs=1e-4)


def test_the_cnecator_sample_lacks_its_biomass_reaction(data):
    path = data / "formats/inca/cnecator_reactions.tsv"
    with pytest.raises(iso.InputError, match=r"GLU, PRO, .* PHB_B cannot balance.*biomass"):
        iso.read_reactions(path)
    sinks = "GLU PRO ARG ASP ALA SER CYS GL THR MET LYS VAL LEU ILE PHE TYR TRP HIS"
    model = iso.read_reactions(
        path, external=["CO2", "PHB_B"], reactions={"growth": sinks.replace(" ", " + ").replace("GL ", "3 GL ") + " ->"}
    )
    assert len(model.reactions) == 75
    assert equations(model)["R20"] == "AKG (abcde) -> 0.5 SUCOA (bcde) + 0.5 SUCOA (edcb) + CO2 (a)"
