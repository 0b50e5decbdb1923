"""What each subcommand does, in terms of the public API."""

import io
import re
import sys
from argparse import Namespace
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import pyisossa as iso
from pyisossa._errors import InputError, listed
from pyisossa._files.text import blaming, read_text, read_toml, write_atomically
from pyisossa._report.findings import Findings
from pyisossa._study.keys import checked_table, keywords_of
from pyisossa._study.problem_file import ProblemFile
from pyisossa._study.results import claim

FIT_KEYS = ("starts", "seed", "estimate_sd", "tolerance", "max_iterations", "workers")
FIGURES = "figures"


def _open(options: Namespace) -> Any:
    """A Model, Problem, Fit or ProblemFile, by the file's ending."""
    path = options.file
    ending = path.suffix.lower()
    if ending == ".fml" or (ending == ".xml" and "<fluxml" in read_text(path)[:10_000]):
        return iso.read_fluxml(path, **({"configuration": options.configuration} if options.configuration else {}))
    if options.configuration:
        raise InputError("--configuration is for FluxML files")
    if ending == ".toml":
        return ProblemFile(path) if {"model", "experiments"} & read_toml(path).keys() else iso.read_model(path)
    readers: dict[str, Any] = {".json": iso.load, ".xml": iso.read_sbml, ".sbml": iso.read_sbml}
    try:
        return readers.get(ending, iso.read_reactions)(path)
    except InputError as error:
        if re.search("`(external|reactions|ignore_events)`", str(error)):
            raise InputError(
                f'{error}\nGive such keys in a problem file, under [model] with file = "{path.name}".'
            ) from None
        raise


def _given(options: Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(options, name) for name in names if getattr(options, name) is not None}


def _folder(options: Namespace) -> Path:
    return options.output or Path(f"{options.file.stem}-{options.command}")


def _fit_options(source: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keywords of the fit and of the report."""
    if not isinstance(source, ProblemFile):
        return {}, {}
    with blaming(source.path):
        return (
            checked_table(source.keys.get("fit", {}), "fit", FIT_KEYS),
            checked_table(source.keys.get("report", {}), "report", keywords_of(iso.write_report)),
        )


def check(options: Namespace) -> None:
    source = _open(options)
    model = source if isinstance(source, iso.Model) else source.model
    print(repr(model)[1:-1])
    print(f"External: {listed(model.external, most=40) or 'none'}")
    if model.balanced:
        print(f"Free fluxes: {listed(model.free_fluxes, most=40) or 'none'}")
    _, report = _fit_options(source)
    if isinstance(source, ProblemFile) and not source.has_data:
        for name in source.tracers if source.has_experiments else ():
            print(f"Experiment {name}: no measurements yet")
    elif not isinstance(source, iso.Model):
        problem = getattr(source, "problem", source)
        Findings.check_options(problem, **report)
        table = problem.predict(source.x if isinstance(source, iso.Fit) else None)
        for name, rows in table.groupby("experiment", sort=False):
            print(f"Experiment {name}: {len(rows)} values of {listed(list(rows['species'].unique()))}")
        print(f"{len(problem.names)} free parameters: {listed(problem.names)}")
        print(f"Sum of squares at these values: {(table['residual'] ** 2).sum():.6g}")
    print(f"No problems found in {options.file}.")


def _tracer(options: Namespace) -> iso.Tracer:
    inputs: dict[str, dict[str, Any]] = {}
    for species, label, share in options.tracer:
        mixture = inputs.setdefault(species, {})
        mixture[label] = mixture.get(label, 0.0) + share
    for mixture in inputs.values():
        mixture.setdefault("unlabelled", "rest")
    return iso.Tracer(inputs, natural_abundance=options.natural_abundance, **_given(options, "purity"))


def _cases(source: Any, options: Namespace) -> dict[str, tuple[iso.Model, iso.Tracer | None]]:
    """The model and tracer of each simulation, by experiment."""
    if not options.tracer and (options.purity is not None or options.natural_abundance):
        raise InputError("--purity and --natural-abundance describe a --tracer; give one")
    model = source if isinstance(source, iso.Model) else source.model
    if options.tracer or model is source or (isinstance(source, ProblemFile) and not source.has_experiments):
        return {"": (model, _tracer(options) if options.tracer else None)}
    if isinstance(source, ProblemFile):
        changes = {name: source.options_of(name)["parameters"] for name in source.tracers}
        return {name: (model.with_parameters(changes[name]), tracer) for name, tracer in source.tracers.items()}
    problem, x = (source.problem, source.x) if isinstance(source, iso.Fit) else (source, source.start)
    return {problem.labels[n]: (problem.model_at(x, n), each.tracer) for n, each in enumerate(problem.experiments)}


def _measured_times(source: Any) -> Any:
    if isinstance(source, iso.Model) or (isinstance(source, ProblemFile) and not source.has_data):
        raise InputError("say when to report, as in --times 0:60:1, or --times inf for the stationary state")
    tables = [each.table for each in getattr(source, "problem", source).experiments]
    return np.unique(pd.concat([table.loc[table["kind"] != "rate", "time"] for table in tables]).dropna())


def simulate(options: Namespace) -> None:
    source, folder = _open(options), _folder(options)
    cases, times = _cases(source, options), options.times or _measured_times(source)
    settings = source.settings if isinstance(source, ProblemFile) else {}
    settings = (
        {"progress": sys.stderr.isatty()} | settings | _given(options, "method", "rtol", "omega", "replicates", "seed")
    )
    runs = {
        name: iso.simulate(
            model.with_parameters(dict(options.set)) if options.set else model,
            tracer,
            times,
            measured=options.species,
            **settings,
        )
        for name, (model, tracer) in cases.items()
    }
    claim(folder, ["simulation.csv", FIGURES])
    tables = {name: run.table() for name, run in runs.items()}
    table = tables[""] if "" in tables else pd.concat(tables, names=["experiment"]).droplevel(1)
    iso.write_csv(table, folder / "simulation.csv")
    pictures = []
    for name, run in runs.items():
        for kind, figure in (("labelling", run.plot()), ("fluxes", run.plot_fluxes())):
            figure.savefig(picture := io.BytesIO(), format="svg")
            pictures.append((kind, picture.getvalue()))
        print(f"{name}: " * bool(name) + repr(run)[1:-1] + f", seed {run.seed}" * (run.method == "ssa"))
    _write_figures(folder, pictures)
    print(f"Wrote simulation.csv and {FIGURES} to {folder}")


def _write_figures(folder: Path, pictures: list[tuple[str, bytes]]) -> None:
    """Numbered within each kind; an earlier run may have had more."""
    counts: Counter[str] = Counter()
    for kind, svg in pictures:
        counts[kind] += 1
        write_atomically(folder / FIGURES / f"{kind}-{counts[kind]}.svg", svg)
    for kind, count in counts.items():
        while (stale := folder / FIGURES / f"{kind}-{(count := count + 1)}.svg").exists():
            stale.unlink()


def fit(options: Namespace) -> bool:
    """Whether the fit can be trusted."""
    from pyisossa._report.page import number, write_page

    source, folder = _open(options), _folder(options)
    if isinstance(source, iso.Model):
        raise InputError(
            f'{options.file} is only a model; fit a problem file that has model = "{options.file.name}" and the data'
        )
    search, report = _fit_options(source)
    report |= _given(options, "intervals")
    problem = getattr(source, "problem", source)
    with blaming(options.file):
        Findings.check_options(problem, **report)
        claim(folder, ["fit.json", "fluxes.csv", "parameters.csv", "residuals.csv", "report.html", FIGURES])
        search |= _given(options, "starts", "seed", "workers", "checkpoint") | {"progress": sys.stderr.isatty()}
        result = source if isinstance(source, iso.Fit) else problem.fit(**search)
    iso.save(result, folder / "fit.json")  # first, so that an interrupted report does not cost the fit
    jobs: Any = {key: search[key] for key in ("workers", "checkpoint", "progress") if key in search}
    findings = Findings(result, **report, jobs=jobs)
    iso.write_csv(findings.fluxes, folder / "fluxes.csv")
    iso.write_csv(findings.parameters, folder / "parameters.csv")
    iso.write_csv(findings.predictions, folder / "residuals.csv")
    _write_figures(folder, [(picture.section, picture.svg) for picture in write_page(findings, folder / "report.html")])
    for name, value in result.summary().items():
        print(f"{name:<24}{number(value).replace('−', '-')}")
    loose = findings.parameters.index[~findings.parameters["determined"]]
    print(f"{'undetermined':<24}{listed(list(loose), most=6) or 'nothing'}", *findings.doubts, sep="\n")
    print(f"Wrote {folder / 'report.html'}, with tables and figures beside it")
    return not findings.doubts


def demo(options: Namespace) -> None:
    from pyisossa._demo import run_demo

    run_demo(options.output or Path("pyisossa-demo"))
