"""The states of an atom. A state is the mass shift from the element's lightest isotope."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from pyisossa._errors import InputError, unknown
from pyisossa._kernels import Floats
from pyisossa._model.expression import is_number

# The paper's q for each element that can be traced. Sulphur has no stable isotope at +3.
STATES = {"C": 2, "H": 2, "N": 2, "O": 3, "S": 5}
LIGHTEST = {"C": 12, "H": 1, "N": 14, "O": 16, "S": 32}

# Probabilities of the states, for each element in the order of STATES.
Abundance = tuple[tuple[float, ...], ...]


@cache
def natural_distribution(element: str) -> Floats:
    """Natural abundance by mass shift, for any element."""
    from molmass import ELEMENTS

    isotopes = ELEMENTS[element].isotopes
    lightest = min(isotopes)
    distribution = np.zeros(max(isotopes) - lightest + 1)
    for mass_number, isotope in isotopes.items():
        distribution[mass_number - lightest] = isotope.abundance
    return distribution / distribution.sum()


def read_abundance(setting: object) -> Abundance:
    """From False (none), True (natural) or the heavy fractions of some elements, {"C": 0.011, "O": [4e-4, 2e-3]}."""
    if setting is False:
        return tuple((1.0,) + (0.0,) * (states - 1) for states in STATES.values())
    given = {} if setting is True else setting
    if not isinstance(given, Mapping):
        raise InputError(f'an abundance is True, False or such as {{"C": 0.011}}, not {setting!r:.80}')
    table = {element: tuple(natural_distribution(element).tolist()) for element in STATES if element not in given}
    for element, value in given.items():
        if element not in STATES:
            raise InputError(unknown("element", element, STATES))
        heavy = list(value) if isinstance(value, list | tuple) else [value]
        if len(heavy) != STATES[element] - 1 or not all(is_number(p) and p >= 0 for p in heavy) or sum(heavy) > 1:
            raise InputError(
                f"the abundance of {element} needs {STATES[element] - 1} fraction(s), one for each mass "
                "above the lightest, that sum to at most 1"
            )
        table[element] = (1.0 - sum(heavy), *map(float, heavy))
    return tuple(table[element] for element in STATES)


NO_ABUNDANCE = read_abundance(False)
