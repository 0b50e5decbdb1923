"""The example of Thommen et al., simulated by each engine and then fitted."""

import io
import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from pyisossa import _kernels
from pyisossa._files.text import write_atomically
from pyisossa._fitting import Problem
from pyisossa._problem.experiment import Experiment
from pyisossa._run import Run, simulate
from pyisossa.examples import ppp_measurements, ppp_model, ppp_tracer

FREE = ("k1", "k2f", "k3f", "k4f", "k6", "k7", "k13", "k14")


def run_demo(folder: Path) -> None:
    print(
        f"Glycolysis and the pentose phosphate pathway; glucose uptake doubles at t = 0 ({_kernels.variant} kernels).\n"
    )
    _save(_compare_engines().plot(), folder / "labelling.png")
    model = ppp_model()
    wrong = model.with_parameters({name: model.parameters[name] * (3, 1 / 3)[n % 2] for n, name in enumerate(FREE)})
    measurements = ppp_measurements(fraction_sd=0.01, concentration_sd=0.05, seed=1)
    begun = time.perf_counter()
    fit = Problem(wrong, [Experiment(ppp_tracer(), measurements)], free=FREE).fit()
    print(f"\nFit to {len(measurements)} noisy values, from a start 3 times off: {time.perf_counter() - begun:.2f} s")
    print(f"Chi-square per degree of freedom {fit.reduced_chi_square:.2f}; estimates with 95% intervals:\n")
    table = fit.intervals()[["value", "lower", "upper"]]
    print(table.assign(true=[model.parameters[name] for name in table.index]).round(3).to_string())
    _save(fit.plot(), folder / "fit.png")
    _save(fit.plot_fluxes(), folder / "fluxes.png")
    print(f"\nPlots: labelling.png, fit.png and fluxes.png in {folder}")


def _compare_engines() -> Run:
    model, tracer, times = ppp_model(), ppp_tracer(), np.linspace(0, 50, 51)
    exact = simulate(model, tracer, times, rtol=1e-10)
    for label, method, replicates in (
        ("EMU", "emu", 1),
        ("DSA", "dsa", 1),
        ("SSA × 256", "ssa", 256),
        ("SSA", "ssa", 1),
    ):
        begun = time.perf_counter()
        run = simulate(model, tracer, times, method=method, replicates=replicates, seed=1)
        milliseconds = 1e3 * (time.perf_counter() - begun)
        error = np.sqrt(np.mean(np.hstack([run.mid(name) - exact.mid(name) for name in model.pools]) ** 2))
        events = f", {run.events:,} events" if run.events else ""
        print(f"{label:<10}{milliseconds:6.1f} ms with set-up, typical error in a fraction {error:.0e}{events}")
    return run


def _save(figure: Figure, path: Path) -> None:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=90)
    write_atomically(path, picture.getvalue())
