"""A measurement table, checked row by row."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence, Sized
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyisossa._errors import MOST_PROBLEMS_SHOWN, InputError, listed, unknown
from pyisossa._model.equation import MAX_ATOMS
from pyisossa._model.isotopes import STATES

KINDS = ("fraction", "enrichment", "concentration", "amount", "rate")
WITH_MASS = ("fraction", "amount")
WITH_LABEL = ("fraction", "enrichment", "amount")
CORRECTIONS = ("full", "partial", "none")
_ALIASES = {"mid": "fraction", "flux": "rate", "pool": "concentration"}
_TRUTH = {"true": True, "yes": True, "auto": True, "1": True, "false": False, "no": False, "one": False, "0": False}

Mass = int | tuple[tuple[str, int], ...]  # a nominal shift, or the shift due to each element


class Measurement(NamedTuple):
    id: str
    species: str
    kind: str
    atoms: tuple[int, ...] | None
    time: float
    mass: Mass | None
    replicate: Any
    value: float
    sd: float
    formula: str | None
    correction: str | None
    scale: bool | None

    @property
    def distribution(self) -> tuple[Any, ...]:
        """The same for all the masses of one spectrum."""
        return (*self[:5], self.replicate)

    def describe(self) -> str:
        mass = "" if self.mass is None else f", mass {mass_label(self.mass)}"
        return self.id + ("" if math.isnan(self.time) else f" at time {self.time:g}") + mass


def mass_label(mass: Mass | None) -> int | str | None:
    return "".join(f"{element}{shift}" for element, shift in mass) if isinstance(mass, tuple) else mass


def read_rows(table: Any, problems: list[str]) -> list[Measurement]:
    """Every row, missing values included. Repeats without a replicate label are numbered."""
    if not isinstance(table, pd.DataFrame | Mapping):
        raise InputError("measurements must be a table, such as `read_measurements` returns")
    columns = {str(name).strip().lower(): values for name, values in table.items()}
    if absent := [name for name in ("species", "time", "value") if name not in columns]:
        raise InputError(f"the measurements have no column {absent[0]!r}; they need species, time, mass, value and sd")
    if "experiment" in columns and len(names := set(np.ravel(columns["experiment"]).astype(str).tolist())) > 1:
        raise InputError(f"the table holds the experiments {listed(sorted(names))}; give each Experiment its own rows")
    columns = {name: list(cells.values()) if isinstance(cells, Mapping) else cells for name, cells in columns.items()}
    length = max(
        (len(cells) for cells in columns.values() if isinstance(cells, Sized) and not isinstance(cells, str)), default=1
    )

    def column(name: str, read: Any) -> list[Any]:
        values = columns.get(name)
        cells = [values] * length if values is None or pd.api.types.is_scalar(values) else values
        cells = cells.tolist() if hasattr(cells, "tolist") else list(cells)
        if len(cells) != length:
            raise InputError(f"the column {name!r} has {len(cells)} entries, not {length}")
        if not set(map(type, cells)).isdisjoint((list, set, range, dict, np.ndarray)):
            cells = [
                tuple(cell) if isinstance(cell, list | set | range | dict | np.ndarray) else cell for cell in cells
            ]
        meanings = {}
        for cell in set(cells):
            try:
                meanings[cell] = None if _is_blank(cell) else read(cell)
            except (ValueError, TypeError, OverflowError) as error:
                meanings[cell] = None
                if len(problems) < MOST_PROBLEMS_SHOWN:
                    reason = error if isinstance(error, InputError) else f"{cell!r:.60} is not a number"
                    problems.append(f"row {cells.index(cell) + 1}, column {name}: {reason}")
        return [meanings[cell] for cell in cells]

    readers = {"id": _text, "species": _text, "kind": _kind, "atoms": read_atoms, "time": float, "mass": _mass}
    readers |= {"replicate": _label, "value": float, "sd": float, "formula": _text}
    readers |= {"correction": read_correction, "scale": _truth}
    rows = []
    repeats: Counter[Any] = Counter()
    for name, species, kind, atoms, time, mass, replicate, value, sd, formula, correction, scale in zip(
        *(column(name, read) for name, read in readers.items()), strict=True
    ):
        species, kind = species or "", kind or "fraction"
        name = name or (f"{species}[{','.join(map(str, atoms))}]" if atoms else species)
        time, value, sd = (math.nan if number is None else number for number in (time, value, sd))
        if replicate is None:
            key = (name, species, kind, atoms, time, mass)
            replicate = repeats[key] = repeats[key] + 1
        rows.append(
            Measurement(name, species, kind, atoms, time, mass, replicate, value, sd, formula, correction, scale)
        )
    return rows


def _is_blank(cell: Any) -> bool:
    return cell is None or cell is pd.NA or cell != cell or cell == () or (isinstance(cell, str) and not cell.strip())


def _text(cell: Any) -> str:
    return str(cell).strip()


def _label(cell: Any) -> int | str:
    return int(cell) if isinstance(cell, int | float) and cell == int(cell) else _text(cell)


def _kind(cell: Any) -> str:
    kind = _text(cell).lower()
    if _ALIASES.get(kind, kind) not in KINDS:
        raise InputError(unknown("kind", cell, KINDS))
    return _ALIASES.get(kind, kind)


def read_correction(cell: Any) -> str:
    if _text(cell).lower() not in CORRECTIONS:
        raise InputError(unknown("correction", cell, CORRECTIONS))
    return _text(cell).lower()


def _truth(cell: Any) -> bool:
    word = _text(cell).lower().removesuffix(".0")
    if word not in _TRUTH:
        raise InputError(f"write true or false, not {cell!r:.60}")
    return _TRUTH[word]


def _mass(cell: Any) -> Mass:
    text = _text(cell).upper()
    if nominal := re.fullmatch(r"M?\+?(\d{1,4})(?:\.0*)?", text):
        return int(nominal[1])
    part = rf"([{''.join(STATES)}])(\d{{1,3}})"
    if not re.fullmatch(f"(?:{part})+", text):
        raise InputError(f'a mass is a shift such as 2, or "C2N1" if resolved by element, not {cell!r:.60}')
    return tuple((element, int(shift)) for element, shift in re.findall(part, text))


def read_atoms(cell: Any) -> tuple[int, ...]:
    """Positions from a list, or from text such as "1 2 3" or "1-3,5"."""
    text = " ".join(map(str, cell)) if isinstance(cell, tuple) else _text(cell)
    atoms: list[int] = []
    for part in re.findall(r"[^\s,;\[\]()]+", re.sub(r"\s*+-\s*+", "-", text)):
        span = re.fullmatch(r"(\d{1,3})(?:\.0|-(\d{1,3}))?", part)
        if span is None or len(atoms) > MAX_ATOMS or int(span[2] or span[1]) < int(span[1]):
            raise InputError(f'atoms are positions such as "1 2 3" or "1-3,5", not {cell!r:.60}')
        atoms += range(int(span[1]), int(span[2] or span[1]) + 1)
    return tuple(sorted(atoms))


def without_missing(rows: Sequence[Measurement], zeros_are_missing: bool) -> list[Measurement]:
    """An empty value is missing, and so is a spectrum whose peaks from m0 on are all zero."""
    rows = [row for row in rows if not math.isnan(row.value)]
    spectra = defaultdict(list)
    for row in rows if zeros_are_missing else ():
        if row.kind == "fraction":
            spectra[row.distribution].append(row)
    empty = {
        key
        for key, peaks in spectra.items()
        if len(peaks) > 1 and not any(peak.value for peak in peaks) and any(is_lightest(peak.mass) for peak in peaks)
    }
    return [row for row in rows if row.distribution not in empty] if empty else rows


def is_lightest(mass: Mass | None) -> bool:
    return mass == 0 or (isinstance(mass, tuple) and not any(shift for _, shift in mass))


def row_problem(row: Measurement) -> str | None:
    if not row.species:
        return "the species is missing"
    if row.time < 0:
        return "a time cannot be negative"
    if math.isnan(row.time) and row.kind in WITH_LABEL:
        return "the time is missing; write inf for the stationary state"
    if (row.mass is None) == (row.kind in WITH_MASS):
        if row.mass is None:
            return 'the mass is missing; if this is no mass fraction, give its `kind`, such as "concentration"'
        return f"a row of kind {row.kind} has no mass"
    if abs(row.value) > 1e50 or 0 < row.sd < 1e-50:
        return "the value is too large, or its standard deviation too small, to compute with"
    if not 0 < row.sd < math.inf:
        return f"the standard deviation is {row.sd:g}; give a positive `sd`, or the experiment's `sd_floor`"
    if row.kind in ("fraction", "enrichment") and row.scale is None and row.value > 1.1 + min(6 * row.sd, 0.5):
        return f"{row.value:g} is no fraction; divide percentages by 100, or use scale=True for peak areas"
    return None
