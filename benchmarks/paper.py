"""The case of Thommen et al. against the stated figures of their program, and larger networks that were not tuned on.

The original's times were measured on one core of an AMD EPYC (Zen 5) and are not scaled to this machine.
"""

from timing import best_seconds, print_table  # isort: skip


import resource
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from large_networks import CARBON_AND_HYDROGEN, with_hydrogens

import pyisossa as iso

ORIGINAL_COST, ORIGINAL_EVENT_NS, ORIGINAL_DSA_MS = 1.6e-5, 103, 388
TIMES = [2, 5, 10, 20, 30, 40, 50]
MODEL, TRACER = iso.examples.ppp_model(), iso.examples.ppp_tracer()

Row = tuple[str, str, str, str]


def ssa(model: iso.Model = MODEL, tracer: iso.Tracer = TRACER, times: Any = TIMES, **options: Any) -> iso.Run:
    return iso.simulate(model, tracer, times, **({"method": "ssa", "seed": 0, "progress": False} | options))


def fractions(run: iso.Run) -> np.ndarray:
    """The 322 values of the original's error: m0 to m3 of each pool at each time."""
    return np.hstack([run.mid(name).to_numpy()[:, :4] for name in MODEL.pools])


def event_nanoseconds(*arguments: Any, repeats: int = 5, **options: Any) -> float:
    events = ssa(*arguments, **options).events
    return 1e9 * best_seconds(lambda: ssa(*arguments, **options), repeats) / events


def generated(n_reactions: int) -> tuple[iso.Model, iso.Tracer]:
    """A random mass-action network of four-carbon pools. One reaction in ten uses a cofactor that all share."""
    rng = np.random.default_rng(n_reactions)
    pools = [f"M{number}" for number in range(n_reactions // 3)]
    equations = ["S (abcd) -> M0 (abcd)", "-> ATP", "ATP ->", f"{pools[-1]} (abcd) ->"]
    equations += [f"{pools[rng.integers(n)]} (abcd) <=> {pools[n]} (abcd)" for n in range(1, len(pools))]
    while len(equations) < n_reactions:
        a, b, c, d = rng.choice(pools, 4, replace=False)
        atoms = "".join(rng.permutation(list("abcdefgh")))
        if rng.random() < 0.15:
            equations.append(f"{a} (abcd) + ATP <=> {b} (dcba) + ATP")
        else:
            equations.append(f"{a} (abcd) + {b} (efgh) <=> {c} ({atoms[:4]}) + {d} ({atoms[4:]})")
    reactions = {
        f"r{number}": {"equation": equation, "mass_action": rng.uniform(0.5, 1.5, 1 + ("<=>" in equation)).tolist()}
        for number, equation in enumerate(equations)
    }
    model = iso.Model(reactions=reactions, pools=dict.fromkeys([*pools, "ATP"], 1.0), external=["S"])
    return model, iso.Tracer({"S": {"1-13C": 0.5, "U-13C": 0.5}})


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def print_extra_memory() -> None:
    """Runs in a process of its own, whose peak is not yet set by other work."""
    ssa()
    before, begun = peak_megabytes(), time.perf_counter()
    events = ssa(omega=100_000).events
    seconds = time.perf_counter() - begun
    print(f"{peak_megabytes() - before:.0f} MB extra; {events / 1e6:.0f} million events in {seconds:.1f} s")


def paper_rows() -> Iterator[Row]:
    memory = subprocess.check_output([sys.executable, __file__, "memory"], text=True).strip()
    exact = iso.simulate(MODEL, TRACER, TIMES, method="dsa", rtol=1e-11)
    for replicates in (256, 512):
        squared = np.mean([(fractions(ssa(replicates=replicates, seed=n)) - fractions(exact)) ** 2 for n in range(20)])
        seconds = best_seconds(lambda: ssa(replicates=replicates), 10)  # noqa: B023
        cost = seconds * squared
        measured = (
            f"{cost:.2g} ({1e3 * seconds:.1f} ms, error {squared**0.5:.4f}): {ORIGINAL_COST / cost:.0f} times lower"
        )
        yield f"SSA cost, {replicates} replicates at Ω = 100", measured, f"{ORIGINAL_COST:g}", "150 times lower"
    for omega, repeats in ((100, 40), (1000, 8), (10_000, 3)):
        each = event_nanoseconds(omega=omega, repeats=repeats)
        measured = f"{each:.1f} ns an event: {ORIGINAL_EVENT_NS / each:.1f} times faster"
        yield f"One SSA trajectory, Ω = {omega:,}", measured, f"{ORIGINAL_EVENT_NS} ns", "3 times faster; aim for 5"
    wide = with_hydrogens(), CARBON_AND_HYDROGEN
    pairs = [[event_nanoseconds(*case, omega=1000, repeats=2) for case in (wide, (MODEL, TRACER))] for _ in range(5)]
    longer, shorter = np.min(pairs, axis=0)
    yield "18 atoms a hexose in place of 6, Ω = 1,000", f"{longer / shorter - 1:+.0%}", "+60%", "at most +15%"

    def dsa() -> iso.Run:
        return iso.simulate(MODEL, TRACER, TIMES, method="dsa", rtol=1e-4)

    error = max(np.abs(dsa().mid(name) - exact.mid(name)).to_numpy().max() for name in MODEL.pools)
    milliseconds = 1e3 * best_seconds(dsa, 50)
    measured = f"{milliseconds:.2f} ms, error {error:.1e}: {ORIGINAL_DSA_MS / milliseconds:.0f} times faster"
    yield "DSA at rtol = 1e-4", measured, f"{ORIGINAL_DSA_MS} ms", "100 times faster, error under 1e-4"
    yield "One trajectory, Ω = 100,000", memory, "", "under 60 MB extra"
    one, two = (best_seconds(lambda: ssa(replicates=2048, workers=n), 7) for n in (1, 2))  # noqa: B023
    yield "2,048 replicates on two threads", f"{one / two:.2f} times one thread", "", "1.8 times"


def network_rows() -> Iterator[tuple[str, ...]]:
    """Each run has about two million events, or a tenth of that with replicates."""
    for n_reactions in (15, 120, 1000):
        case = (*generated(n_reactions), [1, 5])
        omega = 2e8 / ssa(*case).events
        modes = (
            {"omega": omega},
            {"omega": omega, "intervals": "exponential"},
            {"omega": omega / 10, "replicates": 256},
        )
        yield f"{n_reactions:,}", *(f"{event_nanoseconds(*case, repeats=3, **mode):.0f}" for mode in modes)


if __name__ == "__main__":
    if sys.argv[1:] == ["memory"]:
        print_extra_memory()
    else:
        print_table(("Work", "Measured", "Original", "Target"), paper_rows())
        columns = ("Fixed intervals, ns an event", "Exponential intervals, ns an event", "256 replicates, ns an event")
        print_table(("Reactions in a generated network", *columns), network_rows())
