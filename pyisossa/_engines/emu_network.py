"""Elementary metabolite units (Antoniewicz, Kelleher and Stephanopoulos, 2007), traced back from the probes.

A unit is a species with a weight on some of its atoms, as a probe is, so the same tracing serves nominal
masses, masses by element and isotopomers.
"""

from collections import defaultdict
from collections.abc import Sequence

from pyisossa._engines.interface import TooLargeError
from pyisossa._engines.probe import Probe, Shape, outcomes
from pyisossa._model.isotopes import STATES
from pyisossa._model.network import Network

MAX_NODES = 100_000
MAX_OUTCOMES_IN_ALL = 4_000_000

Unit = tuple[int, tuple[tuple[int, int], ...]]  # species, and (atom, weight) in rising order of atom
Link = tuple[tuple[int, float], ...]  # (step, coefficient)


class EmuNetwork:
    """Nodes are numbered as they are found. Each is a unit of a pool, a unit of an input, or a product.

    `sources[node]` gives, for a pool's unit, the link from each node that feeds it.
    `factors[node]` gives the two nodes that a product convolves.
    """

    def __init__(self, network: Network, probes: Sequence[Probe]) -> None:
        self._network = network
        self._states = [[STATES[element] for element in species.elements] for species in network.species]
        self.shapes: list[Shape] = []
        self.units: dict[Unit, int] = {}
        self.sources: dict[int, dict[int, Link]] = {}
        self.factors: dict[int, tuple[int, int]] = {}
        self._products: dict[tuple[int, int], int] = {}
        self._pending: list[Unit] = []
        self._outcomes = 0
        makers = defaultdict(list)
        for number, step in enumerate(network.steps):
            for product in step.products:
                makers[product.species].append((((number, product.coefficient),), step.reactants, product.origins))
        self.probed = [
            self._unit((probe.species, tuple((atom, w) for atom, w in enumerate(probe.weights) if w)))
            for probe in probes
        ]
        for unit in self._pending:
            node = self.units[unit]
            links = self.sources[node] = {}
            for link, reactants, origins in makers[unit[0]]:
                pieces: dict[int, list[tuple[int, int]]] = {}
                for atom, weight in unit[1]:
                    reactant, origin = origins[atom]
                    pieces.setdefault(reactant, []).append((origin, weight))
                parts = [self._unit((reactants[r].species, tuple(sorted(atoms)))) for r, atoms in pieces.items()]
                source = parts[0] if len(parts) == 1 else self._product(sorted(parts))
                if source != node:  # a unit that feeds itself changes nothing
                    links[source] = links.get(source, ()) + link

    def _node(self, shape: Shape) -> int:
        self.shapes.append(shape)
        self._outcomes += len(outcomes(shape))
        if len(self.shapes) > MAX_NODES or self._outcomes > MAX_OUTCOMES_IN_ALL:
            raise TooLargeError(
                f"these fragments need over {MAX_NODES:,} elementary units or {MAX_OUTCOMES_IN_ALL:,} unknowns; "
                'name fewer or smaller fragments with `measured`, or use method="ssa"'
            )
        return len(self.shapes) - 1

    def _unit(self, unit: Unit) -> int:
        node = self.units.get(unit)
        if node is None:
            states = self._states[unit[0]]
            node = self.units[unit] = self._node(tuple(sorted([(w, states[atom]) for atom, w in unit[1]])))
            if unit[0] < self._network.n_pools:
                self._pending.append(unit)
        return node

    def _product(self, parts: Sequence[int]) -> int:
        node = parts[0]
        for other in parts[1:]:
            pair = (node, other)
            if pair not in self._products:
                self._products[pair] = self._node(tuple(sorted(self.shapes[node] + self.shapes[other])))
                self.factors[self._products[pair]] = pair
            node = self._products[pair]
        return node
