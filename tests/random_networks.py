"""Seeded random dynamic models and tracers that use every feature, for checking the engines against each other.

`random_case(seed)` gives a model and a tracer. Pools are of order 1 and turn over in about a unit of time, so
`TIMES` covers the transient. Every pool is fed and drained, so none runs dry or grows without bound.
"""

import string

import numpy as np

import pyisossa as iso

TIMES = [0.0, 0.4, 1.0, 1.7, 3.0]


class _Builder:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.elements, self.pools, self.reactions, self.parameters = {}, {}, {}, {}

    def number(self, low=0.5, high=1.5):
        return round(float(self.rng.uniform(low, high)), 3)

    def constant(self, low=0.5, high=1.5):
        name = f"k{len(self.parameters)}"
        self.parameters[name] = self.number(low, high)
        return name

    def pick(self, items):
        return items[self.rng.integers(len(items))]

    def pool(self, elements, size=None):
        name = f"M{len(self.pools)}"
        self.elements[name] = "".join(elements)
        self.pools[name] = self.number() if size is None else size
        return name

    def rate(self, *pools):
        """A rate law that vanishes with each of its pools."""
        factors = ["1", "1", "(1 + 0.5 * sin(3 * t))", "(2 if 0.6 <= t < 0.9 else 1)", "boost", "X", "[ATP]"]
        laws = [self.pick([f"[{name}]", f"[{name}]", f"2 * [{name}] / (1 + [{name}])"]) for name in pools]
        return " * ".join([self.constant(), self.pick(factors), *laws])

    def add(self, equation, **rates):
        self.reactions[f"r{len(self.reactions)}"] = {"equation": equation, **rates}

    def rearrange(self, reactants, n_products, reversible):
        """Shuffle the reactants' atoms into new pools."""
        letters = iter(string.ascii_letters)
        maps = [[(next(letters), element) for element in self.elements[name]] for name in reactants]
        atoms = [atom for atoms in maps for atom in atoms]
        groups = [group for group in np.array_split(self.rng.permutation(len(atoms)), n_products) if len(group)]
        made = [[atoms[number] for number in group] for group in groups]
        products = [self.pool(element for _, element in group) for group in made]
        left, right = (
            " + ".join(f"{name} ({''.join(a for a, _ in group)})" for name, group in zip(*side, strict=True))
            for side in ((reactants, maps), (products, made))
        )
        if reversible:
            self.add(f"{left} <=> {right}", rate=self.rate(*reactants), reverse_rate=self.rate(*products))
        else:
            self.add(f"{left} -> {right}", rate=self.rate(*reactants))
        return products


def random_case(seed, extra_steps=3):
    """A model of about 15 + `extra_steps` pools with at most 6 atoms each, and a tracer for it."""
    b = _Builder(seed)
    heavy = b.pick(["O", "O", "S"])
    b.elements |= {"FEED": "CCCN", "WATER": "H" + heavy}
    feed, water = b.pool("CCCN"), b.pool("H" + heavy)
    b.add(
        f"FEED (abcd) -> {feed} ({b.pick(['abcd', 'cbad', 'bacd'])})", rate=f"{b.constant(2, 3)} * (1 + 0.3 * cos(t))"
    )
    b.add(f"WATER (ab) -> {water} (ab)", rate=b.constant(1.5, 2.5))
    b.add("-> ATP", rate=b.constant())
    b.add("ATP ->", mass_action=b.constant())

    # The same species twice, a symmetric product, and a species without atoms.
    pair, amine, single = b.pool("CC"), b.pool("CN"), b.pool("C", size=0.0)
    b.add(f"{feed} (abcd) + ATP -> {pair} (ab) + {amine} (cd)", mass_action=b.constant())
    dimer = b.pool("CCCC")
    b.add(f"{pair} (ab) + {pair} (cd) <=> {dimer} (abcd)", mass_action=[b.constant(), b.constant()])
    # A pool on both sides, a pool that starts empty, and a flux that changes sign.
    b.add(f"{pair} (ab) + {amine} (cd) -> {pair} (bc) + {amine} (ad)", rate=b.rate(pair, amine))
    b.add(f"{dimer} (abcd) -> {single} (a) + WASTE (bcd)", rate=b.rate(dimer))
    twin = b.pool("CC")
    net = f"{b.constant()} * ([{pair}] * (1.2 + sin(4 * t)) - [{twin}])"
    b.add(f"{pair} (ab) <=> {twin} (ba)", net=net, exchange=f"0.3 * [{pair}] * [{twin}]")
    # Fractional and double coefficients, and a label that is copied without being used up.
    lump, copy = b.pool("CCN"), b.pool("NC")
    fraction = b.number(0.2, 0.8)
    b.add(f"{fraction} {twin} (ab) + 2 {amine} (cd) -> 1.5 {lump} (acd)", rate=f"0.4 * {b.rate(twin, amine)}")
    b.add(f"0 {amine} (ab) -> {copy} (ba)", rate=b.constant())
    # Three reactants, then rearrangements at random.
    b.rearrange([single, water, twin], 1, reversible=False)
    for _ in range(extra_steps):
        small = [name for name in b.pools if len(b.elements[name]) <= 3 and name != single]
        reactants = [b.pick(small), b.pick(small)] if b.rng.random() < 0.6 else [b.pick(list(b.pools))]
        b.rearrange(reactants, int(b.rng.integers(1, 4)), reversible=b.rng.random() < 0.6)
    for name in b.pools:
        b.add(f"{name} ({string.ascii_letters[: len(b.elements[name])]}) ->", rate=f"{b.constant(0.2, 0.6)} * [{name}]")

    model = iso.Model(
        reactions=b.reactions,
        pools=b.pools | {"ATP": b.number()},
        external=["FEED", "WATER", "WASTE"],
        elements=b.elements,
        symmetric={dimer: "dcba"},
        parameters=b.parameters | {"mu": b.number(0.1, 0.3), "enriched": b.number(0.3, 0.6)},
        definitions={"boost": f"1 + 0.5 * tanh([{feed}] - 1)"},
        variables={"X": {"initial": b.number(0.8, 1.2), "rate": f"mu * X * [{feed}] / (1 + [{feed}])"}},
        compartments={
            "growing": {"volume": "X", "species": [lump]},
            "pulsing": {"volume": "1 + 0.3 * sin(2 * t)", "species": [copy]},
            "fixed": {"volume": b.number(0.6, 2), "species": [twin]},
        },
    )
    share = b.number(0.2, 0.5)
    tracer = iso.Tracer(
        {
            "FEED": {"1-13C": share, "U-13C3-15N1": {"share": 0.3, "purity": 0.9}, "unlabelled": "rest"},
            "WATER": {"12": "enriched * (1 - exp(-2 * t))", "01": 0.2, "unlabelled": "rest"},
        },
        purity=b.number(0.95, 1.0),
        natural_abundance=bool(b.rng.random() < 0.7),
        initial={pair: {"10": 0.3, "unlabelled": "rest"}, dimer: {"1100": 0.5, "0000": 0.5}},
        switches={b.number(1.1, 1.6): {"FEED": {"0110": 0.6, "unlabelled": 0.4}}, 2.2: {"FEED": "unlabelled"}},
    )
    return model, tracer


def labelled_pools(model):
    return [species.name for species in model.network.species if species.is_pool and species.elements]
