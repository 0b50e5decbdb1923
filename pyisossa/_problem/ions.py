"""The natural isotopes of the atoms that a measured ion has beyond those in the model."""

from collections import Counter

import numpy as np

from pyisossa._engines.probe import ELEMENT_WEIGHT
from pyisossa._errors import InputError
from pyisossa._model.isotopes import STATES, Abundance, natural_distribution

MAX_ION_ATOMS = 2_000
NEGLIGIBLE = 1e-14


def extra_shifts(formula: str, mapped: str, abundance: Abundance, by_element: bool) -> dict[int, float]:
    """The chance of each further mass shift. `mapped` lists the elements of the simulated fragment.

    An instrument that resolves elements also sets apart the isotopes of elements that are not traced.
    """
    counts = _composition(formula)
    counts.subtract(mapped)
    if short := [element for element, count in counts.items() if count < 0]:
        raise InputError(f"the formula {formula} has fewer {short[0]} atoms than the fragment; give the whole ion")
    stated = {element: states for element, states in zip(STATES, abundance, strict=True) if states[0] < 1}
    shifts = {0: 1.0}
    for element, count in counts.items():
        if by_element and element not in mapped:
            continue
        chances = np.polynomial.polynomial.polypow(stated.get(element, natural_distribution(element)), count, count)
        monoisotopic = count * int(np.argmax(natural_distribution(element)))  # not the lightest for B, Fe or Se
        weight = ELEMENT_WEIGHT[element] if by_element else 1
        previous, shifts = shifts, {}
        for shift in np.flatnonzero(chances > NEGLIGIBLE).tolist():
            for total, chance in previous.items():
                key = total + weight * (shift - monoisotopic)
                shifts[key] = shifts.get(key, 0.0) + chance * chances[shift]
    return shifts


def _composition(formula: str) -> Counter[str]:
    from molmass import ELEMENTS, Formula

    try:
        parsed = Formula(formula[:200], parse_groups=False, parse_oligos=False, parse_fractions=False)
        counts = Counter({symbol: item.count for symbol, item in parsed.composition().items() if symbol != "e-"})
    except (ValueError, KeyError):
        counts = Counter()
    if not 0 < counts.total() <= MAX_ION_ATOMS or not all(symbol in ELEMENTS for symbol in counts):
        raise InputError(f'cannot read the formula {formula!r:.80}; write it as in "C11H26NO2Si2"')
    return counts
