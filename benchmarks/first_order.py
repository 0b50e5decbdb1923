"""First-order networks: the comparison of schemes in Astola et al., speed, and gene ranking."""

from timing import best_seconds, print_table  # isort: skip

import sys
import time
from functools import partial

import numpy as np
from scipy.optimize import Bounds, minimize

from pyisossa import InputError
from pyisossa.linear import fit_rates, random_network, rank_genes
from pyisossa.linear.estimates import LinearForms  # only to hand scheme 2's objective to Nelder-Mead

NETWORKS = 20
TIMES = np.linspace(0, 4, 15)
DESIGNS = [(5, 0.0), (5, 0.1), (15, 0.0), (15, 0.02), (15, 0.1)]
SHAPES = {"trees": {}, "a cycle of three": {"cycles": 1}, "two reverse edges": {"reversible": 2}}
SCHEMES = {
    "1, pointwise": {"method": "pointwise"},
    "2, derivative": {"method": "derivative"},
    "integral": {"method": "integral"},
    "3, trajectory (default)": {},
    "3, shrink=False": {"shrink": False, "progress": False},
    "constant rates": {"degree": 0},
}
TREE_TARGETS = {
    "1, pointwise": "0.07, 0.45, 1e-3, 0.10, 0.33",
    "2, derivative": "0.08, 0.40, 1e-3, 0.10, 0.30",
    "integral": "0.015, 0.40, 1e-4, 0.10, 0.30",
    "3, trajectory (default)": "1e-4, 0.40, 1e-4, 0.10, 0.30",
}


def cases(points, noise, count=NETWORKS, **shape):
    networks = [random_network(seed=seed, **shape) for seed in range(100, 100 + count)]
    return [(net, net.measure(np.linspace(0, 4, points), noise, seed=seed)) for seed, net in enumerate(networks)]


def accuracy():
    print(f"Relative error of the rates: median (worst) of {NETWORKS} random networks of 7 nodes.")
    rows = []
    for shape, keywords in SHAPES.items():
        designs = [cases(*design, **keywords) for design in DESIGNS]
        for scheme, options in SCHEMES.items():
            try:
                errors = [[net.error(fit_rates(net.edges, table, **options)) for net, table in d] for d in designs]
                cells = [f"{np.median(found):.2g} ({max(found):.2g})" for found in errors]
            except InputError:
                cells = ["refused"] * len(DESIGNS)
            rows.append([shape, scheme, *cells, "" if keywords else TREE_TARGETS.get(scheme, "")])
    print_table(["Network", "Scheme", *(f"{n} times, ±{noise:.0%}" for n, noise in DESIGNS), "Targets"], rows)


def nelder_mead_seconds(cost, start, goal):
    """Until SciPy's adaptive Nelder-Mead gets the cost down to the goal, or has evaluated it 30,000 times."""

    def stop_when_close(intermediate_result):
        if intermediate_result.fun <= goal:
            raise StopIteration

    options = {"adaptive": True, "maxfev": 30_000, "xatol": 0, "fatol": 0}
    begun = time.perf_counter()
    minimize(cost, start, method="Nelder-Mead", bounds=Bounds(0), callback=stop_when_close, options=options)
    return time.perf_counter() - begun


def simplex_searches(net, table):
    """Seconds for our own objectives: as the paper searches, with no first estimate, and from our first estimate."""
    slopes, rates = (fit_rates(net.edges, table, method=method) for method in ("derivative", "trajectory"))
    design, target = LinearForms(slopes.layout, "spline").derivative()
    problem, count = rates.fit.problem, rates.layout.n_coefficients
    flat = np.where(np.arange(len(rates.x)) < count, 0.3, problem.start)  # the middle of the true rates' range

    def scheme_2(x):
        return np.sum((design[:, :count] @ x - target + design[:, count:] @ slopes.x[count:]) ** 2)

    def scheme_3(x):
        return np.sum(problem.residuals(x) ** 2)

    return (
        nelder_mead_seconds(scheme_2, flat[:count], 1.01 * scheme_2(slopes.x[:count])),
        nelder_mead_seconds(scheme_3, flat, 1.01 * scheme_3(rates.x)),
        nelder_mead_seconds(scheme_3, problem.start, (1 + 1e-5) * scheme_3(rates.x)),
    )


def speed():
    print("Nine random trees of 7 nodes, at 15 times with ±10% noise: medians, model building included.")
    trees = cases(15, 0.1, 9)
    rows, ours = [], []
    for scheme, target in zip(TREE_TARGETS, ("5 ms", "5 ms", "", "20 ms"), strict=True):
        ours.append([best_seconds(partial(fit_rates, net.edges, table, **SCHEMES[scheme]), 5) for net, table in trees])
        rows.append([f"Scheme {scheme}", f"{1e3 * np.median(ours[-1]):.1f} ms", "", target])
    contests = [
        ("Scheme 2; Nelder-Mead from a flat start to within 1%", ours[1], "20 times"),
        ("Scheme 3; Nelder-Mead from a flat start to within 1%", ours[3], "20 times"),
        ("Scheme 3; Nelder-Mead from our linear estimate to our precision", ours[3], ""),
    ]
    searches = np.transpose([simplex_searches(*tree) for tree in trees])
    for (work, seconds, target), simplex in zip(contests, searches, strict=True):
        ratio = np.median(simplex / seconds)
        rows.append([work, f"{ratio:.0f} times faster", f"{1e3 * np.median(simplex):.0f} ms", target])
    for noise in (0.0, 0.1):
        ((net, table),) = cases(15, noise, 1, nodes=100)
        seconds = best_seconds(partial(fit_rates, net.edges, table), 2)
        rows.append([f"100 nodes, scheme 3, ±{noise:.0%}", f"{seconds:.2f} s", "", "5 s"])
    net, table = trees[0]
    rates = fit_rates(net.edges, table)
    for label, replicates in (("", 1), (", weighted by 3 replicates", 3)):
        genes = net.expression(TIMES, 30_000, replicates=replicates, seed=0)
        seconds = best_seconds(lambda genes=genes, n=replicates: rank_genes(rates, genes, weighted=n > 1).top(), 3)
        rows.append([f"30,000 genes with p-values{label}", f"{seconds:.2f} s", "", "1 s"])
    print_table(["Work", "Measured", "Baseline", "Target"], rows)


def genes():
    print("Genes with ±10% noise among 200 decoys, at 15 times; 200 networks of 6 edges.")
    rows = []
    for noise in (0.0, 0.1):
        fits = [(net, fit_rates(net.edges, table)) for net, table in cases(15, noise, 200)]
        for kind in ("white", "walk", "quadratic"):
            beaten_by, alarms = [], []
            for seed, (net, rates) in enumerate(fits):
                table = net.expression(TIMES, kind=kind, seed=seed)
                for edge, column in rank_genes(rates, table, draws=1).correlations.items():
                    beaten_by.append((column.filter(like="decoy") > column[f"enzyme {edge}"]).sum())
                decoys = table[table["gene"].str.startswith("decoy")]
                nulls = ({}, {"null": "shuffle", "draws": 5000})
                rankings = (rank_genes(rates, decoys, seed=seed, **null) for null in nulls)
                alarms.append([ranking.p_values.min(axis=None) <= 0.05 for ranking in rankings])
            shares = [np.mean(np.less(beaten_by, 1)), np.mean(np.less(beaten_by, 10)), *np.mean(alarms, axis=0)]
            target = "first 90%; " * (kind == "white" and not noise) + "false alarms about 5%"
            rows.append([f"±{noise:.0%}", kind, *(f"{share:.1%}" for share in shares), target])
    header = ["Concentration noise", "Decoys", "First", "Top 10", "False alarms", "With shuffling", "Target"]
    print_table(header, rows)


if __name__ == "__main__":
    for part in (speed, accuracy, genes):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
