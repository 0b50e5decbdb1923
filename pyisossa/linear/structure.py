"""Structural identifiability: which rates perfect data would determine."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pandas as pd

from pyisossa._errors import InputError
from pyisossa.linear.network import FirstOrderNetwork, read_edges
from pyisossa.linear.polynomials import check_degrees

PRIME = 2**31 - 1  # products of two residues fit in 64 bits
MAX_UNKNOWNS = 2_000


def identifiability(
    edges: Iterable[str],
    *,
    degree: int = 2,
    influx_degree: int = 0,
    measured: Iterable[str] | None = None,
    initial: Mapping[str, float | None] | None = None,
) -> pd.DataFrame:
    """Which rates noise-free, continuous time courses of the `measured` species (by default all) would determine.

    One row an edge. `pointwise`: the rate follows at each time, whatever its shape, as in a tree.
    `polynomial`: a rate of this degree is locally identifiable, for almost all values of the rates.
    Initial values are unknown unless `initial` gives them; only whether a given one is zero matters.
    """
    check_degrees(degree, influx_degree)
    network = FirstOrderNetwork(read_edges(edges))
    seen = np.zeros(network.outside, bool)
    names = network.species if measured is None else [measured] if isinstance(measured, str) else measured
    seen[[network.find(name) for name in names]] = True
    given = {network.find(name): value for name, value in (initial or {}).items() if value is not None}
    filled = _ever_filled(network, [number for number in range(network.outside) if given.get(number, 1)])
    pointwise = ~network.on_loops(seen) & (np.append(seen, True) & filled)[network.sources]
    polynomial = pointwise
    if not pointwise.all():
        polynomial = _locally_identifiable(network, np.where(network.is_influx, influx_degree, degree), seen, given)
    reasons = np.select(
        [pointwise, ~filled[network.sources], ~polynomial, ~np.append(seen, True)[network.sources]],
        [
            "",
            "its source is always empty",
            "other rates or initial values can make up for a change in it",
            "its source is not measured, so it rests on the polynomial form",
        ],
        "it lies on a loop, so it rests on the polynomial form",
    )
    columns = {"pointwise": pointwise, "polynomial": polynomial, "reason": reasons}
    return pd.DataFrame(columns, pd.Index(network.names, name="edge"))


def _ever_filled(network: FirstOrderNetwork, filled_at_first: list[int]) -> np.ndarray:
    filled = np.zeros(network.outside + 1, bool)
    filled[[*filled_at_first, network.outside]] = True
    while not filled[reached := network.targets[filled[network.sources]]].all():
        filled[reached] = True
    return filled


def _locally_identifiable(
    network: FirstOrderNetwork, degrees: np.ndarray, seen: np.ndarray, given: Mapping[int, float]
) -> np.ndarray:
    """The rank test of Sedoglavic (2002), exact because it works modulo a prime, at a random point.

    An unknown is identifiable if the slopes of the outputs' Taylor coefficients span its unit vector.
    """
    edge_of = np.repeat(np.arange(len(degrees)), degrees + 1)
    size = len(edge_of) + network.outside - len(given)
    if size > MAX_UNKNOWNS:
        raise InputError(f"the test handles {MAX_UNKNOWNS:,} unknowns, not {size:,}; lower the degree or drop edges")
    echelon = np.zeros((size, size), np.int64)  # row i, once found, has a 1 in column i, where other rows have 0
    idle = 0
    for slopes in _taylor_slopes(network, degrees, given):
        pending = slopes[seen]
        for column in np.flatnonzero(echelon.diagonal()):
            pending = (pending - pending[:, column, None] * echelon[column]) % PRIME
        # A change can take one order for each species, and each power of time, to reach an output.
        idle = 0 if pending.any() else idle + 1
        while pending.any():
            row, column = np.argwhere(pending)[0]
            pivot = pending[row] * pow(int(pending[row, column]), -1, PRIME) % PRIME
            pending = (pending - pending[:, column, None] * pivot) % PRIME
            touched = np.flatnonzero(echelon[:, column])
            echelon[touched] = (echelon[touched] - echelon[touched, column, None] * pivot) % PRIME
            echelon[column] = pivot
        if echelon.diagonal().all() or idle > network.outside + degrees.max() + 1:
            break
    spanned = np.count_nonzero(echelon, axis=1) == 1
    return np.bincount(edge_of, ~spanned[: len(edge_of)]) == 0


def _taylor_slopes(network: FirstOrderNetwork, degrees: np.ndarray, given: Mapping[int, float]) -> Iterator[np.ndarray]:
    """For orders 0, 1, ...: (species, unknown) slopes of the concentrations' Taylor coefficients, modulo the prime."""
    generator = np.random.default_rng(0)
    first = np.concatenate([[0], np.cumsum(degrees + 1)])
    fitted = [number for number in range(network.outside) if number not in given]
    coefficients = generator.integers(1, PRIME, first[-1])
    # Column 0 holds a Taylor coefficient, and the other columns its slopes.
    term = np.zeros((network.outside + 1, 1 + first[-1] + len(fitted)), np.int64)
    term[:, 0] = [generator.integers(1, PRIME) * bool(given.get(number, 1)) for number in range(len(term))]
    term[-1, 0] = 1
    term[fitted, 1 + first[-1] + np.arange(len(fitted))] = 1
    recent: list[np.ndarray] = []
    order = 0
    while True:
        yield term[:-1, 1:]
        order += 1
        recent = [term, *recent[: degrees.max()]]
        term = np.zeros_like(term)
        for power, earlier in enumerate(recent):
            edges = np.flatnonzero(degrees >= power)
            driver = earlier[network.sources[edges]]
            flux = coefficients[first[edges] + power, None] * driver % PRIME
            flux[np.arange(len(edges)), 1 + first[edges] + power] += driver[:, 0]
            np.add.at(term, network.targets[edges], flux)
            np.subtract.at(term, network.sources[edges], flux)
        term = term % PRIME * pow(order, -1, PRIME) % PRIME
        term[-1] = 0
