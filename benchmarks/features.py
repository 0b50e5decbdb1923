"""Each public feature on a usual input and on one ten times the size, to show what grows faster than its job.

The inputs are rows of 2 and 20 cells with the paper's network at random rates. Ten parameters are fitted in both,
so the larger fit has ten times the reactions and ten times the data.
"""

from timing import best_seconds, print_table  # isort: skip

import io
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from large_networks import tissue

import pyisossa as iso

TRACER = iso.examples.ppp_tracer()
TIMES = [1, 2, 5, 10, 20]
FREE = [f"{name}_0" for name in ("k1", "k2f", "k2b", "k3f", "k4f", "k6", "k7", "k8f", "k13", "k14")]
QUIET = {"progress": False, "workers": 1}


def command(*arguments):
    subprocess.run([sys.executable, "-P", "-m", "pyisossa", *map(str, arguments)], check=True, capture_output=True)


def draw(figure):
    figure.savefig(io.BytesIO(), format="png")


def write_study(cells, folder):
    model = tissue(cells)
    table = iso.simulate(model, TRACER, TIMES).table().query("kind != 'rate'").assign(sd=0.02)
    table["value"] += np.random.default_rng(cells).normal(0, 0.018, len(table))  # so that chi-square < 1 exists
    iso.write_model(model.with_parameters(dict.fromkeys(FREE, 1.0)), folder / "model.toml")
    iso.write_csv(table, folder / "data.csv")
    (folder / "study.toml").write_text(
        f'model = "model.toml"\ndata = "data.csv"\nfree = {FREE}\n'
        '[experiments.a]\ntracer = { GLU = { "1-13C" = 0.5, "2-13C" = 0.5 } }\n'
    )


def features(folder):
    model_file, study = folder / "model.toml", folder / "study.toml"
    model, problem = iso.read_model(model_file), iso.read_problem(study)
    fit = problem.fit(**QUIET)
    single = iso.Problem(fit.model, problem.experiments, FREE[:1]).fit(**QUIET)
    run = iso.simulate(model, TRACER, TIMES)

    def fresh(fit=fit):  # a fit remembers its finished jobs
        return iso.Fit.from_dict(fit.problem, fit.to_dict())

    def simulate(**options):
        return iso.simulate(model, TRACER, TIMES, seed=1, progress=False, **options)

    return {
        "Read a model": lambda: iso.read_model(model_file),
        "Read measurements": lambda: iso.read_measurements(folder / "data.csv"),
        "Read and compile a study": lambda: iso.read_problem(study),
        "EMU": lambda: simulate(method="emu"),
        "DSA": lambda: simulate(method="dsa"),
        "SSA, one trajectory": lambda: simulate(method="ssa"),
        "SSA, exponential intervals": lambda: simulate(method="ssa", intervals="exponential"),
        "SSA, 256 replicates": lambda: simulate(method="ssa", replicates=256),
        "`run.table()`": run.table,
        "Fit": lambda: problem.fit(**QUIET),
        "Covariance intervals": lambda: fresh().intervals("covariance"),
        "Flux bands": lambda: fresh().flux_bands(TIMES, "covariance"),
        "Profile of one parameter": lambda: fresh().intervals("profile", names=FREE[:1], **QUIET),
        "One-at-a-time range of one parameter": lambda: fresh().intervals("one-at-a-time", names=FREE[:1], **QUIET),
        "Bootstrap, 10 samples": lambda: fresh().bootstrap(10, **QUIET),
        "Posterior of one parameter, 200 steps of 4 walkers": lambda: fresh(single).sample(
            200, 1, walkers=4, ensembles=1, **QUIET
        ),
        "Plot a run": lambda: draw(run.plot()),
        "Plot a fit": lambda: draw(fit.plot()),
        "Save and load a fit": lambda: (iso.save(fit, folder / "fit.json"), iso.load(folder / "fit.json")),
        "Report": lambda: iso.write_report(fresh(), folder / "report.html"),
        "`pyisossa check`": lambda: command("check", study),
        "`pyisossa simulate`": lambda: command("simulate", study, "-o", folder / "simulated"),
        "`pyisossa fit`, with its report": lambda: command("fit", study, "-o", folder / "fitted"),
    }


def seconds(call):
    begun = time.perf_counter()
    call()
    first = time.perf_counter() - begun
    return first if first > 1 else min(first, best_seconds(call, 2))


def import_seconds():
    code = "import time; begun = time.perf_counter(); import pyisossa; print(time.perf_counter() - begun)"
    return min(float(subprocess.check_output([sys.executable, "-P", "-c", code])) for _ in range(5))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        write_study(2, Path(small))
        write_study(20, Path(large))
        usual, tenfold = features(Path(small)), features(Path(large))
        times = ((name, seconds(usual[name]), seconds(tenfold[name])) for name in usual)
        print_table(
            ["Feature", "33 reactions, ms", "357 reactions, ms", "Ratio"],
            ((name, f"{1e3 * a:,.1f}", f"{1e3 * b:,.0f}", f"{b / a:.1f}") for name, a, b in times),
        )
    print(f"\n`import pyisossa`: {import_seconds():.2f} s (target 0.5 s)")
