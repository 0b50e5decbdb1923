"""The index tables of fortran/dsa/isotopomers.f90. Places in them count from 1."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pyisossa._engines.interface import TooLargeError
from pyisossa._engines.probe import Probe, outcomes, shape_of
from pyisossa._kernels import pack
from pyisossa._model.isotopes import STATES
from pyisossa._model.steps import Product, Step
from pyisossa._model.system import Component, System

MAX_ISOTOPOMERS = 1 << 21
MAX_TABLE_ENTRIES = 1 << 25
CONSECUTIVE = 0


def _sums(weights: Sequence[int], states: Sequence[int]) -> NDArray[np.int64]:
    """The weighted sum of the atoms' states for each isotopomer, the first atom changing fastest."""
    sums = np.zeros(1, dtype=np.int64)
    for weight, count in zip(weights, states, strict=True):
        sums = np.add.outer(weight * np.arange(count), sums).ravel()
    return sums


class DsaPlan:
    """`words` and `numbers` for the kernel. Each tracer has its own copy of the labelled pools."""

    def __init__(self, system: System, probes: Sequence[Probe]) -> None:
        self._system = system
        network, kinetics = system.network, system.kinetics
        self._states = [[STATES[element] for element in species.elements] for species in network.species]
        lengths = {n: math.prod(states) for n, states in enumerate(self._states[: network.n_pools]) if states}
        self.n_isotopomers = sum(lengths.values()) * len(system.sources)
        if self.n_isotopomers > MAX_ISOTOPOMERS:
            largest = network.species[max(lengths, key=lengths.__getitem__)]
            raise TooLargeError(
                f"the DSA can follow {MAX_ISOTOPOMERS:,} isotopomers, and this model has more: {largest.name} has "
                f'{len(largest.elements)} atoms. Use method="emu" or method="ssa"'
            )
        self._records: dict[str, list[tuple[int, ...]]] = defaultdict(list)
        self._numbers: list[NDArray[np.float64]] = [np.ones(1)]
        self._tables: list[NDArray[np.int64]] = []
        self._used = {"fractions": 0, "numbers": 1, "tables": 0}
        self._pools: dict[tuple[int, int], int] = {}
        self._marginals: dict[tuple[int, int, tuple[int, ...]], int] = {}
        self._index_tables: dict[tuple[tuple[int, ...], tuple[int, ...]], int] = {}
        for tracer, sources in enumerate(system.sources):
            for species, length in lengths.items():
                first = self._reserve("fractions", length)
                registers = (kinetics.concentrations[species] + 1, kinetics.volumes[species] + 1)
                self._records["pools"].append((first, length, species + 1, *registers))
                self._pools[tracer, species] = len(self._pools) + 1
                atoms = tuple(range(len(self._states[species])))
                self._marginals[tracer, species, atoms] = first
                self._add_mixture("starts", first, sources[species], atoms)
        self._one = self._reserve("fractions", 1)
        self.n_reported = self.n_columns = len(system.functions.reported)
        for tracer in range(len(system.sources)):
            for number, step in enumerate(network.steps, 1):
                self._add_step(tracer, number, step)
            for probe in probes:
                self._add_probe(tracer, probe)
        kinds = ("pools", "starts", "inputs", "marginals", "pairs", "gains", "losses", "probes")
        tables: ArrayLike = np.concatenate(self._tables) if self._tables else []
        records = (self._records[kind] for kind in kinds)
        own = pack(len(network.steps), self.n_isotopomers, self._used["fractions"], *records, tables)
        self.words = np.concatenate([system.program().words, own])
        self.numbers = np.concatenate(self._numbers)
        del self._system, self._records, self._numbers, self._tables

    def _reserve(self, space: str, length: int) -> int:
        self._used[space] += length
        if self._used[space] > MAX_TABLE_ENTRIES:
            raise TooLargeError('the DSA\'s tables for this model are too large; use method="emu" or method="ssa"')
        return self._used[space] - length + 1

    def _store_numbers(self, values: ArrayLike) -> int:
        self._numbers.append(np.atleast_1d(np.asarray(values, dtype=float)))
        return self._reserve("numbers", self._numbers[-1].size)

    def _store_table(self, table: NDArray[np.int64]) -> int:
        self._tables.append(table)
        return self._reserve("tables", table.size)

    def _index_table(self, species: int, atoms: Sequence[int]) -> int:
        """What each isotopomer of these atoms adds to the index of the whole molecule."""
        states = self._states[species]
        if atoms and list(atoms) == list(range(len(atoms))):
            return CONSECUTIVE
        key = (tuple(math.prod(states[:atom]) for atom in atoms), tuple(states[atom] for atom in atoms))
        if key not in self._index_tables:
            self._index_tables[key] = self._store_table(_sums(*key))
        return self._index_tables[key]

    def _length(self, species: int, atoms: Sequence[int]) -> int:
        return math.prod(self._states[species][atom] for atom in atoms)

    def _add_mixture(self, kind: str, target: int, mixture: Sequence[Component], atoms: Sequence[int]) -> None:
        for component in mixture:
            fractions = reduce(np.kron, [np.array(component.atoms[atom]) for atom in reversed(atoms)])
            self._records[kind].append((target, fractions.size, component.share + 1, self._store_numbers(fractions)))

    def _marginal(self, tracer: int, species: int, atoms: tuple[int, ...]) -> int:
        """Where the joint distribution of these atoms, in this order, is kept."""
        key = (tracer, species, atoms)
        if key not in self._marginals:
            length = self._length(species, atoms)
            target = self._marginals[key] = self._reserve("fractions", length + -length % 4)
            if (tracer, species) in self._pools:
                every = tuple(range(len(self._states[species])))
                others = [atom for atom in every if atom not in atoms]
                kept = self._spelt_out(species, atoms) if length % 4 else self._index_table(species, atoms)
                tables = (kept, self._spelt_out(species, others))
                source = self._marginals[tracer, species, every]
                self._records["marginals"].append((target, source, length, self._length(species, others), *tables))
            else:
                self._add_mixture("inputs", target, self._system.sources[tracer][species], atoms)
        return self._marginals[key]

    def _add_step(self, tracer: int, number: int, step: Step) -> None:
        for reactant in step.reactants:
            if (tracer, reactant.species) in self._pools:
                pool = self._pools[tracer, reactant.species]
                self._records["losses"].append((pool, number, self._store_numbers(reactant.coefficient)))
        for product in step.products:
            if product.origins:
                head = (self._pools[tracer, product.species], number, self._store_numbers(product.coefficient))
                self._records["gains"].append((*head, *self._factors(tracer, step, product)))

    def _factors(self, tracer: int, step: Step, product: Product) -> tuple[int, ...]:
        """A product as two factors: the reactant that gives its first atom, and all the others multiplied out."""
        given: dict[int, list[int]] = defaultdict(list)
        for atom, (place, _) in enumerate(product.origins):
            given[place].append(atom)
        (first, first_atoms), *others = (
            (self._marginal(tracer, step.reactants[place].species, tuple(product.origins[a][1] for a in atoms)), atoms)
            for place, atoms in given.items()
        )
        made = product.species
        rest, rest_atoms = others[0] if others else (self._one, [])
        for source, atoms in others[1:]:
            lengths = (self._length(made, rest_atoms), self._length(made, atoms))
            target = self._reserve("fractions", math.prod(lengths))
            self._records["pairs"].append((target, rest, source, *lengths))
            rest, rest_atoms = target, rest_atoms + atoms
        if first_atoms + rest_atoms == sorted(first_atoms + rest_atoms):
            tables = (CONSECUTIVE, CONSECUTIVE)
        else:
            tables = (self._spelt_out(made, first_atoms), self._spelt_out(made, rest_atoms))
        lengths = (self._length(made, first_atoms), self._length(made, rest_atoms))
        return first, lengths[0], tables[0], rest, lengths[1], tables[1]

    def _spelt_out(self, species: int, atoms: Sequence[int]) -> int:
        return self._index_table(species, atoms) or self._store_table(np.arange(self._length(species, atoms)))

    def _add_probe(self, tracer: int, probe: Probe) -> None:
        possible = outcomes(shape_of(self._system.network, probe))
        columns = np.searchsorted(possible, _sums(probe.weights, self._states[probe.species])) + self.n_columns + 1
        self._records["probes"].append((self._pools[tracer, probe.species], self._store_table(columns)))
        self.n_columns += len(possible)
