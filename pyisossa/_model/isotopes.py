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
    """From False (none), True (natural) or heavy fractions by element, {"C": 0.011, "O": [0.0004, 0.002]}."""
    if setting is True:
        return tuple(tuple(natural_distribution(element).tolist()) for element in STATES)
    given = {} if setting is False else setting
    if not isinstance(given, Mapping):
        raise InputError(f'an abundance is True, False or such as {{"C": 0.011}}, not {setting!r:.80}')
    table = {element: (1.0,) + (0.0,) * (states - 1) for element, states in STATES.items()}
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
    return tuple(table.values())


NO_ABUNDANCE = read_abundance(False)
