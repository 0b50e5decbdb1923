"""Equations turned into one-way steps. Reversibility, symmetry and alternative atom maps end here."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pyisossa._errors import InputError
from pyisossa._model.equation import Term

MAX_VARIANTS = 256


class Species(NamedTuple):
    name: str
    elements: str  # one letter an atom; empty for a species without atoms
    is_pool: bool
    mirror: tuple[int, ...]  # the atom order of the equivalent orientation; empty if not symmetric


class Reactant(NamedTuple):
    """One molecule is drawn for its label, and `coefficient` molecules are used up (perhaps none)."""

    species: int
    coefficient: float


class Product(NamedTuple):
    species: int
    coefficient: float
    origins: tuple[tuple[int, int], ...]  # (place among the reactants, atom) of each atom; empty for externals


class Step(NamedTuple):
    """Runs at `share` times the forward or reverse rate of its reaction."""

    reaction: int
    reverse: bool
    share: float
    reactants: tuple[Reactant, ...]
    products: tuple[Product, ...]


Variant = tuple[float, tuple[Reactant, ...], tuple[Product, ...]]


def one_way_variants(
    reactants: Sequence[Term], products: Sequence[Term], species: Sequence[Species], index: Mapping[str, int]
) -> Iterator[Variant]:
    """Each way in which one direction of a reaction can move atoms, with its share of the rate."""
    choices = _alternatives(reactants)
    products = [term for term in products if term.coefficient > 0]
    _check_not_copied(choices, products)
    orientations = [_orientations(term, species[index[term.species]]) for term in products]
    count = math.prod(map(len, [*choices, *orientations]))
    if count > MAX_VARIANTS:
        raise InputError(f"its symmetric species give {count} atom maps, over the limit of {MAX_VARIANTS}; split it")
    amounts = [sum(term.coefficient for term in choice) for choice in choices]
    for drawn in itertools.product(*choices):
        share = 1 / math.prod(map(len, orientations))
        for term, choice, amount in zip(drawn, choices, amounts, strict=True):
            share *= term.coefficient / amount if amount else 1 / len(choice)
        places = {atom: (i, j) for i, term in enumerate(drawn) for j, atom in enumerate(term.atoms)}
        used = tuple(Reactant(index[term.species], amount) for term, amount in zip(drawn, amounts, strict=True))
        for made in itertools.product(*orientations):
            yield share, used, tuple(_product(term, places, species, index) for term in made)


def _alternatives(reactants: Sequence[Term]) -> list[list[Term]]:
    """Group terms that name the same atoms, as in 0.5 SUC (abcd) + 0.5 SUC (dcba): one of them is drawn."""
    groups: dict[frozenset[str] | int, list[Term]] = defaultdict(list)
    for position, term in enumerate(reactants):
        groups[frozenset(term.atoms) or position].append(term)
    seen: set[str] = set()
    for terms in groups.values():
        repeated = seen.intersection(terms[0].atoms)
        whole_molecules = len(terms) > 1 and all(term.coefficient == 1 for term in terms)
        if repeated or whole_molecules:
            atom = min(repeated or terms[0].atoms)
            raise InputError(f"two reactants both have an atom called {atom!r}; give each atom its own letter")
        seen.update(terms[0].atoms)
    return list(groups.values())


def _check_not_copied(choices: Sequence[Sequence[Term]], products: Sequence[Term]) -> None:
    """One product may be made in any amount, as in lumped reactions; two may not both get a whole atom."""
    supply = {atom: sum(term.coefficient for term in terms) for terms in choices for atom in terms[0].atoms}
    takers = defaultdict(list)
    for term in products:
        for atom in term.atoms:
            takers[atom].append(term)
    for atom, terms in takers.items():
        if len(terms) > 1 and 0 < supply.get(atom, 0) < sum(term.coefficient for term in terms) - 1e-9:
            names = list(dict.fromkeys(term.species for term in terms))
            if len(names) > 1:
                raise InputError(f"atom {atom!r} goes to both {names[0]} and {names[1]}; correct the atom map")


def _orientations(term: Term, species: Species) -> list[Term]:
    if not (species.mirror and species.is_pool and term.atoms):
        return [term]
    return [term, term._replace(atoms=tuple(term.atoms[atom] for atom in species.mirror))]


def _product(
    term: Term, places: Mapping[str, tuple[int, int]], species: Sequence[Species], index: Mapping[str, int]
) -> Product:
    made = species[index[term.species]]
    missing = [atom for atom in term.atoms if atom not in places]
    if missing:
        raise InputError(
            f"atom(s) {', '.join(missing)} of {made.name} appear from nowhere; "
            "add the reactant that brings them (an input is a species listed in `external`)"
        )
    if made.is_pool and made.elements and not term.atoms:
        raise InputError(f"the atoms of {made.name} appear from nowhere; give {made.name} an atom map here")
    origins = tuple(places[atom] for atom in term.atoms) if made.is_pool else ()
    return Product(index[term.species], term.coefficient, origins)
