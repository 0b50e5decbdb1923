"""First-order networks: which species turns into which."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyisossa._errors import InputError, raise_problems, unknown
from pyisossa._model.equation import parse_equation
from pyisossa._model.network import collecting

MAX_EDGES = 5_000


class Edge(NamedTuple):
    """A one-way step. An influx has no source and a sink has no target."""

    source: str | None
    target: str | None

    def __str__(self) -> str:
        return f"{self.source or ''} -> {self.target or ''}".strip()


def read_edges(texts: Iterable[str]) -> list[Edge]:
    """Edges from "A -> B", "A <=> B" (two edges), "-> A" (an influx) and "A ->" (a sink)."""
    if not isinstance(texts, Iterable) or isinstance(texts, pd.DataFrame):
        raise InputError('give the edges as a list such as ["A -> B", "B ->"]; allowed_edges() reads a mask')
    edges: list[Edge] = []
    problems: list[str] = []
    for text in [texts] if isinstance(texts, str) else texts:
        with collecting(problems, f"edge {text!r:.80}"):
            edges += _one_way_edges(text)
        if len(edges) > MAX_EDGES:
            raise InputError(f"a first-order network may have {MAX_EDGES:,} edges")
    if not edges and not problems:
        problems.append('there are no edges; give a list such as ["A -> B", "B ->"]')
    raise_problems("the network", problems)
    return list(dict.fromkeys(edges))


def _one_way_edges(text: str) -> list[Edge]:
    equation = parse_equation(text)
    sides = (equation.reactants, equation.products)
    if any(len(side) > 1 or any(term.coefficient != 1 or term.atoms for term in side) for side in sides):
        raise InputError(
            "a first-order step has at most one species a side, with no coefficient or atoms; "
            "use iso.Model for other reactions"
        )
    source, target = (side[0].species if side else None for side in sides)
    if source == target:
        raise InputError("it leads from a species to itself")
    return [Edge(source, target), Edge(target, source)][: 1 + equation.reversible]


def allowed_edges(species: Sequence[str] | pd.DataFrame, mask: Any = None) -> list[str]:
    """Every edge between the species, or those where `mask[source, target]` is true.

    A DataFrame with sources as rows and targets as columns serves as both arguments. The diagonal is ignored.
    """
    if isinstance(species, pd.DataFrame):
        sources, targets, mask = list(species.index), list(species.columns), species.fillna(0).to_numpy()
    else:
        sources = targets = list(species)
    shape = (len(sources), len(targets))
    mask = np.ones(shape) if mask is None else np.asarray(mask)
    if mask.shape != shape or not np.isin(mask, (0, 1)).all():
        raise InputError(f"the mask must be {shape[0]} × {shape[1]}, true or false, with a row for each source")
    return [f"{sources[i]} -> {targets[j]}" for i, j in np.argwhere(mask) if sources[i] != targets[j]]


class FirstOrderNetwork:
    """dX/dt = stoichiometry @ (k × X[sources]), where the outside world is a last species whose X is 1."""

    def __init__(self, edges: Sequence[Edge]) -> None:
        self.edges = tuple(edges)
        self.names = tuple(map(str, edges))
        self.species = tuple(dict.fromkeys(name for edge in edges for name in edge if name is not None))
        self.outside = len(self.species)
        self._index = {name: number for number, name in enumerate((*self.species, None))}
        self._edge_index = {edge: number for number, edge in enumerate(edges)}
        self.sources = np.array([self._index[edge.source] for edge in edges])
        self.targets = np.array([self._index[edge.target] for edge in edges])
        self.is_influx = self.sources == self.outside
        nodes = np.arange(self.outside)[:, None]
        self.stoichiometry = (nodes == self.targets).astype(float) - (nodes == self.sources)

    def find(self, species: str) -> int:
        if species not in self.species:
            raise InputError(unknown("species", species, self.species))
        return self._index[species]

    def find_edges(self, texts: str | Iterable[str] | None) -> list[int]:
        """The places of these edges, in any spelling that `read_edges` takes; None gives all."""
        edges = self.edges if texts is None else read_edges(texts)
        if strangers := [edge for edge in edges if edge not in self._edge_index]:
            raise InputError(unknown("edge", strangers[0], self.names))
        return [self._edge_index[edge] for edge in edges]

    def on_cycles(self) -> np.ndarray:
        """Whether each edge lies on or between directed cycles, those through the outside world included."""
        edges = np.ones(len(self.edges), bool)
        while True:
            fed, drained = (
                np.bincount(ends[edges], minlength=self.outside + 1) for ends in (self.targets, self.sources)
            )
            remaining = edges & (fed[self.sources] > 0) & (drained[self.targets] > 0)
            if remaining.sum() in (0, edges.sum()):
                return remaining
            edges = remaining

    def on_loops(self, measured: np.ndarray) -> np.ndarray:
        """Whether each edge lies on a loop, ignoring direction, along which flux could change unseen.

        Loops may pass through the outside world and through unmeasured species, whose balances are unknown.
        """
        balances = self.stoichiometry[measured]
        # The diagonal of the projection on the row space is 1 for a bridge, and at most 1 - 1/n on a loop of n edges.
        seen = np.einsum("ei,ie->e", np.linalg.pinv(balances, rcond=1e-9), balances)
        return seen < 1 - 1e-6
