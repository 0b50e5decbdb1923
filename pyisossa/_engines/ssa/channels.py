"""Steps as channels, which move whole molecules, and the tables of the clocks that fire them."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pyisossa._engines.interface import TooLargeError
from pyisossa._kernels import Words, pack, starts
from pyisossa._model.graph import FIRST_STATE, LEAF, ON_SIDE, ON_STATE, ON_TIME, VARYING, Graph
from pyisossa._model.network import Network
from pyisossa._model.steps import Product, Reactant, Step
from pyisossa._model.system import System

MAX_COEFFICIENT = 1_000_000


class Channel(NamedTuple):
    """Fires at `fraction` of a step's rate. Its coefficients are whole, and its products are pools."""

    step: int
    fraction: float
    reactants: tuple[Reactant, ...]
    products: tuple[Product, ...]

    def moves_labels(self, network: Network) -> bool:
        return any(network.species[pool].elements for pool, _, _ in self.changes(network))

    def changes(self, network: Network) -> list[tuple[int, int, int]]:
        """For each pool that it touches: the pool, the molecules gained, and the molecules needed."""
        needed: Counter[int] = Counter()
        made: Counter[int] = Counter()
        for counter, terms in ((needed, self.reactants), (made, self.products)):
            for term in terms:
                if term.species < network.n_pools:
                    counter[term.species] += int(term.coefficient)
        return [(pool, made[pool] - needed[pool], needed[pool]) for pool in needed + made]


def _split(number: int, step: Step, network: Network) -> Iterator[Channel]:
    """Round the coefficients up or down by one shared threshold, so that each is right on average."""
    terms: list[Reactant | Product] = [*step.reactants, *step.products]
    amounts = [term.coefficient for term in terms if term.species < network.n_pools]
    if max(amounts, default=0) > MAX_COEFFICIENT:
        name = network.reactions[step.reaction]
        raise TooLargeError(f'{name} has a coefficient over the SSA\'s limit of {MAX_COEFFICIENT:,}; use method="emu"')
    for low, high in pairwise(sorted({0.0, 1.0, *(amount % 1 for amount in amounts)})):
        reactants = [Reactant(r.species, math.floor(r.coefficient) + (r.coefficient % 1 > low)) for r in step.reactants]
        products = [
            p._replace(coefficient=math.floor(p.coefficient) + (p.coefficient % 1 > low)) for p in step.products
        ]
        kept = tuple(product for product in products if product.coefficient and product.species < network.n_pools)
        yield Channel(number, high - low, tuple(reactants), kept)


class Channels:
    """`labelled` are those that move labels. Only exponential intervals need the others, which follow in `timed`."""

    def __init__(self, system: System, exponential: bool) -> None:
        network, graph = system.network, system.graph
        every = [channel for number, step in enumerate(network.steps) for channel in _split(number, step, network)]
        self.labelled = [channel for channel in every if channel.moves_labels(network)]
        others = [channel for channel in every if channel.changes(network) and not channel.moves_labels(network)]
        self.timed = self.labelled + others * exponential
        self.changes = [channel.changes(network) for channel in self.timed]
        swelling = [pool for pool, volume in enumerate(system.kinetics.volumes) if graph.depends[volume] & VARYING]
        swelling.sort(key=lambda pool: not network.species[pool].elements)
        self.resized = [pool for pool in swelling if network.species[pool].elements]
        shares = system.functions.coefficients[len(network.steps) + network.n_pools :]
        shared = pack(
            len(network.steps),
            network.n_pools,
            len(self.labelled),
            any(graph.depends[share] & (ON_TIME | ON_STATE) for share in shares),
            [channel.step + 1 for channel in self.timed],
            starts([len(changes) for changes in self.changes]),
            [(pool + 1, gained, needed) for changes in self.changes for pool, gained, needed in changes],
            np.add(self.resized, 1),
        )
        own = [_exponential_tables(system, self.timed, swelling)] if exponential else []
        self.words = np.concatenate([system.program().words, shared, *own])

    def resizing(self, network: Network) -> Iterator[Channel]:
        """For each pool whose volume varies, a channel that copies a molecule and one that removes a molecule."""
        for pool in self.resized:
            same = tuple((0, atom) for atom in range(len(network.species[pool].elements)))
            yield Channel(-1, 0.0, (Reactant(pool, 0),), (Product(pool, 1, same),))
            yield Channel(-1, 0.0, (Reactant(pool, 1),), ())


def _instructions(graph: Graph, nodes: Iterable[int]) -> list[tuple[int, ...]]:
    """The code of these nodes, laid out as in a Program."""
    computed = ((node, *graph.nodes[node]) for node in nodes)
    return [(operation, node + 1, a + 1, b + 1, c + 1) for node, operation, a, b, c in computed if operation != LEAF]


def _exponential_tables(system: System, channels: Sequence[Channel], swelling: Sequence[int]) -> Words:
    """Each rate's own code, and which rates to bound again when a state or the time moves."""
    graph, kinetics = system.graph, system.kinetics
    rates = system.functions.coefficients[: len(system.network.steps)]
    inputs = [graph.reachable([rate], VARYING) for rate in rates]
    code = [_instructions(graph, nodes) for nodes in inputs]
    readers: list[list[int]] = [[] for _ in kinetics.state_names]
    for number, channel in enumerate(channels, 1):
        for node in inputs[channel.step]:
            if FIRST_STATE <= node < graph.first_parameter:
                readers[node - FIRST_STATE].append(number)
    return pack(
        [instruction for instructions in code for instruction in instructions],
        starts([len(instructions) for instructions in code]),
        [number for numbers in readers for number in numbers],
        starts([len(numbers) for numbers in readers]),
        [n for n, channel in enumerate(channels, 1) if graph.depends[rates[channel.step]] & (ON_TIME | ON_SIDE)],
        _instructions(graph, graph.reachable(kinetics.derivatives[kinetics.n_pool_states :], VARYING)),
        np.add(kinetics.volumes, 1),
        np.add(swelling, 1),
    )
