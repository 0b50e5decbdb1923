"""Ranking tracers and sampling times by the precision that they promise."""

import itertools
import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd

from pyisossa._engines.interface import checked_times
from pyisossa._errors import InputError, unknown
from pyisossa._fitting.fit import Fit
from pyisossa._fitting.jobs import JobOptions, Runner, digest
from pyisossa._fitting.problem import Problem
from pyisossa._fitting.quantities import Fluxes, Names
from pyisossa._fitting.schedule import measured_span, retimed
from pyisossa._kernels import Floats
from pyisossa._model.tracer import Tracer
from pyisossa._problem.experiment import Experiment

AS_MEASURED = "as measured"


def rank_designs(
    study: Problem | Fit,
    tracers: Mapping[str, Tracer | Sequence[Tracer]] | None = None,
    schedules: Mapping[str, Sequence[float]] | None = None,
    *,
    reactions: Names = None,
    times: Any = None,
    direction: str = "net",
    experiment: int | str = 0,
    keep: bool = False,
    **options: Unpack[JobOptions],
) -> pd.DataFrame:
    """The expected standard error of each chosen flux, for every pair of a tracer and a schedule; the best first.

    Parameters
    ----------
    study : says what is measured, with what sd, and what is free. The values are a problem's start, or a fit's.
    tracers : candidates by name; a list of tracers stands for parallel experiments. By default the study's own.
    schedules : lists of sampling times by name. By default the study's own.
    reactions, times, direction : the fluxes that matter. Errors are root mean squares over the times, and
        `overall` is that over the reactions too. An undetermined flux has an infinite error.
    experiment : the one whose measurements a candidate tracer repeats, and whose fluxes are judged.
    keep : judge each candidate as an addition to the study's experiments, not as their replacement.
    """
    from pyisossa._fitting.identity import fingerprint, unfinished
    from pyisossa._fitting.region import Region

    if not isinstance(study, Problem | Fit):
        raise InputError("rank_designs takes a Problem or a Fit first")
    for kind, candidates in (("tracers", tracers), ("schedules", schedules)):
        if candidates is not None and not (isinstance(candidates, Mapping) and candidates):
            raise InputError(f"give the {kind} by name, as a dictionary with at least one entry")
    problem, x = (study.problem, study.x) if isinstance(study, Fit) else (study, study.start)
    if experiment not in problem.labels and experiment not in range(len(problem.labels)):
        raise InputError(unknown("experiment", experiment, problem.labels))
    label = experiment if isinstance(experiment, str) else problem.labels[experiment]
    if times is None:
        times = measured_span([problem.experiments[problem.labels.index(label)]], 11)
    fluxes = Fluxes(problem, times, reactions, direction, label)
    sets = {name: _tracer_list(name, each) for name, each in (tracers or {}).items()} or {AS_MEASURED: []}
    plans = {name: np.unique(checked_times(each)).tolist() for name, each in (schedules or {}).items()}
    plans = plans or {AS_MEASURED: []}
    pairs = list(itertools.product(sets, plans))
    designs = [_experiments(problem, label, sets[tracer], plans[plan], keep) for tracer, plan in pairs]
    if problem.splines is not None:
        _check_same_curves(problem, designs)
    job = partial(_standard_errors, problem, x, fluxes, label, designs)
    described = [[[tracer.to_dict() for tracer in sets[name]], plans[plan]] for name, plan in pairs]
    context = digest(fingerprint(problem, Region(problem), x), fluxes.label, described, bool(keep))
    with unfinished(problem) as finished:
        errors = np.array(Runner(**options).run("designs", job, range(len(pairs)), context, finished))
    errors = errors.reshape(len(pairs), len(fluxes.names), -1) * (study.sd_factor if isinstance(study, Fit) else 1)
    index = pd.MultiIndex.from_tuples(pairs, names=["tracer", "schedule"])
    table = pd.DataFrame(np.sqrt((errors**2).mean(axis=2)), index, fluxes.names)
    overall = np.sqrt((table**2).mean(axis=1))
    order = np.lexsort([(table.where(np.isfinite(table)) ** 2).sum(axis=1), np.isinf(table).sum(axis=1)])
    table.insert(0, "overall", overall, allow_duplicates=True)
    return table.iloc[order]


def _tracer_list(name: str, candidate: Any) -> list[Tracer]:
    tracers = list(candidate) if isinstance(candidate, list | tuple) else [candidate]
    if not tracers or not all(isinstance(tracer, Tracer) for tracer in tracers):
        raise InputError(f"the candidate {name} must be a Tracer, or a list of them")
    return tracers


def _experiments(
    problem: Problem, label: str, tracers: list[Tracer], times: list[float], keep: bool
) -> list[Experiment]:
    """One candidate's experiments. Each is named after the one that it repeats, with primes to tell them apart."""
    present = dict(zip(problem.labels, problem.experiments, strict=True))
    chosen: dict[str, Experiment] = {}

    def add(name: str, tracer: Tracer, times: list[float]) -> None:
        template = present[name]
        while name in chosen:
            name += "'"
        keywords: dict[str, Any] = template.to_dict() | {"name": name}
        experiment = Experiment(tracer, template.table, **keywords)
        chosen[name] = retimed(experiment, times) if times else experiment

    own = [(name, each.tracer) for name, each in present.items()]
    for name, tracer in own if keep else ():
        add(name, tracer, [])
    for name, tracer in [(label, tracer) for tracer in tracers] or own:
        add(name, tracer, times)
    return list(chosen.values())


def _check_same_curves(problem: Problem, designs: list[list[Experiment]]) -> None:
    """Splines end at the last sample."""
    present, *others = (
        {row.time for each in experiments for row in each.rows if row.time > 0}
        for experiments in (problem.experiments, *designs)
    )
    if any(max(times, default=0) != max(present) for times in others):
        raise InputError(f"with spline fluxes, every design must have its last sample at {max(present):g}")


def _standard_errors(
    problem: Problem, x: Floats, fluxes: Fluxes, label: str, designs: list[list[Experiment]], number: int
) -> list[float]:
    from pyisossa._fitting.estimate import Estimate

    keywords = next(problem.refinements()).to_dict()  # every design gets the same knots
    if problem.splines is None and "free" not in keywords:  # the default would change with the measurements
        keywords["free"] = [name.partition("[")[0] for name in problem.names]
    candidate = Problem(problem.model, designs[number], **keywords)
    known = dict(zip(problem.names, x, strict=True))
    values = np.array(
        [
            known.get(re.sub(r"'+]$", "]", name), start)
            for name, start in zip(candidate.names, candidate.start, strict=True)
        ]
    )
    candidate = candidate.with_measured(_expected_data(candidate, values))
    expected = Fluxes(candidate, fluxes.times, fluxes.names, fluxes.direction, label)
    return Estimate(candidate, values, 0.0, False).standard_errors(expected.slopes(values)).tolist()


def _expected_data(candidate: Problem, x: Floats) -> Floats:
    """The predictions, with each scaled spectrum as large as its placeholders, to which its sd belong."""
    table = candidate.predict(x)
    spectra = ["experiment", "id", "kind", "time", "replicate"]
    totals = table.groupby(spectra, sort=False, dropna=False)[["value", "measured"]].transform("sum")
    scaled = [bool(row.scale) and row.kind == "fraction" for each in candidate.experiments for row in each.rows]
    resized = table["value"] * totals["measured"] / totals["value"].where(totals["value"] > 0, 1.0)
    return np.where(scaled, resized, table["fitted"])
