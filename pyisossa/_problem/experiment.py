"""One tracer, and what was measured with it."""

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from pyisossa._errors import InputError, name_list, raise_problems
from pyisossa._model.expression import is_number
from pyisossa._model.tracer import Tracer
from pyisossa._problem.measurements import (
    WITH_LABEL,
    WITH_MASS,
    Measurement,
    is_lightest,
    mass_label,
    read_correction,
    read_rows,
    row_problem,
    without_missing,
)

LABELLED_AT_START = 5  # standard deviations above zero, for a heavy peak before any tracer was given


class Experiment:
    """A tracer and its measurements.

    Parameters
    ----------
    measurements : a table with the columns species, time, mass, value and sd, and optionally atoms, id, kind,
        replicate, formula, correction and scale.
    parameters : values that hold in this experiment only, such as its initial pools.
    own : free parameters that this experiment does not share with the others.
    correction : how far natural abundance was removed from the data: "full"; "partial", only for the atoms that
        the model does not map; or "none". It must be given if the tracer has natural abundance.
    scale : whether each mass distribution, or time course of amounts, gets its own scale factor.
    renormalised : whether an incomplete distribution was divided by the sum of its measured peaks; by default,
        whether it sums to 1.
    sd_floor : the least standard deviation; it also stands in for those that are zero or missing.
    pooled : names in the table that stand for a mixture, with its shares: {"PYR": {"PYR.c": "f", "PYR.m": "1 - f"}}.
    stagnant : by name in the table, the share of the sample that never takes up label: {"LAC": "g"}.
    zeros_are_missing : whether a distribution whose peaks are all zero counts as not measured.
    """

    def __init__(
        self,
        tracer: Tracer | None,
        measurements: Any,
        *,
        name: str | None = None,
        parameters: Mapping[str, float] | None = None,
        own: Sequence[str] = (),
        correction: str | None = None,
        scale: bool = False,
        renormalised: bool | None = None,
        sd_floor: float | None = None,
        pooled: Mapping[str, Mapping[str, float | str]] | None = None,
        stagnant: Mapping[str, float | str] | None = None,
        zeros_are_missing: bool = True,
    ) -> None:
        if not isinstance(tracer, Tracer | None):
            raise InputError("an Experiment takes a Tracer (or None) and then the measurements")
        if sd_floor is not None and not (is_number(sd_floor) and sd_floor > 0):
            raise InputError(f"sd_floor must be a positive number, not {sd_floor!r}")
        tables = [parameters, pooled, stagnant, *(pooled.values() if isinstance(pooled, Mapping) else ())]
        if not all(isinstance(table, Mapping | None) for table in tables):
            raise InputError("`parameters`, `stagnant`, `pooled` and each mixture in it must be tables by name")
        if not all(map(is_number, (parameters or {}).values())):
            raise InputError("each of an experiment's `parameters` must be a finite number")
        if not all(switch in (True, False) for switch in (scale, zeros_are_missing, renormalised or False)):
            raise InputError("`scale`, `renormalised` and `zeros_are_missing` are True or False")
        shares = [
            *(stagnant or {}).values(),
            *(share for mixture in (pooled or {}).values() for share in mixture.values()),
        ]
        if not all(isinstance(share, str) or (is_number(share) and 0 <= share <= 1) for share in shares):
            raise InputError("a share in `stagnant` or `pooled` is a fraction from 0 to 1, or a formula")
        self.renormalised = renormalised if renormalised is None else bool(renormalised)
        self.tracer = tracer or Tracer()
        self.name = None if name is None else str(name)
        self.parameters = dict(parameters or {})
        self.own = name_list(own, "own")
        self.pooled = {mixture: dict(shares) for mixture, shares in (pooled or {}).items()}
        self.stagnant = dict(stagnant or {})
        self.correction = None if correction is None else read_correction(correction)
        self.scale = bool(scale)
        self.sd_floor = sd_floor
        self.zeros_are_missing = bool(zeros_are_missing)
        subject = "the table of measurements" + (f" of {name}" if name else "")
        problems: list[str] = []
        rows = without_missing(read_rows(measurements, problems), zeros_are_missing)
        raise_problems(subject, problems if rows or problems else ["it holds no values"])
        self.rows = [self._completed(row) for row in rows]
        problems += [f"{row.describe()}: {problem}" for row in self.rows if (problem := row_problem(row))]
        problems += self._correction_problems(rows)
        raise_problems(subject, problems)

    def _completed(self, row: Measurement) -> Measurement:
        if self.sd_floor is not None and (math.isnan(row.sd) or 0 <= row.sd < self.sd_floor):
            row = row._replace(sd=float(self.sd_floor))
        if self.scale and row.scale is None and row.kind in WITH_MASS:
            row = row._replace(scale=True)
        if self.correction and row.correction is None and row.kind in WITH_LABEL:
            row = row._replace(correction=self.correction)
        return row

    def _correction_problems(self, rows: Sequence[Measurement]) -> Iterator[str]:
        """Natural abundance must be accounted for exactly once: in the data or in the simulation."""
        natural = self.tracer.has_natural_abundance
        choices = 'correction="full", "partial" or "none"'
        for row in rows:
            state = row.correction or self.correction
            if row.kind not in WITH_LABEL:
                continue
            if self.correction not in (None, state):
                yield f'the table says correction "{state}" but the experiment says "{self.correction}"'
            elif state is None and (natural or row.formula):
                yield f"say how far natural abundance was removed from the data, with {choices}"
            elif state is None and self._is_labelled_too_soon(row):
                yield (
                    f"{row.id} has heavy isotopes before the tracer is given, as uncorrected data do; "
                    f"say how far natural abundance was removed, with {choices}"
                )
            elif state == "full" and natural:
                yield (
                    "the data are fully corrected for natural abundance but the tracer adds it again, so it would "
                    "be counted twice; make the tracer with natural_abundance=False"
                )
            elif state in ("partial", "none") and not self.tracer.is_natural_throughout:
                yield "the data still hold natural abundance, but the tracer has none; give it natural_abundance=True"
            elif state == "none" and row.kind == "enrichment":
                yield f'{row.id}: a mean enrichment needs correction "full" or "partial"'
            elif state == "none" and not row.formula:
                yield f"{row.id} is uncorrected, so it needs the `formula` of the measured ion"

    def _is_labelled_too_soon(self, row: Measurement) -> bool:
        heavy = row.time == 0 and row.kind == "fraction" and not is_lightest(row.mass) and not self.tracer.initial
        return heavy and 0.02 < row.value <= 1 and row.value > LABELLED_AT_START * row.sd

    @property
    def table(self) -> pd.DataFrame:
        """The measurements that are used, in normal form."""
        table = pd.DataFrame(self.rows, columns=Measurement._fields)
        masses = [mass_label(row.mass) for row in self.rows]
        table["mass"] = pd.Series(masses, dtype=object if str in map(type, masses) else "Int64")
        table["atoms"] = [row.atoms and " ".join(map(str, row.atoms)) for row in self.rows]
        return table

    def with_values(self, values: Sequence[float]) -> "Experiment":
        """The same measurements with other outcomes, taken as they are."""
        twin = copy.copy(self)
        twin.rows = [row._replace(value=float(value)) for row, value in zip(self.rows, values, strict=True)]
        return twin

    def to_dict(self) -> dict[str, Any]:
        """The keywords that build this experiment again, beside its tracer and table."""
        names = ("name", "parameters", "own", "correction", "scale", "sd_floor", "pooled", "stagnant")
        keywords = {name: copy.deepcopy(getattr(self, name)) for name in names if getattr(self, name)}
        keywords |= {} if self.renormalised is None else {"renormalised": self.renormalised}
        return keywords if self.zeros_are_missing else keywords | {"zeros_are_missing": False}

    def __repr__(self) -> str:
        return f"<Experiment{' ' + self.name if self.name else ''}: {len(self.rows)} values, {self.tracer!r}>"
