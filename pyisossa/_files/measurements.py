"""Reading measurements: plain tables, and the results of IsoCor and AccuCor."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from pyisossa._errors import InputError, listed, name_list, unknown
from pyisossa._files.layouts import COLUMNS, KINDS, header_score, labels, long_table
from pyisossa._files.table import Aliases, Table, header_key, knowing
from pyisossa._files.text import FilePath
from pyisossa._model.expression import is_number

Samples: TypeAlias = FilePath | pd.DataFrame | Mapping[str, Any]
ErrorModel = float | Mapping[str, Any]

_SHEET_COLUMNS = {name: COLUMNS[name] for name in ("sample", "time", "experiment", "replicate")}
_ISOCOR_COLUMNS: Aliases = {
    "species": ("metabolite",),
    "mass": ("isotopologue",),
    "value": ("isotopologuefraction",),
    "sample": (),
    "derivative": (),
}
_ACCUCOR_LABELS = {"C": ("clabel",), "H": ("dlabel", "hlabel"), "N": ("nlabel",)}
_ACCUCOR_NOTES = {"formula": (), "adduct": ("adductname",), "group": ("metagroupid",), "label": ("isotopelabel",)}
_WHAT_IS_MEASURED = ("experiment", "id", "species", "atoms", "kind", "time", "mass")


def read_measurements(
    path: FilePath,
    *,
    sheet: str | None = None,
    columns: Mapping[str, str] | None = None,
    select: Mapping[str, Any] | None = None,
    names: Mapping[str, Any] | None = None,
    ignore: Collection[str] = (),
    samples: Samples | None = None,
    sd: ErrorModel | None = None,
    time: float | None = None,
    kind: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV or Excel table, tidy or wide, as the table that `Experiment` takes.

    Parameters
    ----------
    sheet : the sheet of a workbook, if several could be meant.
    columns : the file's header for any of our columns, as in {"value": "Peak area"}.
    select : keep only the rows with these cells, as in {"strain": "WT", "metabolite": ["G6P", "F6P"]}.
    names : the model's name for each of the file's that differs: "G6P", "CIT + ICIT", or
        {"species": "ALA", "atoms": "2-3", "formula": "C10H26NOSi2"}.
    ignore : species, samples or columns of a wide table to leave out, by the file's names.
    samples : a sample sheet (a file or table of `sample`, `time` and perhaps `experiment` and `replicate`),
        or times by sample.
    sd : the error of values that have none: a number, or any of {"absolute": 0.003, "relative": 0.02,
        "replicates": True}. The first two add in quadrature; the replicates' spread counts where it is larger.
    time, kind : one value for every row, in place of a column. `math.inf` is the stationary state.
    """
    known = knowing(COLUMNS, columns)
    table = Table.read(path, lambda row: known(row) + header_score(row), sheet)
    _refuse_other_formats(table, columns or {})
    table.select(select)
    ignore = name_list(ignore, "ignore")
    found = table.find(COLUMNS, columns)
    frame = long_table(table, found, samples is not None, ignore)
    if kind is not None:
        if not isinstance(kind, str) or kind not in KINDS:
            raise InputError(unknown("kind", kind, KINDS))
        frame["kind"] = KINDS[kind]
    if time is not None:
        if not (is_number(time) or time == np.inf):
            raise InputError(f"`time` must be a number, or inf for the stationary state, not {time!r:.80}")
        frame["time"] = float(time)
    elif "msid" in map(header_key, table.headers) and "time" in frame and (frame["time"] == 0).all():
        raise InputError(
            f"{table.source}: every time is 0, which INCA ignores in a stationary study but here means the start; "
            "give time = inf if the labelling is stationary"
        )
    return _finish(frame, table, samples, names, ignore, sd)


def read_isocor(
    path: FilePath,
    *,
    samples: Samples,
    sd: ErrorModel,
    correction: str | None = None,
    names: Mapping[str, Any] | None = None,
    ignore: Collection[str] = (),
    select: Mapping[str, Any] | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read the corrected fractions of an IsoCor result. The keywords are those of `read_measurements`.

    `correction` is "full" if IsoCor was told to correct the natural abundance of the tracer element,
    and "partial" if it was not, which is its default. The file does not say.
    """
    table = Table.read(path, knowing(_ISOCOR_COLUMNS), sheet)
    table.select(select)
    found = _expect(
        table,
        _ISOCOR_COLUMNS,
        "an IsoCor result",
        "sample, metabolite, isotopologue and isotopologue_fraction",
        ["sample", "species", "mass", "value"],
    )
    if correction not in ("full", "partial"):
        raise InputError(
            f"{table.source} does not record whether IsoCor corrected the natural abundance of the tracer element; "
            'give correction = "full" if it did, or "partial" if not (its default; see its .log file)'
        )
    frame = long_table(table, found, True, ())
    if "derivative" in frame:
        frame["id"] = (frame["species"] + " " + frame.pop("derivative").fillna("")).str.strip()
    return _finish(frame.assign(correction=correction), table, samples, names, name_list(ignore, "ignore"), sd)


def read_accucor(
    path: FilePath,
    *,
    samples: Samples,
    sd: ErrorModel,
    names: Mapping[str, Any] | None = None,
    ignore: Collection[str] = (),
    select: Mapping[str, Any] | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read the `Normalized` sheet of an AccuCor result. The keywords are those of `read_measurements`.

    AccuCor removes natural abundance and the tracer's impurity, so the tracer should have neither.
    """
    aliases = {"species": ("compound",)} | _ACCUCOR_LABELS | _ACCUCOR_NOTES
    table = Table.read(path, knowing(aliases), sheet, usual_sheet="Normalized")
    table.select(select)
    found = table.find(aliases)
    elements = [element for element in _ACCUCOR_LABELS if element in found]
    _expect(
        table, aliases, "an AccuCor result", "Compound and C_Label, D_Label or N_Label", ["species", *(elements or "C")]
    )
    ignore = name_list(ignore, "ignore")
    notes = [table.headers[found[name]] for name in _ACCUCOR_NOTES if name in found]
    frame = long_table(table, {name: found[name] for name in ("species", *elements)}, True, [*ignore, *notes])
    shifts = [pd.Series(labels(table, "mass", found[name]), table.rows.index, object) for name in elements]
    resolved = ["".join(map("{}{}".format, elements, row)) for row in zip(*shifts, strict=True)]
    frame["mass"] = shifts[0] if len(shifts) == 1 else pd.Series(resolved, table.rows.index, object)
    if (frame["value"] > 1.5).any():
        raise InputError(f"{table.source} holds intensities, not fractions; use AccuCor's sheet Normalized")
    # A compound comes once for each of its peak groups.
    group = frame.groupby(["species", "sample", "mass"], dropna=False).cumcount() + 1
    frame["id"] = frame["species"].where(group == 1, frame["species"] + " #" + group.astype(str))
    return _finish(frame.assign(correction="full"), table, samples, names, ignore, sd)


def _expect(table: Table, aliases: Aliases, what: str, headers: str, required: Sequence[str]) -> dict[str, int]:
    found = table.find(aliases)
    if not all(name in found for name in required):
        raise InputError(f"{table.source} is not {what}, which has the columns {headers}")
    return found


def _refuse_other_formats(table: Table, columns: Mapping[str, str]) -> None:
    keys = {header_key(header): place for place, header in enumerate(table.headers)}
    for key, tool in (("isotopologuefraction", "IsoCor"), ("clabel", "AccuCor")):
        if key in keys and not columns:
            raise InputError(
                f"{table.source} comes from {tool}; use read_{tool.lower()}, "
                f'or format = "{tool.lower()}" in a problem file'
            )
    if "unlabelledatoms" in keys and "formula" not in (*keys, *columns):
        filled = table.rows.index[pd.notna(labels(table, "formula", keys["unlabelledatoms"]))]
        if len(filled):
            raise table.error(filled[0], "`unlabelled_atoms` is not used; add a column `formula` for the whole ion")


def _finish(
    frame: pd.DataFrame,
    table: Table,
    samples: Samples | None,
    names: Mapping[str, Any] | None,
    ignore: Collection[str],
    sd: ErrorModel | None,
) -> pd.DataFrame:
    for column in ("species", "sample"):
        if ignore and column in frame:
            frame = frame[~frame[column].isin(ignore)]
    if samples is not None:
        frame = _with_samples(frame, table, samples)
    if "sample" in frame and "replicate" not in frame:
        frame = frame.rename(columns={"sample": "replicate"})
    if "time" not in frame:
        if "kind" not in frame or (frame["kind"] != "rate").any():
            raise InputError(
                f"{table.source} has no column `time`; add one, or give a sample sheet as `samples`, "
                "or time = inf if the labelling is stationary"
            )
        frame = frame.assign(time=np.nan)
    if np.isinf(frame["value"]).any():
        raise table.error(
            np.isinf(frame["value"]).idxmax(), "a value is infinite; leave the cell empty if it is missing"
        )
    frame = _renamed(frame.reset_index(drop=True), names).astype({"time": float})
    if sd is not None:
        modelled = _modelled_sd(frame, sd)
        frame["sd"] = frame["sd"].fillna(modelled) if "sd" in frame else modelled
    if "mass" in frame and pd.api.types.infer_dtype(frame["mass"]) in ("integer", "empty"):
        frame["mass"] = frame["mass"].astype("Int64" if frame["mass"].isna().any() else int)
    return frame[[name for name in COLUMNS if name in frame and name != "sample"]].infer_objects()


def _with_samples(frame: pd.DataFrame, table: Table, samples: Samples) -> pd.DataFrame:
    if isinstance(samples, Mapping):
        records = [facts if isinstance(facts, Mapping) else {"time": facts} for facts in samples.values()]
        samples = pd.DataFrame(records, dtype=object).assign(sample=list(samples))
    if isinstance(samples, pd.DataFrame):
        sheet = Table.of(samples, "the sample sheet")
    else:
        sheet = Table.read(samples, knowing(_SHEET_COLUMNS))
    found = sheet.find(_SHEET_COLUMNS)
    sheet.require(found, "sample", "time")
    table.require(frame.columns, "sample")
    index = pd.Index(sheet.text(found.pop("sample"), required=True), dtype=object)
    if index.has_duplicates:
        raise sheet.error(sheet.rows.index[index.duplicated()][0], "this sample is listed twice")
    rows = index.get_indexer(frame["sample"])
    if (rows < 0).any():
        absent = listed(list(frame["sample"][rows < 0].unique()))
        raise InputError(f"{sheet.source} lacks {absent} of {table.source}; add them there, or list them in `ignore`")
    times = sheet.numbers([found.pop("time")])[rows, 0]
    if np.isnan(times).any():
        raise sheet.error(sheet.rows.index[rows[np.isnan(times)][0]], "this sample has no time")
    return frame.assign(time=times, **{name: labels(sheet, name, place)[rows] for name, place in found.items()})


def _renamed(frame: pd.DataFrame, names: object) -> pd.DataFrame:
    if not isinstance(names, Mapping | None):
        raise InputError('`names` gives the model\'s name for each of the file\'s, as in {"Glc6P": "G6P"}')
    changes: dict[str, dict[str, str]] = {"species": {}, "atoms": {}, "formula": {}}
    for theirs, ours in (names or {}).items():
        for key, value in (ours if isinstance(ours, Mapping) else {"species": ours}).items():
            if key not in changes:
                raise InputError(f"`names`, {theirs}: {unknown('key', key, changes)} Put a name with dots in quotes")
            value = " ".join(map(str, value)) if key == "atoms" and isinstance(value, list | tuple) else value
            if not isinstance(value, str):
                raise InputError(f"`names`, {theirs}: `{key}` must be text, not {value!r:.80}")
            changes[key][" ".join(str(theirs).split())] = value
    theirs = frame["species"]
    if names and "id" not in frame:
        frame["id"] = theirs  # keeps apart two of the file's names for one species
    for key, mapping in changes.items():
        if mapping:
            frame[key] = theirs.map(mapping).astype(object).where(theirs.isin(mapping), frame.get(key))
    return frame


def _modelled_sd(frame: pd.DataFrame, model: ErrorModel) -> Any:
    parts: dict[str, Any] = {"absolute": 0.0, "relative": 0.0, "replicates": False}
    for key, value in (model if isinstance(model, Mapping) else {"absolute": model}).items():
        if key not in parts:
            raise InputError(f"`sd`: {unknown('key', key, parts)}")
        if not (isinstance(value, bool) if key == "replicates" else is_number(value) and value >= 0):
            raise InputError(
                f'`sd` is a number, or as {{"absolute": 0.003, "relative": 0.02, "replicates": True}}, '
                f"not {model!r:.80}"
            )
        parts[key] = value
    sd = np.hypot(parts["absolute"], parts["relative"] * frame["value"])
    if not parts["replicates"]:
        return sd
    what = [name for name in _WHAT_IS_MEASURED if name in frame]
    values = frame["value"]
    if "mass" in frame:  # an all-zero distribution is a missing one, and says nothing about the spread
        one = [frame[name] for name in (*what, "replicate") if name != "mass" and name in frame]
        values = values.where(frame["mass"].isna() | (values != 0).groupby(one, dropna=False).transform("any"))
    return np.fmax(sd, values.groupby([frame[name] for name in what], dropna=False).transform("std"))
