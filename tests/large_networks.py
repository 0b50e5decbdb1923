"""Variations on the paper's network that are large in reactions or in atoms."""

import re

import numpy as np

import pyisossa as iso

SHARED = ("GAP", "F6P", "R5P")


def tissue(cells, seed=0):
    """A row of cells, each with the paper's 15 reactions at its own rates, that swap three sugars with the next."""
    rng = np.random.default_rng(seed)
    one = iso.examples.ppp_model().to_dict()
    names = re.compile(r"\b(" + "|".join([*one["pools"], *one["parameters"]]) + r")\b")
    reactions, pools, parameters = {}, {}, {}
    for cell in range(cells):
        for name, reaction in one["reactions"].items():
            reactions[f"{name}_{cell}"] = {key: names.sub(rf"\1_{cell}", text) for key, text in reaction.items()}
        pools |= {f"{name}_{cell}": size * rng.uniform(0.5, 2) for name, size in one["pools"].items()}
        parameters |= {f"{name}_{cell}": value * rng.uniform(0.5, 2) for name, value in one["parameters"].items()}
        for sugar in SHARED if cell else ():
            atoms = "abcdef"[: {"GAP": 3, "F6P": 6, "R5P": 5}[sugar]]
            equation = f"{sugar}_{cell - 1} ({atoms}) <=> {sugar}_{cell} ({atoms})"
            reactions[f"swap_{sugar}_{cell}"] = {"equation": equation, "mass_action": [0.3, 0.3]}
    return iso.Model(reactions=reactions, pools=pools, parameters=parameters, external=["GLU"])


def with_hydrogens():
    """Two hydrogens on every carbon, which follow it: C H H C H H ..., up to 21 atoms a molecule."""
    model = iso.examples.ppp_model()
    keys = model.to_dict()
    for reaction in keys["reactions"].values():
        reaction["equation"] = re.sub(
            r"\((\w+)\)", lambda map_: f"({' '.join(f'{a} {a}1 {a}2' for a in map_[1])})", reaction["equation"]
        )
    return iso.Model(
        **keys, elements={species.name: "CHH" * len(species.elements) for species in model.network.species}
    )


CARBON_AND_HYDROGEN = iso.Tracer({"GLU": {"1-13C": 0.3, "2-13C": 0.3, "1,2,11,12-2H4": 0.4}})
