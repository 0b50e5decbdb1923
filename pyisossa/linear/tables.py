"""Named values over time, from a DataFrame or a file, tidy or wide."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyisossa._errors import InputError, listed
from pyisossa._files.table import Table, header_key, knowing
from pyisossa._kernels import Floats

_NAMES = {"species": ("metabolite", "compound", "name"), "gene": ("geneid", "transcript", "probe", "name")}
_OTHERS = {"time": ("t", "day", "days"), "value": ("concentration", "expression"), "sd": (), "replicate": ("rep",)}


class Readings(NamedTuple):
    """One entry of each array for each value that is present. `codes` are places in `names`."""

    names: list[str]
    codes: np.ndarray
    times: Floats
    values: Floats
    sd: Floats | None


def read_readings(source: Any, subject: str) -> Readings:
    """Read a table of a `subject`, "species" or "gene", in one of three layouts.

    Tidy has the columns time, value and the subject. Wide has a time column and a column for each name,
    or else a row for each name and a column for each time. Repeats are replicates.
    """
    if isinstance(source, Readings):
        return source
    aliases = {subject: _NAMES[subject], **_OTHERS}
    frame = _from_file(source, aliases) if isinstance(source, str | os.PathLike) else _as_frame(source, subject)
    if any(frame.index.names) and not set(frame.index.names) & set(frame.columns):
        frame = frame.reset_index()
    keys = [header_key(str(header)) for header in frame.columns]
    places = {
        name: keys.index(found[0])
        for name, others in aliases.items()
        if (found := [key for key in (name, *others) if key in keys and (len(key) > 1 or key in frame.columns)])
    }
    columns = {name: frame.iloc[:, place] for name, place in places.items() if name != "replicate"}
    sd = None
    if {subject, "time", "value"} <= places.keys():
        labels, times, values = columns[subject], _numbers(columns["time"]), _numbers(columns["value"])
        sd = _numbers(columns["sd"]) if "sd" in columns else None
        codes, names = pd.factorize(labels)
    else:
        rest = frame.iloc[:, [place for place in range(len(keys)) if place not in places.values()]]
        header_times = pd.to_numeric(rest.columns.astype(str), errors="coerce").to_numpy(float)
        if columns.keys() == {"time"} and rest.size:
            codes, names = pd.factorize(rest.columns)
            codes, times = np.tile(codes, len(rest)), _numbers(columns["time"]).repeat(rest.shape[1])
        elif columns.keys() <= {subject} and rest.size and not np.isnan(header_times).any():
            codes, names = pd.factorize(columns.get(subject, frame.index))
            codes, times = codes.repeat(rest.shape[1]), np.tile(header_times, len(rest))
        else:
            raise InputError(
                f"the table needs the columns time, {subject} and value; or time and one column a {subject}; or "
                f"{subject} and one column a time. It has {listed([str(header) for header in frame.columns])}"
            )
        values = np.column_stack([_numbers(column) for _, column in rest.items()]).ravel()
    return _checked(Readings([str(name).strip() for name in names], codes, times, values, sd), subject)


def _as_frame(source: Any, subject: str) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    if isinstance(source, Mapping):
        try:
            return pd.DataFrame(source)
        except ValueError as error:
            raise InputError(f"the columns do not make a table: {error}") from None
    raise InputError(f"give a DataFrame or a file name, with the columns time, {subject} and value")


def _from_file(path: Any, aliases: Mapping[str, tuple[str, ...]]) -> pd.DataFrame:
    table = Table.read(path, knowing(aliases))
    subject = next(iter(aliases))
    found = table.find(aliases)
    if {subject, "time", "value"} <= found.keys():
        numeric = {place: name for name, place in found.items() if name in ("time", "value", "sd")}
    else:
        if "time" not in found:
            found.setdefault(subject, 0)
        others = (found.get(subject), found.get("replicate"))
        numeric = {place: header for place, header in enumerate(table.headers) if header and place not in others}
    frame = pd.DataFrame(table.numbers(list(numeric)), columns=list(numeric.values()))
    if subject in found:
        frame.insert(0, subject, table.text(found[subject], required=True))
    return frame


def _numbers(column: pd.Series) -> Floats:
    if column.dtype.kind in "mM":
        raise InputError(f"the column {column.name!r} holds dates or durations; convert them to numbers, such as hours")
    try:
        return column.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"the column {column.name!r} must hold numbers, or be empty where missing ({error})") from None


def _checked(readings: Readings, subject: str) -> Readings:
    """Without missing values, or names that have none but missing ones."""
    present = ~np.isnan(readings.values)
    if not present.any():
        raise InputError("the table holds no values")
    codes, times, values = readings.codes[present], readings.times[present], readings.values[present]
    if (codes < 0).any():
        raise InputError(f"the value {values[codes < 0][0]:g} has no {subject}; name one on every row")
    if not (finite := np.isfinite(times) & np.isfinite(values)).all():
        row = int(finite.argmin())
        raise InputError(
            f"{readings.names[codes[row]]} has the value {values[row]:g} at time {times[row]:g}; both must be finite"
        )
    # Names that differed only in stray spaces become one.
    used = np.bincount(codes, minlength=len(readings.names)) > 0
    merged, names = pd.factorize(np.array(readings.names, object)[used])
    codes = merged[(used.cumsum() - 1)[codes]]
    return Readings(names.tolist(), codes, times, values, None if readings.sd is None else readings.sd[present])
