"""Random networks with known rates, for tests, benchmarks and planning an experiment."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.polynomial import Polynomial

from pyisossa._errors import InputError, unknown
from pyisossa._kernels import Floats
from pyisossa.linear.network import Edge, FirstOrderNetwork, read_edges

DURATION = 4.0
DECOYS = ("white", "walk", "quadratic")


@dataclass(frozen=True)
class KnownNetwork:
    """A first-order network whose rates, from time 0 to 4, and initial values are known."""

    rates: Mapping[str, Polynomial]
    initial: Mapping[str, float]

    @property
    def edges(self) -> list[str]:
        return list(self.rates)

    def at(self, times: Any) -> pd.DataFrame:
        """The true rates, one column an edge."""
        index = pd.Index(times, name="time", dtype=float)
        return pd.DataFrame({edge: rate(index.to_numpy()) for edge, rate in self.rates.items()}, index)

    def concentrations(self, times: Any) -> pd.DataFrame:
        """The true concentrations. SciPy integrates them, so they are a check on the package's own solver."""
        from scipy.integrate import solve_ivp

        network = FirstOrderNetwork(read_edges(self.edges))
        highest = max(len(rate.coef) for rate in self.rates.values())
        powers = np.array([np.pad(rate.coef, (0, highest - len(rate.coef))) for rate in self.rates.values()])

        def slopes(time: float, state: Floats) -> Floats:
            rates = powers @ time ** np.arange(highest)
            return network.stoichiometry @ (rates * np.append(state, 1.0)[network.sources])

        index = pd.Index(times, name="time", dtype=float)
        start = [self.initial[name] for name in network.species]
        solution = solve_ivp(slopes, (0, index.max()), start, "DOP853", dense_output=True, rtol=1e-12, atol=1e-14)
        return pd.DataFrame(solution.sol(index.to_numpy()).T, index, pd.Index(network.species, name="species"))

    def measure(self, times: Any, noise: float = 0.0, replicates: int = 1, seed: Any = None) -> pd.DataFrame:
        """A table for `fit_rates`, each value multiplied by 1 + U(-noise, noise)."""
        return _sampled(self.concentrations(times), noise, replicates, np.random.default_rng(seed))

    def expression(
        self,
        times: Any,
        decoys: int = 200,
        kind: str = "white",
        noise: float = 0.1,
        replicates: int = 1,
        planted: bool = True,
        seed: Any = None,
    ) -> pd.DataFrame:
        """A table for `rank_genes`: a gene such as "enzyme X1 -> X2" that follows each rate, and decoys.

        Decoys are "white" noise, random "walk"s or "quadratic"s. All genes get the noise that `measure` adds.
        """
        if kind not in DECOYS:
            raise InputError(unknown("kind of decoy", kind, DECOYS))
        generator = np.random.default_rng(seed)
        truth = self._enzymes(times).add_prefix("enzyme ")
        if kind == "quadratic":
            levels = np.array([_random_rate(generator)(truth.index.to_numpy()) for _ in range(decoys)]).T
        else:
            steps = generator.normal(size=(len(truth), decoys))
            levels = np.exp(0.3 * steps if kind == "white" else 0.15 * steps.cumsum(axis=0))
        others = pd.DataFrame(levels, truth.index, [f"decoy {number + 1}" for number in range(decoys)])
        genes = pd.concat([others, truth] if planted else [others], axis=1).rename_axis(columns="gene")
        return _sampled(genes, noise, replicates, generator)

    def error(self, estimate: Any) -> float:
        """|estimated - true| / |true| over all edges but the influx, at 57 times. Takes the result of `fit_rates`."""
        truth = self._enzymes(np.linspace(0, DURATION, 57))
        return float(np.linalg.norm(estimate.at(truth.index)[truth.columns] - truth) / np.linalg.norm(truth))

    def _enzymes(self, times: Any) -> pd.DataFrame:
        return self.at(times)[[edge for edge in self.edges if not edge.startswith("->")]]


def _sampled(truth: pd.DataFrame, noise: float, replicates: int, generator: np.random.Generator) -> pd.DataFrame:
    levels = [truth.index, truth.columns, range(1, replicates + 1)]
    table = pd.MultiIndex.from_product(levels, names=["time", truth.columns.name, "replicate"]).to_frame(index=False)
    factors = 1 + generator.uniform(-noise, noise, len(table))
    return table.assign(value=truth.to_numpy().repeat(replicates) * factors)


def _random_rate(generator: np.random.Generator) -> Polynomial:
    """The quadratic through three values from U(0.05, 0.6), drawn again until it stays above 0.02."""
    while True:
        rate = Polynomial(np.polyfit([0, DURATION / 2, DURATION], generator.uniform(0.05, 0.6, 3), 2)[::-1])
        if rate(np.linspace(0, DURATION, 101)).min() > 0.02:
            return rate


def random_network(nodes: int = 7, *, cycles: int = 0, reversible: int = 0, seed: Any = None) -> KnownNetwork:
    """A random tree of X1, X2, ... with quadratic rates and a constant influx into X1.

    `cycles` adds edges from a species back to its grandparent, and `reversible` adds reverse edges.
    The influx and the initial values are drawn from U(0.5, 2).
    """
    if nodes < 2 + bool(cycles) or not 0 <= cycles <= nodes - 2 or not 0 <= reversible < nodes:
        raise InputError("a tree needs 2 nodes or more, and has room for nodes - 2 cycles and nodes - 1 reverse edges")
    generator = np.random.default_rng(seed)
    names = [f"X{number + 1}" for number in range(nodes)]
    # Children of the root move down only if that is needed to give each cycle a grandparent.
    parent = {child: int(generator.integers(child)) for child in range(1, nodes)}
    for child in range(2, nodes):
        if sum(map(bool, parent.values())) < cycles and not parent[child]:
            parent[child] = child - 1
    deep = [child for child in parent if parent[child]]
    pairs = [(parent[child], child) for child in parent]
    pairs += [(child, parent[parent[child]]) for child in generator.permutation(deep)[:cycles]]
    pairs += [(child, parent[child]) for child in generator.permutation(list(parent))[:reversible]]
    rates = {str(Edge(None, names[0])): Polynomial([generator.uniform(0.5, 2)])}
    rates |= {str(Edge(names[source], names[target])): _random_rate(generator) for source, target in pairs}
    return KnownNetwork(rates, dict(zip(names, generator.uniform(0.5, 2, nodes).tolist(), strict=True)))
