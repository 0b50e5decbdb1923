"""Fits of published studies, on one core."""

from timing import data_folder, print_table  # isort: skip

import time

from published_fits import FIBROBLAST_FLUXES, acetate_with_published_initial_values, three_times_off
from studies import ACETATE_INTERVALS, acetate_problem, fibroblast_problem

import pyisossa as iso

STARTS = 10


def timed(call, **keywords):
    begun = time.perf_counter()
    return call(progress=False, workers=1, **keywords), time.perf_counter() - begun


def at_start(problem):
    return f"{(problem.residuals(problem.start) ** 2).sum():.2f}"


def acetate(data):
    held = acetate_with_published_initial_values(data)
    held.fit(max_iterations=1)  # loads SciPy
    yield "Acetate at the published values", at_start(held), "96.6", "96.65 ± 0.1"
    for name, build in (("as published", acetate_with_published_initial_values), ("free", acetate_problem)):
        problem = build(data)
        fits, seconds = zip(
            *(timed(problem.fit, start=three_times_off(problem, n)) for n in range(STARTS)), strict=True
        )
        worst = f"{max(fit.ssr for fit in fits):.2f} in {max(seconds):.2f} s"
        yield f"Acetate, initial values {name}: worst of {STARTS} starts 3 times off", worst, "96.6", "96.7 in 10 s"
        inside = [key for key, (low, high) in ACETATE_INTERVALS.items() if low < fits[0].parameters[key] < high]
        yield "... inside their published intervals", ", ".join(inside), "", ", ".join(ACETATE_INTERVALS)
        table, seconds = timed(fits[0].intervals)
        loose = f"{', '.join(table.index[~table['determined']])} ({seconds:.1f} s)"
        yield "... reported as loose", loose, "", "Vs, Kms, Vp, Vt, Kt"
        row = iso.compare_fits({"both": fits[0], "none": build(data, inhibited=()).fit()}).loc["none"]
        found = f"{row['ssr']:.1f}, p = {row['p_value']:.2g}, AICc higher by {row['delta_aicc']:.0f}"
        yield "... without inhibition", found, "1001.3", "rejected"


def fibroblast(data):
    problem = fibroblast_problem(data)
    yield "Fibroblast at the published values", at_start(problem), "391.7 (INCA)", "396.6 ± 2"
    fit, seconds = timed(problem.fit)
    yield "Fibroblast, refit", f"{fit.ssr:.2f} in {seconds:.2f} s", "", "396.6 in 60 s"
    table, seconds = timed(fit.intervals)
    yield f"... all {len(table)} intervals", f"{seconds:.2f} s", "", ""
    for name, published in FIBROBLAST_FLUXES.items():
        yield (
            f"... {name}",
            "{value:.1f} ({lower:.1f} to {upper:.1f})".format(**table.loc[f"{name}.net"]),
            published,
            "",
        )


def synechocystis(data):
    problem = iso.read_fluxml(data / "fluxml" / "Syn.fml", configuration="bayes")
    for iterations in range(1, 1000):
        fit, seconds = timed(problem.fit, max_iterations=iterations)
        if fit.ssr < 256 or fit.converged:
            break
    yield "Syn.fml, bayes: under 256", f"{fit.ssr:.1f} in {seconds:.2f} s", "256 in 60 s (x3cflux)", "10 s"
    fit, seconds = timed(problem.fit)
    yield (
        "... to the end",
        f"{fit.ssr:.2f} in {seconds:.2f} s, {'' if fit.converged else 'not '}converged",
        "",
        "converged",
    )


if __name__ == "__main__" and (folder := data_folder()):
    rows = (row for study in (acetate, fibroblast, synechocystis) for row in study(folder))
    print_table(["Work", "Measured", "Published", "Target"], rows)
