"""Who reacts with whom, and where each atom goes."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property

from pyisossa._errors import InputError, unknown
from pyisossa._model.equation import MAX_ATOMS, SPECIES_NAME, Equation, parse_atoms
from pyisossa._model.isotopes import STATES
from pyisossa._model.steps import Species, Step, one_way_variants


@contextmanager
def collecting(problems: list[str], subject: str) -> Iterator[None]:
    """Note an InputError and go on, so that a model's problems are reported together."""
    try:
        yield
    except InputError as error:
        problems.append(f"{subject}: {error}")


class Network:
    """Species (pools first, then externals), reactions, and the one-way steps that they amount to."""

    def __init__(
        self,
        equations: Mapping[str, Equation],
        pools: Sequence[str],
        external: Sequence[str],
        elements: Mapping[str, object],
        symmetric: Mapping[str, object],
        problems: list[str],
    ) -> None:
        self.equations = dict(equations)
        self.reactions = tuple(equations)
        self._reaction_index = {name: number for number, name in enumerate(equations)}
        self.n_pools = len(pools)
        names = list(dict.fromkeys([*pools, *external]))
        self.index = {name: number for number, name in enumerate(names)}
        problems += [f"{name} is both a pool and external; remove one" for name in external if name in pools]
        problems += [
            f"the species name {name!r:.80} may hold only letters, digits and _ . ' -"
            for name in names
            if not SPECIES_NAME.fullmatch(name)
        ]
        for key, table in (("elements", elements), ("symmetric", symmetric)):
            problems += [f"{key}: {unknown('species', name, names)}" for name in table if name not in self.index]
        lengths = _usual_lengths(equations)
        self.species = tuple(
            self._describe(name, lengths.get(name, 0), elements.get(name), symmetric.get(name), problems)
            for name in names
        )
        self.steps = tuple(self._steps(problems))

    def _describe(self, name: str, length: int, formula: object, mirror: object, problems: list[str]) -> Species:
        atoms = "C" * length
        order: tuple[int, ...] = ()
        with collecting(problems, f"species {name}"):
            atoms = atoms if formula is None else _read_elements(formula, length)
            order = () if mirror is None else _read_mirror(mirror, atoms)
        return Species(name, atoms, self.index[name] < self.n_pools, order)

    def _steps(self, problems: list[str]) -> Iterator[Step]:
        for number, (name, equation) in enumerate(self.equations.items()):
            found = [f"reaction {name}: {problem}" for problem in self._term_problems(equation)]
            sides = [(equation.reactants, equation.products), (equation.products, equation.reactants)]
            known = all(term.species in self.index for term in equation.reactants + equation.products)
            for reverse, (reactants, products) in enumerate(sides[: 1 + equation.reversible]):
                with collecting(problems, f"reaction {name}" + ", run backwards" * reverse):
                    if known and not (found and any(s.mirror for s in self.species)):
                        for variant in one_way_variants(reactants, products, self.species, self.index):
                            yield Step(number, bool(reverse), *variant)
            problems += found

    def _term_problems(self, equation: Equation) -> Iterator[str]:
        element_of: dict[str, tuple[str, str]] = {}
        for term in equation.reactants + equation.products:
            if term.species not in self.index:
                yield f"{unknown('species', term.species, self.index)} (list each species in `pools` or `external`)"
                continue
            elements = self.species[self.index[term.species]].elements
            if term.atoms and len(term.atoms) != len(elements):
                yield f"{term.species} has {len(term.atoms)} atoms here but {len(elements)} elsewhere"
                continue
            for atom, element in zip(term.atoms, elements, strict=False):
                first, owner = element_of.setdefault(atom, (element, term.species))
                if first != element:
                    yield (
                        f"atom {atom!r} is {first} in {owner} but {element} in {term.species}; "
                        "correct the atom map or `elements`"
                    )

    @cached_property
    def stoichiometry(self) -> list[dict[int, float]]:
        """For each pool, the net amount that each reaction makes of it."""
        rows: list[dict[int, float]] = [defaultdict(float) for _ in range(self.n_pools)]
        for number, equation in enumerate(self.equations.values()):
            for sign, terms in ((-1, equation.reactants), (1, equation.products)):
                for term in terms:
                    if self.index.get(term.species, self.n_pools) < self.n_pools:
                        rows[self.index[term.species]][number] += sign * term.coefficient
        return [{number: amount for number, amount in row.items() if abs(amount) > 1e-14} for row in rows]

    def find(self, name: str) -> int:
        if not isinstance(name, str) or name not in self.index:
            raise InputError(unknown("species", name, self.index))
        return self.index[name]

    def find_reaction(self, name: str) -> int:
        if name not in self._reaction_index:
            raise InputError(unknown("reaction", name, self.reactions))
        return self._reaction_index[name]


def _usual_lengths(equations: Mapping[str, Equation]) -> dict[str, int]:
    """Each species' commonest number of atoms, so that the odd one out gets the blame."""
    seen = defaultdict(list)
    for equation in equations.values():
        for term in equation.reactants + equation.products:
            if term.atoms:
                seen[term.species].append(len(term.atoms))
    return {name: Counter(lengths).most_common(1)[0][0] for name, lengths in seen.items()}


def _read_elements(formula: object, length: int) -> str:
    """One letter an atom, from "CCCCCNN" or "C5N2"."""
    run = rf"([{''.join(STATES)}])(\d{{0,3}})"
    if not isinstance(formula, str) or len(formula) > 4 * MAX_ATOMS or not re.fullmatch(f"(?:{run})*", formula):
        raise InputError(f'elements are written as "CCCCCNN" or "C5N2", from {", ".join(STATES)}')
    atoms = "".join(element * int(count or 1) for element, count in re.findall(run, formula))
    if len(atoms) > MAX_ATOMS or (length and len(atoms) != length):
        raise InputError(f"`elements` gives it {len(atoms)} atoms but its atom maps give it {length}")
    return atoms


def _read_mirror(text: object, elements: str) -> tuple[int, ...]:
    """The atom order of "dcba", or of positions from 1 as in "4 3 2 1"."""
    atoms = parse_atoms(text) if isinstance(text, str) else ()
    ranked = sorted(atoms, key=lambda atom: (len(atom), atom.swapcase()))
    order = tuple(ranked.index(atom) for atom in atoms)
    if len(order) != len(elements) or not order:
        raise InputError(f'`symmetric` must list its {len(elements)} atoms in their other order, as in "dcba"')
    if any(order[other] != atom or elements[other] != elements[atom] for atom, other in enumerate(order)):
        raise InputError("`symmetric` must swap atoms of the same element in pairs")
    return order
