"""The real studies as problems, for tests and benchmarks."""

import numpy as np
import pandas as pd

import pyisossa as iso

# Millard et al. 2021 (eLife 10:e63661).
ACETATE_VALUES = {
    "Vg": 5557.64, "Kig": 36.6776, "Y": 9.980426e-5, "Kis": 2.326165, "Va": 336940.0,
    "Vs": 740859.9, "Kms": 24.75918, "Vp": 9565522.0, "Vt": 480034.6, "Kt": 33.15358,
}  # fmt: skip
ACETATE_INTERVALS = {
    "Vg": (5271, 5918), "Kig": (30.85, 46.91), "Y": (9.552e-5, 1.0453e-4), "Kis": (1.75, 3.44), "Va": (2.81e5, 5.47e5),
}  # fmt: skip
# Unlabelled acetate in the medium, glucose and biomass at t = 0.
ACETATE_CULTURES = {
    1: (0.920002, 12.899997, 0.07),
    10: (9.003972, 14.192231, 0.0671371),
    30: (30.244809, 12.500003, 0.0722662),
}
LABELLED_ACETATE = 0.0099888


def acetate_model(inhibited=("uptake", "sink")):
    brake = {"uptake": " / (1 + [Ace_out] / Kig)", "sink": " / (1 + [Ace_out] / Kis)"}
    brake = {name: text if name in inhibited else "" for name, text in brake.items()}
    return iso.Model(
        external=["glucose"],
        reactions={
            "uptake": {"equation": "glucose (a) -> 1.4 AcCoA (a)", "rate": "Vg * Glc / (0.02 + Glc)" + brake["uptake"]},
            "sink": {"equation": "AcCoA (a) ->", "rate": "Vs * [AcCoA] / ([AcCoA] + Kms)" + brake["sink"]},
            "pta": {
                "equation": "AcCoA (a) <=> AcP (a)",
                "rate": "Vp * [AcCoA] * Pi / (0.2 * 2.6) / Dp",
                "reverse_rate": "Vp * [AcP] * CoA / 0.0281 / (0.2 * 2.6) / Dp",
            },
            "ack": {
                "equation": "AcP (a) <=> Ace (a)",
                "rate": "Va * [AcP] * ADP / Da",
                "reverse_rate": "Va * [Ace] * ATP / 174 / Da",
            },
            "trp": {
                "equation": "Ace (a) <=> Ace_out (a)",
                "rate": "Vt * [Ace] / (Kt + [Ace] + [Ace_out])",
                "reverse_rate": "Vt * [Ace_out] / (Kt + [Ace] + [Ace_out])",
            },
        },
        definitions={
            "Pi": 10, "CoA": 1.22, "ADP": 0.606, "ATP": 2.4,
            "Dp": "1 + [AcCoA]/0.2 + Pi/2.6 + [AcP]/0.2 + CoA/0.029 + [AcCoA]*Pi/(0.2*2.6) + [AcP]*CoA/(0.7*0.029)",
            "Da": "(1 + [AcP]/0.16 + [Ace]/7) * (1 + ADP/0.5 + ATP/0.07) * 0.16 * 0.5",
        },
        variables={
            "X": {"initial": 0.07, "rate": "Y * X * sink"},
            "Glc": {"initial": 12.9, "rate": "-0.00177 * X * uptake"},
        },
        compartments={"medium": {"volume": "1 / (0.00177 * X)", "species": ["Ace_out"]}},
        pools={"AcCoA": 1.47, "AcP": 9.85140, "Ace": 0.957488, "Ace_out": 1.0},
        parameters=ACETATE_VALUES,
    )  # fmt: skip


def acetate_experiments(data):
    """Each culture fits its own initial acetate, glucose and biomass."""
    tracer = iso.Tracer(
        {"glucose": "1"},
        initial={
            "AcCoA": {"1": 0.01 / 1.47, "0": "rest"},
            "Ace_out": {"1": f"{LABELLED_ACETATE} / [Ace_out]", "0": "rest"},
        },
    )
    columns = {
        "Ace": ("Ace_out", "concentration", 25),
        "X": ("X", "concentration", 500),
        "Glc": ("Glc", "concentration", 4),
        "Ace_enr": ("Ace", "enrichment", 1100),
    }
    experiments = []
    for culture, (acetate, glucose, biomass) in ACETATE_CULTURES.items():
        wide = pd.read_csv(data / "acetate" / f"data_{culture}mM.txt", sep="\t")
        table = pd.concat(
            pd.DataFrame(
                {"species": name, "kind": kind, "time": wide["time"], "value": wide[column], "sd": weight**-0.5}
            )
            for column, (name, kind, weight) in columns.items()
        )
        initial = {"Ace_out.pool": acetate + LABELLED_ACETATE, "Glc.initial": glucose, "X.initial": biomass}
        experiments.append(iso.Experiment(tracer, table, name=f"{culture} mM", parameters=initial, own=list(initial)))
    return experiments


def acetate_problem(data, inhibited=("uptake", "sink")):
    unused = {constant for name, constant in (("uptake", "Kig"), ("sink", "Kis")) if name not in inhibited}
    free = [name for name in ACETATE_VALUES if name not in unused]
    return iso.Problem(acetate_model(inhibited), acetate_experiments(data), free=free)


def fibroblast_model(data):
    """Copeland et al. (doi 10.1101/2020.09.21.306464), at the published fluxes and pools."""
    folder = data / "fibroblast"
    equations = pd.read_csv(folder / "reactions.csv").set_index("name")["equation"].to_dict()
    equations["BIOMASS"] = pd.read_csv(folder / "oneway_fluxes.csv").set_index("id")["equation"]["BIOMASS.f"]
    species = pd.read_csv(folder / "pools.csv").set_index("id")
    is_pool = (species["role"] == "int") & (species["balanced"] == 1)
    published = pd.read_csv(folder / "parameters.csv")
    published = published[published["type"].str.endswith("flux") & (published["free"] == 1)]
    names = published["id"].str.replace(" net", "").str.replace(" exch", ".exchange")
    return iso.Model(
        reactions=equations,
        pools=species["value"][is_pool].to_dict(),
        external=list(species.index[~is_pool]),
        symmetric={"SUC": "dcba", "FUM": "dcba"},
        constraints=["sPYR = 1"],
        fluxes=dict(zip(names, published["value"], strict=True)),
    )


def fibroblast_problem(data, scale=True):
    tracers = {
        "[1,2-13C2]GLC": iso.Tracer({"GLC.x": "1,2-13C2"}, purity=0.99),
        "[U-13C6]GLC": iso.Tracer({"GLC.x": "U-13C6"}, purity=0.99),
        "[U-13C5]GLN": iso.Tracer({"GLN.x": "U-13C5"}, purity=0.994),
    }
    raw = pd.read_csv(data / "fibroblast" / "residuals.csv")
    table = raw.assign(
        species=raw["id"].replace({"PYR": "PYR.ms"}),
        kind=raw["type"].map({"Flux": "rate", "MS": "fraction"}),
        time=raw["time_h"],
        mass=raw["peak"],
        value=raw["data"],
    )
    experiments = [
        iso.Experiment(tracer, table[table["experiment"] == name], name=name, scale=scale, correction="full")
        for name, tracer in tracers.items()
    ]
    return iso.Problem(fibroblast_model(data), experiments)


FLUXML_CASES = [
    ("tca", "stat"),
    ("ppp", "stat"),
    ("ecoli_level_1", "default"),
    ("ecoli_level_3", "default"),
    ("ppp", "inst_na"),
    ("Syn", "a"),
    ("ecoli_level_2", "default"),
]


def fluxml_reference(data, name, configuration):
    table = pd.read_csv(data / "fluxml" / f"{name}.{configuration}.values.csv", dtype={"mass_shift": str})
    masses = table["mass_shift"].str.replace(r"(\d+) (\d+)", r"C\1N\2", regex=True)
    return table.assign(id=table["measurement_id"], mass=masses).set_index(["id", "time", "mass"])["value"]


def fluxml_error(predicted, data, name, configuration):
    """The largest gap between a table of predictions and the reference values."""
    reference = fluxml_reference(data, name, configuration)
    ours = predicted.assign(mass=predicted["mass"].map(str).str.removesuffix(".0")).set_index(["id", "time", "mass"])
    return float(np.abs(ours["value"].loc[reference.index].to_numpy() - reference.to_numpy()).max())
