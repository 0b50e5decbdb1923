"""Tables of measurements, tidy or wide, brought to one row a value."""

import difflib
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyisossa._errors import InputError, unknown
from pyisossa._files.table import MISSING, Table, header_key

_TIME_UNITS = ("s", "sec", "min", "h", "hr", "hours", "d", "days", "point")
COLUMNS: dict[str, tuple[str, ...]] = {
    "experiment": ("experimentid",),
    "id": ("msid",),
    "species": ("metabolite", "compound", "metid", "reaction", "rxnid"),
    "atoms": ("labelledatomids", "labeledatomids"),
    "kind": (),
    "time": ("t", *(f"time{unit}" for unit in _TIME_UNITS)),
    "sample": ("samplename", "sampleid"),
    "replicate": ("rep", "measurementreplicate"),
    "mass": ("isotopologue", "massisotope", "massshift"),
    "value": ("fraction", "intensity", "flux", "rate", "concentration", "enrichment"),
    "sd": ("std", "stdev", "stddev", "standarddeviation", "sigma", "intensitystderror", "fluxstderror"),
    "formula": (),
    "correction": (),
    "scale": (),
}
NUMBERS = ("time", "value", "sd")
KINDS = {kind: kind for kind in ("fraction", "enrichment", "concentration", "amount", "rate")}
KINDS |= {"flux": "rate", "ms": "fraction", "mid": "fraction", "pool": "concentration"}

_TRUTHS = dict.fromkeys(("true", "yes", "1"), True) | dict.fromkeys(("false", "no", "0"), False)
_MASS = re.compile(r"(?:m ?\+? ?|\+)?(\d{1,4})(?:[.,]0+)?", re.IGNORECASE)
_RESOLVED_MASS = re.compile(r"(?:[A-Z][a-z]?\d{1,3})+")
_MASS_HEADER = re.compile(r"(?:(?P<species>.*[^\s_:])[\s_:]+)?m ?\+? ?(?P<mass>\d{1,4})", re.IGNORECASE)
_TIME_HEADER = re.compile(r"(?:t ?=? ?)?(\d+(?:[.,]\d+)?|inf) ?([a-z]*)", re.IGNORECASE)
_SD_HEADER = re.compile(r"(?:sd|std|stdev)[\s_.:]+(.+)|(.*[^\s_.:])[\s_.:]+\(?(?:sd|std|stdev)\)?", re.IGNORECASE)
_WITH_UNIT = re.compile(r"(?<=\S)\s+[(\[][^()\[\]%]*[)\]]$")


class ValueColumn(NamedTuple):
    place: int
    sd_place: int | None
    labels: Mapping[str, Any]  # what its header says about all its values


def header_score(row: Sequence[str]) -> int:
    """Counts the headers of wide tables that name a mass."""
    return sum(bool(_MASS_HEADER.fullmatch(cell[:200])) for cell in row) >= 2


def long_table(table: Table, found: Mapping[str, int], by_sample: bool, ignore: Collection[str]) -> pd.DataFrame:
    """One row for each value, indexed by its line in the file."""
    _check_misspelt(table, found)
    # A row with a single cell is a heading or a footnote: it cannot both name something and give its value.
    table.keep((table.rows.to_numpy() != "").sum(axis=1) > 1)
    if table.rows.empty:
        raise InputError(f"{table.source} has no measurements under its headers")
    if "value" in found:
        kind = KINDS.get(header_key(table.headers[found["value"]]))
        implied = {"kind": kind} if kind and "kind" not in found and "mass" not in found else {}
        columns = [ValueColumn(found["value"], None, implied)]
    else:
        columns = _wide_columns(table, found, by_sample, ignore)
    table.require([*found, *columns[0].labels], "species")
    shared = [found[name] for name in ("time", "sd") if name in found]
    places = [*shared, *(place for column in columns for place in column[:2] if isinstance(place, int))]
    numbers = dict(zip(places, table.numbers(places).T, strict=True))
    count = len(columns)
    long = {
        name: np.repeat(numbers[place] if name in NUMBERS else labels(table, name, place), count)
        for name, place in found.items()
        if name != "value"
    }
    for name in dict.fromkeys(name for column in columns for name in column.labels):
        long[name] = np.tile(np.array([column.labels.get(name) for column in columns], dtype=object), len(table.rows))
    long["value"] = np.column_stack([numbers[column.place] for column in columns]).ravel()
    if any(column.sd_place is not None for column in columns):
        usual = numbers[found["sd"]] if "sd" in found else np.full(len(table.rows), np.nan)
        long["sd"] = np.column_stack([usual if c.sd_place is None else numbers[c.sd_place] for c in columns]).ravel()
    index = table.rows.index.repeat(count)
    return pd.DataFrame({name: pd.Series(cells, index, cells.dtype) for name, cells in long.items()})


def _check_misspelt(table: Table, found: Mapping[str, int]) -> None:
    """Other columns are ignored, so one that was meant to be ours must not pass for one of them."""
    absent = [name for name in ("atoms", "kind", "replicate", "experiment", "correction") if name not in found]
    for place, header in enumerate(table.headers):
        near = place not in found.values() and difflib.get_close_matches(header_key(header), absent, 1, 0.85)
        if near and header_key(header) != near[0]:
            raise InputError(f"{table.source}: is the column {header!r} meant to be `{near[0]}`? Rename it either way")


def labels(table: Table, name: str, place: int) -> Any:
    """A column that says what was measured, with None for its empty cells."""
    codes, distinct = pd.factorize(table.text(place, required=name in ("species", "sample", "experiment")))
    read = np.empty(len(distinct), dtype=object)
    for code, text in enumerate(distinct):
        try:
            read[code] = _label(name, text)
        except InputError as error:
            raise table.error(table.rows.index[np.argmax(codes == code)], str(error)) from None
    return read[codes]


def _label(name: str, text: str) -> object:
    if name in ("species", "sample", "experiment"):
        return text
    if name == "correction":
        return text.lower() or None
    if text in MISSING:
        return None
    if name == "mass":
        if match := _MASS.fullmatch(text):
            return int(match[1])
        if _RESOLVED_MASS.fullmatch(text):
            return text
        raise InputError(f'cannot read the mass {text[:40]!r}; write the shift, as in 2, "M+2" or "C2N1"')
    if name in ("kind", "scale"):
        meanings: Mapping[str, object] = KINDS if name == "kind" else _TRUTHS
        if text.lower() not in meanings:
            raise InputError(unknown(name, text, meanings))
        return meanings[text.lower()]
    return text.strip("[]") or None if name == "atoms" else text


def _wide_columns(
    table: Table, found: Mapping[str, int], by_sample: bool, ignore: Collection[str]
) -> list[ValueColumn]:
    others = {
        place: " ".join(header.split())
        for place, header in enumerate(table.headers)
        if header and place not in found.values() and header not in ignore
    }
    sds = {}
    for place, header in list(others.items()):
        if match := _SD_HEADER.fullmatch(_WITH_UNIT.sub("", header[:200])):
            sds[header_key(match[1] or match[2])] = place
            del others[place]
    meanings = _meanings(table, found, others, by_sample and "sample" not in found)
    if not meanings:
        table.require(found, "species", "value")
    seen: dict[str, int] = {}
    for place, meaning in meanings.items():
        if seen.setdefault(repr(meaning), place) != place:
            raise InputError(f"{table.source} has two columns for {others[place]!r}; put replicates on their own rows")
    return [ValueColumn(place, sds.get(header_key(others[place])), meaning) for place, meaning in meanings.items()]


def _meanings(
    table: Table, found: Mapping[str, int], others: Mapping[int, str], by_sample: bool
) -> dict[int, dict[str, Any]]:
    """What the headers of the value columns stand for: samples, masses, times, or species."""
    if by_sample:
        return {place: {"sample": header} for place, header in others.items()}
    masses = {place: match for place, header in others.items() if (match := _MASS_HEADER.fullmatch(header[:200]))}
    if "species" not in found:
        if "mass" in found or not {"time", "sample"}.intersection(found) or not all(m[1] for m in masses.values()):
            return {}
        return {
            place: {"species": masses[place]["species"], "mass": int(masses[place]["mass"])}
            if place in masses
            else {"species": _WITH_UNIT.sub("", header[:200])} | ({} if "kind" in found else {"kind": "concentration"})
            for place, header in others.items()
        }
    if masses and "mass" not in found:
        _check_all_read(table, others, masses, r"(?i)m ?\+? ?\d", 'a mass, such as "M+2"')
        return {place: {"mass": int(match["mass"])} for place, match in masses.items() if not match["species"]}
    times = {place: match for place, header in others.items() if (match := _TIME_HEADER.fullmatch(header))}
    if "time" in found:
        return {}
    _check_all_read(table, others, times, r"\d", 'a time, such as "5" or "5 min"')
    if len({match[2].lower() for match in times.values()} - {""}) > 1:
        raise InputError(f"{table.source}: the times in its headers have different units; use the model's for all")
    return {place: {"time": float(match[1].replace(",", "."))} for place, match in times.items()}


def _check_all_read(table: Table, headers: Mapping[int, str], read: Collection[int], start: str, meaning: str) -> None:
    for place, header in headers.items():
        if read and place not in read and re.match(start, header):
            raise InputError(
                f"{table.source}: the header {header!r} is not {meaning}; rename it, or list it in `ignore`"
            )
