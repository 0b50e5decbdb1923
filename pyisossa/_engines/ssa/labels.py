"""The tables of fortran/ssa/molecules.f90: molecules as rows of bits, with each atom's state in binary."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np

from pyisossa._engines.probe import Probe, outcomes, shape_of
from pyisossa._engines.ssa.channels import Channel
from pyisossa._kernels import Words, pack, starts
from pyisossa._model.isotopes import STATES
from pyisossa._model.network import Network
from pyisossa._model.system import Component

USE_UP, COPY, INPUT = 1, 2, 3
WORD_BITS = 64


class BitLayout:
    def __init__(self, network: Network) -> None:
        self._network = network
        widths = [[(STATES[element] - 1).bit_length() for element in species.elements] for species in network.species]
        # For each species, the bits of each of its atoms.
        self._atoms = [
            [range(first, first + width) for first, width in zip(accumulate(row, initial=0), row, strict=False)]
            for row in widths
        ]
        self.bits = [sum(row) for row in widths]

    def network_tables(self, channels: Sequence[Channel]) -> Words:
        draws: list[list[tuple[int, int, int, int]]] = []
        products: list[tuple[int, int, int]] = []
        origins: list[int] = []
        hand_bits = WORD_BITS
        for channel in channels:
            places, drawn, used_bits = self._draws(channel)
            draws.append(drawn)
            hand_bits = max(hand_bits, used_bits)
            for product in channel.products:
                if product.origins:
                    products.append((product.species + 1, int(product.coefficient), len(origins) + 1))
                for reactant, atom in product.origins:
                    bits = self._atoms[channel.reactants[reactant].species][atom]
                    origins += [places[reactant] + bit for bit in bits]
        made = [[int(product.coefficient) for product in channel.products if product.origins] for channel in channels]
        return pack(
            self._network.n_pools,
            hand_bits,
            max(map(sum, made), default=0),
            self.bits,
            starts([len(drawn) for drawn in draws]),
            starts([len(amounts) for amounts in made]),
            [draw for drawn in draws for draw in drawn],
            products,
            origins,
        )

    def _draws(self, channel: Channel) -> tuple[dict[int, int], list[tuple[int, int, int, int]], int]:
        """Where each reactant lies in the hand, how it is drawn, and the hand's length."""
        passed_on = {reactant for product in channel.products for reactant, _ in product.origins}
        places, draws, length = {}, [], 0
        for number, (species, amount) in enumerate(channel.reactants):
            how = INPUT if species >= self._network.n_pools else USE_UP if amount else COPY
            if self.bits[species] and (how == USE_UP or number in passed_on):
                places[number] = length
                draws.append((species + 1, how, length, int(amount) if how == USE_UP else 1))
                length += -(-self.bits[species] // WORD_BITS) * WORD_BITS
        return places, draws, length

    def probe_tables(self, probes: Sequence[Probe]) -> Words:
        """Each weight becomes its rank among the outcomes, so that a molecule's sum is its place in their list."""
        records = []
        weights: list[int] = []
        for probe in probes:
            possible = outcomes(shape_of(self._network, probe))
            records.append((probe.species + 1, len(possible), len(weights) + 1))
            for rank, bits in zip(np.searchsorted(possible, probe.weights), self._atoms[probe.species], strict=True):
                weights += [rank << digit for digit in range(len(bits))]
        return pack(records, weights)

    def source_tables(self, mixtures: Sequence[Sequence[Component]], numbers: list[float]) -> Words:
        """One tracer's mixtures. The chances of their trials are appended to `numbers`."""
        components = []
        likeliest: list[int] = []
        trials: list[tuple[int, int, int, int]] = []
        for atoms, mixture in zip(self._atoms, mixtures, strict=True):
            for component in mixture:
                head = (component.share + 1, len(likeliest) + 1, len(trials) + 1)
                for bits, chances in zip(atoms, component.atoms, strict=True):
                    usual = chances.index(max(chances))
                    likeliest += [usual >> digit & 1 for digit in range(len(bits))]
                    for state, chance in _trials(chances, usual):
                        numbers.append(chance)
                        trials.append((bits.start, len(bits), state, len(numbers)))
                components.append((*head, len(trials)))
        return pack(starts([len(mixture) for mixture in mixtures]), components, likeliest, trials)


def _trials(chances: Sequence[float], usual: int) -> Iterator[tuple[int, float]]:
    """Each unusual state, with a chance that allows for its being overwritten by a later trial."""
    so_far = chances[usual]
    for state, chance in enumerate(chances):
        if state != usual and chance > 0:
            so_far += chance
            yield state, chance / so_far
