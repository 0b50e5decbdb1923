"""Reaction equations such as "FBP (abcdef) <=> DHAP (cba) + GAP (def)"."""

import math
import re
from typing import NamedTuple

from pyisossa._errors import InputError

MAX_LENGTH = 20_000
MAX_ATOMS = 255

SPECIES_NAME = re.compile(r"\w[\w.'-]*")
_ARROW = re.compile(r"(<=>|<->|<-->|⇌|↔|-->|->|=>|→)")
_REVERSIBLE = ("<=>", "<->", "<-->", "⇌", "↔")
_TERM = re.compile(
    r"\s*+(?:(?P<coefficient>(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?)(?:\s*+\*\s*+|\s++(?=\w)))?"
    rf"(?P<species>{SPECIES_NAME.pattern}+)\s*+(?:\((?P<atoms>[^()]*+)\))?\s*+(?P<joiner>\+|\Z)"
)


class Term(NamedTuple):
    species: str
    coefficient: float
    atoms: tuple[str, ...]  # empty where the equation gives no map


class Equation(NamedTuple):
    reactants: tuple[Term, ...]
    products: tuple[Term, ...]
    reversible: bool

    def __str__(self) -> str:
        left, right = (" + ".join(map(_term_text, side)) for side in (self.reactants, self.products))
        return f"{left} {'<=>' if self.reversible else '->'} {right}".strip()


def _term_text(term: Term) -> str:
    coefficient = "" if term.coefficient == 1 else f"{term.coefficient!r} "
    if not term.atoms:
        return coefficient + term.species
    if all(len(atom) == 1 for atom in term.atoms):
        return f"{coefficient}{term.species} ({''.join(term.atoms)})"
    return f"{coefficient}{term.species} ({' '.join(term.atoms)}{',' * (len(term.atoms) == 1)})"


def parse_equation(text: object) -> Equation:
    if not isinstance(text, str):
        raise InputError(f'the equation must be text such as "A (ab) -> B (ba)", not {text!r:.80}')
    if len(text) > MAX_LENGTH:
        raise InputError(f"an equation may have {MAX_LENGTH:,} characters")
    parts = _ARROW.split(text)
    if len(parts) != 3:
        raise InputError(f"the equation {text[:80]!r} needs exactly one arrow, -> or <=>")
    equation = Equation(_parse_side(parts[0]), _parse_side(parts[2]), parts[1] in _REVERSIBLE)
    if not equation.reactants and not equation.products:
        raise InputError("the equation names no species")
    return equation


def _parse_side(text: str) -> tuple[Term, ...]:
    terms = []
    position = 0
    more = bool(text.strip())
    while more:
        match = _TERM.match(text, position)
        if match is None:
            raise InputError(
                f"cannot read {text[position:].strip()[:60] or text.strip()[-60:]!r}; write terms such as "
                '"2 A (abc)" and join them with +'
            )
        coefficient = float(match["coefficient"] or 1)
        if not math.isfinite(coefficient):
            raise InputError(f"the coefficient of {match['species']} is too large")
        terms.append(Term(match["species"], coefficient, parse_atoms(match["atoms"] or "")))
        position, more = match.end(), bool(match["joiner"])
    return tuple(terms)


def parse_atoms(text: str) -> tuple[str, ...]:
    """Atoms as single characters, "abc"; as names, "c1 c2 c3"; or with a position, "C1:a C2:b"."""
    text = text.strip()
    atoms = text.replace(",", " ").split() if re.search(r"[\s,:]", text) else list(text)
    atoms = [atom.rpartition(":")[2] for atom in atoms]
    if not all(atom.replace("_", "a").isalnum() for atom in atoms):
        raise InputError(f"the atom map ({text[:60]}) may hold only letters and digits")
    if len(atoms) > MAX_ATOMS:
        raise InputError(f"a molecule may have {MAX_ATOMS} mapped atoms, not {len(atoms)}")
    if len(set(atoms)) < len(atoms):
        raise InputError(f"the atom map ({text[:60]}) names an atom twice; give each atom its own letter")
    return tuple(atoms)
