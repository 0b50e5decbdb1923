"""What an engine is asked to observe: the distribution of a weighted sum of a molecule's atom states.

Weights of 1 give the nominal mass of a fragment. A weight for each element keeps the elements apart.
The place values of the paper's isotopomer index give all isotopomers.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyisossa._errors import InputError
from pyisossa._kernels import Floats
from pyisossa._model.isotopes import STATES
from pyisossa._model.network import Network
from pyisossa._model.tracer import Atoms

MAX_OUTCOMES = 1 << 16
ELEMENT_RADIX = 1024  # above the largest mass shift that one element can give a molecule
ELEMENT_WEIGHT = {element: ELEMENT_RADIX**place for place, element in enumerate(STATES)}

Shape = tuple[tuple[int, int], ...]  # (weight, number of states) of each counted atom, sorted


class Probe(NamedTuple):
    species: int
    weights: tuple[int, ...]  # one an atom; 0 leaves the atom out


def make_probe(network: Network, name: str, atoms: Iterable[int] | None = None, kind: str = "nominal") -> Probe:
    """A probe of a pool's "nominal" masses, masses "by element", or "isotopomers". Atoms count from 1."""
    number = network.find(name)
    species = network.species[number]
    if not species.is_pool:
        raise InputError(f"{name} is external, so its labelling is not simulated; make it a pool")
    length = len(species.elements)
    if not length:
        raise InputError(f"{name} has no atoms in the model, so it has no labelling; give it an atom map")
    chosen = list(range(1, length + 1) if atoms is None else atoms if isinstance(atoms, Iterable) else [atoms])
    if not chosen or len(set(chosen)) < len(chosen) or not all(atom in range(1, length + 1) for atom in chosen):
        raise InputError(f"a fragment of {name} lists atoms from 1 to {length}, each once, not {chosen!r:.80}")
    weights = [0] * length
    place = 1
    for atom in sorted(map(int, chosen)):
        element = species.elements[atom - 1]
        weights[atom - 1] = {"nominal": 1, "by element": ELEMENT_WEIGHT[element], "isotopomers": place}[kind]
        place *= STATES[element]
    if kind == "isotopomers" and place > MAX_OUTCOMES:
        raise InputError(f"{name} has {place:,} isotopomers, over the limit of {MAX_OUTCOMES:,}; choose some `atoms`")
    return Probe(number, tuple(weights))


def shape_of(network: Network, probe: Probe) -> Shape:
    return _shape(probe.weights, network.species[probe.species].elements)


@lru_cache(maxsize=4096)
def _shape(weights: tuple[int, ...], elements: str) -> Shape:
    return tuple(sorted((w, STATES[element]) for w, element in zip(weights, elements, strict=True) if w))


@lru_cache(maxsize=4096)
def outcomes(shape: Shape) -> NDArray[np.int64]:
    """The values that the weighted sum can take, in rising order. Distributions are listed in this order."""
    sums = {0}
    for weight, states in shape:
        sums = {total + weight * state for total in sums for state in range(states)}
        if len(sums) > MAX_OUTCOMES:
            raise InputError(f"a distribution may have {MAX_OUTCOMES:,} entries; choose fewer `atoms`")
    return np.array(sorted(sums))


def probe_slices(network: Network, probes: Sequence[Probe]) -> list[slice]:
    """Where each probe's distribution lies when they are listed one after another."""
    slices, start = [], 0
    for probe in probes:
        slices.append(slice(start, start + len(outcomes(shape_of(network, probe)))))
        start = slices[-1].stop
    return slices


def element_shifts(outcome: int, elements: Iterable[str]) -> tuple[int, ...]:
    """An outcome of a probe "by element", as the mass shift due to each of these elements."""
    return tuple(outcome // ELEMENT_WEIGHT[element] % ELEMENT_RADIX for element in elements)


def distribution(weights: Sequence[int], atoms: Atoms) -> Floats:
    """A probe's distribution for molecules whose atoms are independent."""
    return _distribution(tuple(sorted((w, states) for w, states in zip(weights, atoms, strict=True) if w)))


@lru_cache(maxsize=4096)
def _distribution(atoms: tuple[tuple[int, tuple[float, ...]], ...]) -> Floats:
    chances = {0: 1.0}
    for weight, states in atoms:
        previous, chances = chances, {}
        for state, probability in enumerate(states):
            for total, chance in previous.items():
                key = total + weight * state
                chances[key] = chances.get(key, 0.0) + chance * probability
    return np.array([chances[total] for total in sorted(chances)])
