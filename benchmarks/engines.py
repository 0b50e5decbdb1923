"""Changing fluxes, many atoms and many reactions; and the three engines on the same jobs."""

from timing import best_seconds, print_table  # isort: skip

import time
import tracemalloc

import numpy as np
from large_networks import CARBON_AND_HYDROGEN, tissue, with_hydrogens

import pyisossa as iso

PPP, GLUCOSE = iso.examples.ppp_model(), iso.examples.ppp_tracer()
TIMES = [*iso.examples.PPP_TIMES, 50]


def fractions(run, **options):
    return np.hstack([run.mid(name, **options) for name in run.model.pools])


def paper_case():
    exact = fractions(iso.simulate(PPP, GLUCOSE, TIMES, method="dsa", rtol=1e-11))
    error = np.abs(fractions(iso.simulate(PPP, GLUCOSE, TIMES)) - exact).max()
    seconds = best_seconds(lambda: iso.simulate(PPP, GLUCOSE, TIMES), 50)
    yield "The paper's case, `iso.simulate`", f"{1e3 * seconds:.2f} ms, error {error:.0e}", "3 ms at 1e-6"
    problem = iso.Problem(PPP, [iso.Experiment(GLUCOSE, iso.examples.ppp_measurements(0.05, 0.25, times=TIMES))])
    seconds = best_seconds(lambda: problem.jacobian(problem.start), 20)
    yield f"Its Jacobian in {len(problem.start)} constants", f"{1e3 * seconds:.1f} ms", "25 ms"


def carbon_and_hydrogen():
    def resolved(**options):
        return fractions(iso.simulate(with_hydrogens(), CARBON_AND_HYDROGEN, TIMES, **options), by_element=True)

    seconds = best_seconds(resolved, 3)
    error = np.abs(resolved() - resolved(rtol=1e-10)).max()
    yield "Carbon and hydrogen resolved, all pools, with set-up", f"{seconds:.2f} s, error {error:.0e}", "2 s at 0.005"


def growth():
    for cells in (7, 21, 67):
        begun = time.perf_counter()
        model = tissue(cells)
        iso.simulate(model, GLUCOSE, TIMES, progress=False)
        first = time.perf_counter() - begun
        again = best_seconds(lambda model=model: iso.simulate(model, GLUCOSE, TIMES, progress=False), 3)
        tracemalloc.start()
        run = iso.simulate(tissue(cells), GLUCOSE, TIMES, progress=False)
        megabytes = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        yield len(model.reactions), run.work["units"], f"{first:.2f}", f"{1e3 * again:.0f}", f"{megabytes:.0f}"


def comparison():
    fast = {name: 1e3 for name in PPP.own_parameters if name.startswith(("k2", "k5", "k9"))}
    jobs = {
        "The paper's case": (PPP, GLUCOSE),
        "With three exchanges 1,000 times faster": (PPP.with_parameters(fast), GLUCOSE),
        "With 21 atoms a molecule": (with_hydrogens(), CARBON_AND_HYDROGEN),
        "123 reactions": (tissue(7), GLUCOSE),
    }
    engines = [{"method": "emu"}, {"method": "dsa"}, {"method": "ssa", "replicates": 256, "seed": 1}]
    for name, (model, tracer) in jobs.items():
        exact = fractions(iso.simulate(model, tracer, TIMES, rtol=1e-10))
        cells = []
        for options in engines:

            def run(model=model, tracer=tracer, options=options):
                return iso.simulate(model, tracer, TIMES, progress=False, **options)

            try:
                begun = time.perf_counter()
                error = np.abs(fractions(run()) - exact).max()
                seconds = time.perf_counter() - begun
                seconds = best_seconds(run, 3) if seconds < 3 else seconds
                cells.append(f"{1e3 * seconds:,.1f} ms, {error:.0e}")
            except (iso.InputError, iso.SolverError):
                cells.append("refused")
        yield name, *cells


def spline_fit():
    experiment = iso.Experiment(GLUCOSE, iso.examples.ppp_measurements(0.01, 0.05, seed=1))

    def bands():
        return (
            iso.Problem(PPP, [experiment], splines=iso.Splines()).fit(progress=False).flux_bands(iso.examples.PPP_TIMES)
        )

    yield "Spline fit of the paper's case, with bands", f"{best_seconds(bands, 2):.2f} s", "30 s"


if __name__ == "__main__":
    print_table(["Work", "Measured", "Target"], [*paper_case(), *carbon_and_hydrogen(), *spline_fit()])
    print_table(["Reactions", "Units", "Model and first run, s", "Next run, ms", "Peak memory, MB"], growth())
    print_table(["Time and largest error", "EMU", "DSA", "SSA, Ω = 100, 256 replicates"], comparison())
