"""An EMU network and a system's mixtures, laid out for fortran/stiff/labels.f90."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pyisossa._engines.emu_network import EmuNetwork, Link, Unit
from pyisossa._engines.probe import Probe, Shape, distribution, outcomes
from pyisossa._engines.sparse import Factorisation
from pyisossa._kernels import Floats, Words, pack
from pyisossa._model.system import Component, System

LANES = 8  # directions carried together; the same as in fortran/stiff/vectors.f90
PLAIN_ALIGNMENT = 4


class EmuPlan(NamedTuple):
    words: Words
    numbers: Floats
    n_outcomes: int  # probed, for one tracer
    n_units: int
    n_operations: int  # multiply-adds in one factorisation and one solve


def plan_emu(system: System, probes: Sequence[Probe]) -> EmuPlan:
    return _Planner(system, EmuNetwork(system.network, probes)).plan()


@lru_cache(maxsize=1024)
def _pairs(left: Shape, right: Shape) -> NDArray[np.int64]:
    """(outcome of the product, of the left factor, of the right), from 1, sorted by the first."""
    sums = np.add.outer(outcomes(left), outcomes(right))
    result = np.searchsorted(outcomes(tuple(sorted(left + right))), sums)
    order = np.argsort(result, axis=None, kind="stable")
    return 1 + np.column_stack([result.ravel()[order], *np.divmod(order, sums.shape[1])])


class _Planner:
    def __init__(self, system: System, network: EmuNetwork) -> None:
        self.system = system
        self.network = network
        self.sizes = [len(outcomes(shape)) for shape in network.shapes]
        # Units of one shape form a block, which needs only blocks with fewer atoms.
        self.rows: dict[Shape, dict[int, dict[int, Link]]] = {s: {} for s in sorted(set(network.shapes), key=len)}
        for node, sources in network.sources.items():
            self.rows[network.shapes[node]][node] = sources
        self.factorisation = Factorisation(list(self.rows.values()), from_row_sums=True)
        self.inputs = [node for node in network.units.values() if node not in network.sources]
        self.plain, self.with_lanes = [0] * len(self.sizes), [0] * len(self.sizes)
        self.ends = []
        plain = with_lanes = 0
        for nodes in (self.factorisation.order, self.inputs, network.factors):
            for node in nodes:
                self.plain[node], self.with_lanes[node] = plain, with_lanes
                plain += self.sizes[node] + -self.sizes[node] % PLAIN_ALIGNMENT
                with_lanes += LANES * self.sizes[node]
            plain += -plain % LANES
            self.ends.append((plain, with_lanes))
        self.unit_of = {node: unit for unit, node in network.units.items()}
        self.numbers: list[ArrayLike] = []
        self.n_numbers = 0

    def plan(self) -> EmuPlan:
        network, order = self.network, self.factorisation.order
        links: dict[Link, int] = {}
        link_of = [0] * len(self.factorisation.columns)
        for node, sources in network.sources.items():
            slots = self.factorisation.slots[node]
            for source, link in sources.items():
                link_of[slots[source] - 1] = links.setdefault(link, len(links) + 1)
        self._store([coefficient for link in links for _, coefficient in link])
        first_size = len(self.system.network.steps) + 1
        probed = [
            (self.plain[node] + outcome, self.with_lanes[node] + LANES * outcome)
            for node in network.probed
            for outcome in range(self.sizes[node])
        ]
        words = pack(
            *self.factorisation.tables(self.plain, self.with_lanes),
            len(self.system.sources),
            len(links),
            self.ends,
            *self._blocks_and_products(),
            [first_size + self.unit_of[node][0] for node in order],
            link_of,
            [(number, step + 1) for link, number in links.items() for step, _ in link],
            *self._mixtures(),
            probed,
        )
        operations = self.factorisation.n_updates + sum(self.sizes[node] for node in self.factorisation.columns)
        return EmuPlan(words, np.concatenate([*self.numbers, [0.0]]), len(probed), len(order), operations)

    def _store(self, numbers: Sequence[float] | Floats) -> int:
        self.numbers.append(numbers)
        self.n_numbers += len(numbers)
        return self.n_numbers - len(numbers)

    def _blocks_and_products(self) -> list[ArrayLike]:
        shapes = self.network.shapes
        records = defaultdict(list)
        pairs = [np.empty((0, 3), dtype=np.int64)]
        spans: dict[tuple[Shape, Shape], tuple[int, int]] = {}
        n_pairs = 0
        for node, (left, right) in self.network.factors.items():
            key = (shapes[left], shapes[right])
            if key not in spans:
                pairs.append(_pairs(*key))
                spans[key] = (n_pairs + 1, n_pairs := n_pairs + len(pairs[-1]))
            offsets = [layout[each] for layout in (self.plain, self.with_lanes) for each in (node, left, right)]
            records[shapes[node]].append((*offsets, *spans[key]))
        blocks = []
        products: list[tuple[int, ...]] = []
        n_rows = 0
        for shape, rows in self.rows.items():
            span = (len(products) + 1, len(products) + len(records[shape]))
            blocks.append((n_rows + 1, n_rows + len(rows), len(outcomes(shape)), *span))
            products += records[shape]
            n_rows += len(rows)
        return [blocks, products, np.concatenate(pairs)]

    def _mixtures(self) -> list[ArrayLike]:
        first = []
        records: list[int] = []
        for sources in self.system.sources:
            for nodes in (self.inputs, self.factorisation.order):
                first.append(len(records) // 5 + 1)
                for node in nodes:
                    unit = self.unit_of[node]
                    for share, offset in self._mixture(unit, sources[unit[0]]):
                        records += (self.plain[node], self.with_lanes[node], self.sizes[node], share, offset)
        return [first + [len(records) // 5 + 1] * 2, records]

    def _mixture(self, unit: Unit, components: Sequence[Component]) -> list[tuple[int, int]]:
        """(share, offset among the numbers) of each part. Parts with constant shares merge into share 0."""
        functions = self.system.functions
        shares = functions.initial_shares if unit[0] < self.system.network.n_pools else functions.coefficients
        weights = [weight for _, weight in unit[1]]
        merged: dict[int, Floats] = {}
        for component in components:
            part = distribution(weights, tuple(component.atoms[atom] for atom, _ in unit[1]))
            constant = self.system.graph.constants.get(shares[component.share])
            share, part = (
                (component.share + 1, part) if constant is None else (0, part if constant == 1 else constant * part)
            )
            merged[share] = merged[share] + part if share in merged else part
        return [(share, self._store(part)) for share, part in merged.items()]
