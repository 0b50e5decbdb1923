"""What is fed to the network, and how its pools are labelled at the start."""

import copy
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from pyisossa._errors import InputError, unknown
from pyisossa._model.expression import is_number, plain
from pyisossa._model.isotopes import LIGHTEST, NO_ABUNDANCE, STATES, Abundance, read_abundance
from pyisossa._model.steps import Species

REST = "rest"
SHARE_ROUNDING = 1e-6
MAX_SWITCHES = 1_000

_UNLABELLED = ("unlabelled", "unlabeled", "natural")
_LABEL = re.compile(r"(?:(U|\d{1,3}(?:,\d{1,3})*+)-)?(\d{1,2})([A-Z])(\d{0,3})[-, ]*", re.IGNORECASE)

Atoms = tuple[tuple[float, ...], ...]  # the probability of each state of each atom


class Compound(NamedTuple):
    """One part of a mixture."""

    label: str
    share: float | str
    purity: float
    abundance: Abundance


Mixture = tuple[Compound, ...]


class Tracer:
    """The labelling of a model's inputs.

    Parameters
    ----------
    inputs : by external species, shares by label: {"GLU": {"1-13C": 0.5, "U-13C": 0.2, "unlabelled": "rest"}}.
        A label is a name ("1,2-13C2", "U-13C5-15N2", "18O") or a pattern of mass shifts, atom 1 first ("110000").
        A share is a number, a formula of parameters and time, or "rest"; or a table of `share` with its own
        `purity` and `natural_abundance`. Inputs that are not named are unlabelled.
    purity : the chance that a labelled atom really is heavy.
    natural_abundance : whether the atoms that are not labelled have their natural isotopes; or heavy fractions
        by element, such as {"C": 0.011}, in place of the natural ones.
    initial : mixtures for the pools that start labelled.
    initial_abundance : the natural abundance of the pools at t = 0, if it differs from that of the inputs.
    switches : by time, the inputs that change then: {30: {"GLU": "unlabelled"}}.
    """

    def __init__(
        self,
        inputs: Mapping[str, Any] | None = None,
        *,
        purity: float = 1.0,
        natural_abundance: bool | Mapping[str, Any] = False,
        initial: Mapping[str, Any] | None = None,
        initial_abundance: bool | Mapping[str, Any] | None = None,
        switches: Mapping[Any, Mapping[str, Any]] | None = None,
    ) -> None:
        given = map(plain, (inputs, natural_abundance, initial, initial_abundance, switches))
        inputs, natural_abundance, initial, initial_abundance, switches = given
        self.abundance = read_abundance(natural_abundance)
        self.initial_abundance = self.abundance if initial_abundance is None else read_abundance(initial_abundance)
        purity = _check_purity(purity)
        self.initial = _read_mixtures(initial, purity, self.initial_abundance)
        if switches is not None and (not isinstance(switches, Mapping) or len(switches) > MAX_SWITCHES):
            raise InputError(f"`switches` must be a table of inputs by time, with at most {MAX_SWITCHES:,} entries")
        changes = {_read_time(time): mixtures for time, mixtures in (switches or {}).items()}
        # Each phase lists the inputs that change at its start.
        self.phases = {
            time: _read_mixtures(mixtures, purity, self.abundance)
            for time, mixtures in [(0.0, inputs), *sorted(changes.items())]
        }
        keys = {"inputs": inputs, "purity": purity, "natural_abundance": natural_abundance, "initial": initial}
        keys |= {"initial_abundance": initial_abundance, "switches": {repr(t): m for t, m in changes.items()} or None}
        self._keys = {key: value for key, value in keys.items() if value is not None}
        self._identity = repr((self.phases, self.initial, self.abundance, self.initial_abundance))

    def _compounds(self) -> list[Compound]:
        tables = (self.initial, *self.phases.values())
        return [compound for table in tables for mixture in table.values() for compound in mixture]

    @property
    def has_natural_abundance(self) -> bool:
        return {self.abundance, self.initial_abundance, *(c.abundance for c in self._compounds())} != {NO_ABUNDANCE}

    @property
    def is_natural_throughout(self) -> bool:
        return NO_ABUNDANCE not in (self.abundance, self.initial_abundance)

    @property
    def share_formulae(self) -> set[str]:
        return {compound.share.strip() for compound in self._compounds() if isinstance(compound.share, str)}

    def to_dict(self) -> dict[str, Any]:
        """The keywords that build this tracer again."""
        return copy.deepcopy(self._keys)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tracer) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        usual = {"purity": 1.0, "natural_abundance": False}
        shown = (f"{key}={value!r}" for key, value in self._keys.items() if usual.get(key) != value)
        return f"Tracer({', '.join(shown)})"


def _read_time(time: Any) -> float:
    try:
        if 0 < float(time) < float("inf"):
            return float(time)
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"a switch needs a time after 0, not {time!r:.80}")


def _check_purity(purity: object) -> float:
    if not (is_number(purity) and 0 <= purity <= 1):
        raise InputError(f"purity is a fraction from 0 to 1, not {purity!r:.80}")
    return float(purity)


def _read_mixtures(table: object, purity: float, abundance: Abundance) -> dict[str, Mixture]:
    if table is not None and not isinstance(table, Mapping):
        raise InputError('a tracer gives mixtures by species, as in {"GLU": {"1-13C": 1.0}}')
    mixtures = {}
    for species, parts in (table or {}).items():
        try:
            mixtures[species] = _read_mixture({parts: 1.0} if isinstance(parts, str) else parts, purity, abundance)
        except InputError as error:
            raise InputError(f"tracer for {species}: {error}") from None
    return mixtures


def _read_mixture(parts: object, purity: float, abundance: Abundance) -> Mixture:
    if not isinstance(parts, Mapping) or not all(isinstance(label, str) for label in parts):
        raise InputError('give shares by label, as in {"1-13C": 0.5, "000000": 0.5}')
    compounds = []
    for label, part in parts.items():
        part = part if isinstance(part, Mapping) else {"share": part}
        for key in part:
            if key not in ("share", "purity", "natural_abundance"):
                raise InputError(unknown("key", key, ("share", "purity", "natural_abundance")))
        share = part.get("share", 1.0)
        if not isinstance(share, str) and not (is_number(share) and share >= 0):
            raise InputError(f"the share of {label!r:.80} must be a fraction or a formula, not {share!r:.80}")
        own = read_abundance(part["natural_abundance"]) if "natural_abundance" in part else abundance
        share = share if isinstance(share, str) else float(share)
        compounds.append(Compound(label, share, _check_purity(part.get("purity", purity)), own))
    shares = [compound.share for compound in compounds]
    total = sum(share for share in shares if not isinstance(share, str))
    all_numbers = not any(isinstance(share, str) for share in shares)
    if shares.count(REST) > 1:
        raise InputError('only one share can be "rest"')
    if total > 1 + SHARE_ROUNDING or (all_numbers and total < 1 - SHARE_ROUNDING):
        raise InputError(f'the shares sum to {total:g}, not 1; give fractions, and "unlabelled": "rest" to fill up')
    if all_numbers:
        return tuple(compound._replace(share=float(compound.share) / total) for compound in compounds)
    return tuple(compounds)


def unlabelled(abundance: Abundance) -> Mixture:
    return (Compound(_UNLABELLED[0], 1.0, 1.0, abundance),)


def atom_probabilities(compound: Compound, species: Species) -> Atoms:
    background = dict(zip(STATES, compound.abundance, strict=True))
    atoms = []
    for element, shift in zip(species.elements, _mass_shifts(compound.label.strip(), species), strict=True):
        if shift == 0:
            atoms.append(background[element])
        else:
            states = [1 - compound.purity] + [0.0] * (STATES[element] - 1)
            states[shift] = compound.purity
            atoms.append(tuple(states))
    return tuple(atoms)


def _mass_shifts(label: str, species: Species) -> list[int]:
    elements = species.elements
    shifts = [0] * len(elements)
    if label.lower() in _UNLABELLED:
        return shifts
    if label.isascii() and label.isdigit():
        if len(label) != len(elements):
            raise InputError(
                f"the pattern {label[:80]!r} has {len(label)} atoms but {species.name} has {len(elements)}"
            )
        if any(int(digit) >= STATES[element] for digit, element in zip(label, elements, strict=True)):
            raise InputError(f"the pattern {label!r} has a mass shift that the atoms {elements} cannot take")
        return [int(digit) for digit in label]
    text = label.strip("[]")
    position = 0
    while position < len(text) or not text:
        match = _LABEL.match(text, position)
        if match is None:
            raise InputError(f'cannot read the label {label[:80]!r}; write "1-13C", "1,2-13C2", "U-13C" or "110000"')
        for atom, shift in _labelled_atoms(match, species):
            shifts[atom] = shift
        position = match.end()
    return shifts


def _labelled_atoms(match: re.Match[str], species: Species) -> list[tuple[int, int]]:
    """Positions count the atoms of the label's own element: 2-15N is the second nitrogen. None means all."""
    places, mass_number, element, count = (match[1] or "U").upper(), int(match[2]), match[3].upper(), match[4]
    shift = mass_number - LIGHTEST.get(element, 0)
    if not 0 <= shift < STATES.get(element, 0):
        raise InputError(f"{mass_number}{element} is no isotope that can be traced")
    atoms = [atom for atom, kind in enumerate(species.elements) if kind == element]
    numbers = range(1, len(atoms) + 1) if places == "U" else sorted({int(place) for place in places.split(",")})
    if (
        not atoms
        or not all(1 <= number <= len(atoms) for number in numbers)
        or int(count or len(numbers)) != len(numbers)
    ):
        raise InputError(
            f"the label {match.group()!r} does not fit {species.name}, which has {len(atoms)} {element} atom(s) "
            "in the model; correct the label or `elements`"
        )
    return [(atoms[number - 1], shift) for number in numbers]
