"""Which tree, among the allowed edges, explains the data best."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pyisossa._errors import InputError, listed
from pyisossa._fitting.interface import check_count, check_share
from pyisossa._fitting.jobs import JobOptions, Runner, digest
from pyisossa.linear.fitting import fit_rates
from pyisossa.linear.network import Edge, FirstOrderNetwork, read_edges
from pyisossa.linear.rates import Rates
from pyisossa.linear.tables import read_readings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_TREES = 20_000
RESOLUTION = 30  # differences in fit under this many times `rtol` may be the solver's own


def candidate_trees(allowed: Iterable[str], root: str | None = None) -> list[list[str]]:
    """Every tree of allowed edges that reaches all species from the root. Each keeps all the influxes and sinks.

    The root is by default the species that no other leads to, or else the one with the influx, or else any.
    """
    network = FirstOrderNetwork(read_edges(allowed))
    steps = [edge for edge in network.edges if None not in edge]
    roots = _roots(network, steps) if root is None else [network.species[network.find(root)]]
    count = sum(_count_trees(network, steps, name) for name in roots)
    if count > MAX_TREES + 0.5:
        raise InputError(f"the edges allow {count:.3g} trees, over the limit of {MAX_TREES:,}; allow fewer edges")
    if count < 0.5:
        reached = _reached(roots[0], steps)
        raise InputError(
            f"no allowed edges lead from {roots[0]} to {listed([n for n in network.species if n not in reached])}; "
            "add some, or choose another `root`"
        )
    trees = (tree for name in roots for tree in _spanning_trees(name, steps, len(network.species)))
    return [[str(edge) for edge in network.edges if None in edge or edge in tree] for tree in trees]


def _roots(network: FirstOrderNetwork, steps: Sequence[Edge]) -> Sequence[str]:
    fed = [edge.target for edge in network.edges if edge.source is None and edge.target is not None]
    made = {edge.target for edge in steps}
    return [name for name in network.species if name not in made][:1] or (fed if len(fed) == 1 else network.species)


def _count_trees(network: FirstOrderNetwork, steps: Sequence[Edge], root: str) -> float:
    """Tutte's matrix-tree theorem."""
    laplacian = np.zeros((network.outside, network.outside))
    for source, target in zip(network.sources, network.targets, strict=True):
        if network.outside not in (source, target):
            laplacian[[target, source], target] += 1, -1
    others = np.arange(network.outside) != network.find(root)
    if len(_reached(root, steps)) < network.outside:
        return 0.0
    return float(np.exp(min(np.linalg.slogdet(laplacian[others][:, others])[1], 700)))


def _reached(root: str, edges: Iterable[Edge]) -> set[str | None]:
    following: dict[str | None, list[str | None]] = {}
    for source, target in edges:
        following.setdefault(source, []).append(target)
    reached: list[str | None] = [root]
    for name in reached:
        reached += following.pop(name, [])
    return set(reached)


def _spanning_trees(root: str, steps: Sequence[Edge], n_species: int) -> Iterator[set[Edge]]:
    """Chooses each species' parent in turn, and follows a choice only while all species can still be reached."""
    pending = [[edge for edge in steps if edge.target != root]]
    while pending:
        edges = pending.pop()
        if len(_reached(root, edges)) < n_species:
            continue
        parents = Counter(edge.target for edge in edges)
        undecided = next((name for name, count in parents.items() if count > 1), None)
        if undecided is None:
            yield set(edges)
        else:
            rest = [edge for edge in edges if edge.target != undecided]
            pending += [[*rest, edge] for edge in reversed(edges) if edge.target == undecided]


def rank_trees(
    allowed: Iterable[str],
    table: Any,
    *,
    root: str | None = None,
    level: float = 0.95,
    **options: Any,
) -> "TreeRanking":
    """Fit each of `candidate_trees(allowed, root)`, and say which of them the data cannot tell from the best.

    The options are those of `fit_rates`, and `workers`, `executor`, `checkpoint` and `progress` as in `Problem.fit`.
    """
    check_share("level", level, 0.95)
    # Small fits spend most of their time in Python, where threads only wait for each other.
    jobs: Any = {"workers": 1} | {name: options.pop(name) for name in JobOptions.__annotations__ if name in options}
    trees, readings = candidate_trees(allowed, root), read_readings(table, "species")
    context = digest(readings, sorted(options.items()))
    sums = Runner(**jobs).run("trees", partial(_sum_of_squares, readings, options), trees, context, {})
    order = np.argsort(sums, kind="stable")
    best = fit_rates(trees[order[0]], readings, **options)
    return TreeRanking([trees[number] for number in order], np.array(sums)[order], best, level)


def _sum_of_squares(readings: Any, options: dict[str, Any], tree: list[str]) -> float:
    return fit_rates(tree, readings, progress=False, **options).ssr


class TreeRanking:
    """The result of `rank_trees`. `best` is the best tree's fit, and `table` has a row a tree, best first.

    A tree is `plausible` unless an F-test rejects it against the best, with the coefficients of the edges in
    which they differ as degrees of freedom. That is conservative: a network with the edges of both would fit at
    least as well as the best. `weight` is the Akaike weight.
    """

    def __init__(self, trees: list[list[str]], sums: np.ndarray, best: Rates, level: float) -> None:
        from scipy.special import fdtrc

        layout, courses = best.layout, best.layout.courses
        self.trees, self.best, self.level = trees, best, level
        freedom = len(courses.values) - layout.size
        unresolved = (RESOLUTION * best.rtol) ** 2 * np.mean((courses.values / courses.sd) ** 2)
        variance = max(sums[0] / freedom, unresolved, 1e-300) if freedom > 0 else np.inf
        excess = (sums - sums[0]) / variance
        swapped = [[edge for edge in tree if edge not in trees[0]] for tree in trees]
        extra = np.array([max(len(edges), 1) for edges in swapped]) * (best.degree + 1)
        p_values = fdtrc(extra, max(freedom, 1), excess / extra)
        # All trees have as many parameters, so AIC differs by n log(ssr / least ssr); freedom is the small-sample n.
        weights = (1 + excess / max(freedom, 1)) ** (-max(freedom, 1) / 2)
        self.table = pd.DataFrame(
            {
                "differs_by": [", ".join(edges) for edges in swapped],
                "ssr": sums,
                "weight": weights / weights.sum(),
                "p_value": p_values,
                "plausible": p_values > 1 - level,
            },
            pd.RangeIndex(1, len(trees) + 1, name="rank"),
        )

    @property
    def plausible(self) -> list[list[str]]:
        """The trees that the data cannot tell from the best, itself included."""
        return [tree for tree, kept in zip(self.trees, self.table["plausible"], strict=True) if kept]

    def support(self) -> pd.DataFrame:
        """For each edge, the summed weight of the trees that have it, and whether all plausible trees do."""
        rows = self.table.assign(edge=self.trees).explode("edge")
        sums = rows.groupby("edge", sort=False)[["weight", "plausible"]].sum()
        return pd.DataFrame({"weight": sums["weight"], "certain": sums["plausible"] == len(self.plausible)})

    def plot(self, count: int = 20) -> "Figure":
        """The sums of squares of the best trees."""
        from pyisossa.linear.plots import plot_trees

        check_count("count", count, 1, 200)
        return plot_trees(self, count)

    def __repr__(self) -> str:
        rivals = len(self.plausible) - 1
        verdict = f"the data cannot tell {rivals} more from the best" if rivals else "the best stands alone"
        return f"<TreeRanking: {len(self.trees)} trees; {verdict}>"

    def _repr_html_(self) -> str:
        return f"<p><b>{repr(self)[1:-1]}</b></p>{self.table.head(10).to_html(float_format='{:.3g}'.format)}"
