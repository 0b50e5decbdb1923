"""The cells of a delimited text file or an Excel sheet, as text."""

import csv
import io
import itertools
import warnings
import zipfile
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyisossa._errors import InputError, listed, unknown
from pyisossa._files.text import MAX_BYTES, FilePath, decode, import_extra, read_bytes

DELIMITERS = "\t;,|"
HEAD_ROWS = 200  # a table starts within these
MAX_CELLS = 50_000_000
MAX_COLUMNS = 20_000
MAX_UNPACKED_BYTES = 4 * MAX_BYTES

Score = Callable[[Sequence[str]], int]  # how much a row looks like the start of the table; 0 if not at all


class Cells(NamedTuple):
    source: str  # the file and sheet, for messages
    above: list[list[str]]  # the rows before the table's first
    rows: pd.DataFrame  # stripped text, indexed by line number; the columns count from 0
    delimiter: str


def read_cells(path: FilePath, score: Score, sheet: str | None = None, usual_sheet: str = "") -> Cells:
    """The cells from the row with the best score on. That row also settles the delimiter and the sheet."""
    content = read_bytes(path)
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is an old (.xls) or password-protected workbook; save it as a plain .xlsx or CSV")
    if content.startswith(b"PK\x03\x04"):
        return _workbook_cells(content, path, score, sheet, usual_sheet)
    if sheet is not None:
        raise InputError(f"{path} is not an Excel workbook, so it has no sheet {sheet!r}")
    return _text_cells(decode(content, path), str(path), score)


def _best_row(rows: Sequence[Sequence[str]], score: Score) -> tuple[int, int]:
    """The highest score and the first row that has it. Without any score, the first of the fullest rows."""
    scores = [score(row) for row in rows]
    ranks = scores if any(scores) else [sum(map(bool, row)) for row in rows]
    return (max(scores), ranks.index(max(ranks))) if rows else (0, 0)


def _check_size(source: str, rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(f"{source} is over the limit of {MAX_COLUMNS:,} columns or {MAX_CELLS:,} cells")


def _text_cells(text: str, source: str, score: Score) -> Cells:
    if "\0" in text:
        raise InputError(f"{source} holds binary data; save the table as CSV or .xlsx")
    if not text or text.isspace():
        raise InputError(f"{source} is empty")
    _check_size(source, text.count("\n"), 1)
    lines = text.split("\n")
    try:
        heads = {mark: [_split(line, mark) for line in lines[:HEAD_ROWS]] for mark in DELIMITERS}
        found = {mark: _best_row(head, score) for mark, head in heads.items()}
        delimiter = max(found, key=lambda mark: (found[mark][0], len(heads[mark][found[mark][1]])))
        first, head = found[delimiter][1], heads[delimiter]
        width = max(1, len(head[first]))
        _check_size(source, len(lines), width)
        return Cells(source, head[:first], _text_rows(lines, first, width, delimiter, source), delimiter)
    except csv.Error as error:
        raise InputError(f"{source} cannot be read as a table ({error}); is a quotation mark never closed?") from None


def _split(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def _text_rows(lines: Sequence[str], first: int, width: int, delimiter: str, source: str) -> pd.DataFrame:
    # The added empty line comes back as an empty row, unless an open quotation swallows it.
    body = (f"{line}\n" for line in itertools.chain(itertools.islice(lines, first, None), [""]))
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True)
    cells: list[str] = []
    numbers = []
    for row in reader:
        if len(row) != width:
            if not row or row[0].startswith("#"):
                continue
            if "".join(row[width:]).strip():
                raise InputError(
                    f"{source}, line {first + reader.line_num}: it has more cells than the table's first row; "
                    f"put quotes around a cell that holds {delimiter!r}, or give the column a header"
                )
            row = row[:width] + [""] * (width - len(row))
        cells += row
        numbers.append(first + reader.line_num)
    if row:
        line = numbers[-2] + 1 if len(numbers) > 1 else first + 1
        raise InputError(f"{source}, line {line}: a quotation mark is never closed")
    if not numbers:
        raise InputError(f"{source} has no table in its first {HEAD_ROWS} lines")
    grid = np.fromiter(map(str.strip, cells), object, len(cells)).reshape(-1, width)
    return pd.DataFrame(grid, np.array(numbers), dtype=object, copy=False)


def _workbook_cells(content: bytes, path: FilePath, score: Score, sheet: str | None, usual_sheet: str) -> Cells:
    openpyxl = import_extra("openpyxl", "excel")
    try:
        if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(f"{path} unpacks to over the limit of {MAX_UNPACKED_BYTES // 2**20} MB")
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles and validation
            values, formulae = (
                openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=cached)
                for cached in (True, False)
            )
            name, first = _choose_sheet(values, path, score, sheet, usual_sheet)
            source = f"{path}, sheet {name}"
            above = _sheet_head(values[name])[:first]
            return Cells(source, above, _sheet_rows(values[name], formulae[name], first, source), "")
    except InputError:
        raise
    except Exception as error:  # openpyxl lets the errors of zipfile, zlib and its XML parser through
        raise InputError(f"{path} is damaged or not an Excel workbook ({error}); save it as .xlsx or CSV") from None


def _rows(sheet: Any) -> Any:
    sheet.reset_dimensions()  # some programs record a wrong size
    return sheet.iter_rows(values_only=True)


def _texts(row: Sequence[object]) -> list[str]:
    return ["" if cell is None else str(cell).strip() for cell in row]


def _sheet_head(sheet: Any) -> list[list[str]]:
    return [_texts(row) for row in itertools.islice(_rows(sheet), HEAD_ROWS)]


def _choose_sheet(book: Any, path: FilePath, score: Score, sheet: str | None, usual: str) -> tuple[str, int]:
    sheets = {each.title: each for each in book.worksheets}
    named = [name for name in sheets if name.strip().casefold() == str(sheet or usual).strip().casefold()]
    if sheet is not None and not named:
        raise InputError(f"{path}: {unknown('sheet', sheet, sheets)}")
    visible = [name for name, each in sheets.items() if each.sheet_state == "visible"]
    found = {name: _best_row(_sheet_head(sheets[name]), score) for name in named[:1] or visible or sheets}
    fitting = [name for name, (points, _) in found.items() if points] or list(found)[:1]
    if len(fitting) > 1:
        raise InputError(f"{path}: the sheets {listed(fitting)} could each be the table; choose one with `sheet`")
    return fitting[0], found[fitting[0]][1]


def _sheet_rows(values: Any, formulae: Any, first: int, source: str) -> pd.DataFrame:
    rows, width = {}, 1
    for line, row in enumerate(itertools.islice(_rows(values), first, None), first + 1):
        if row.count(None) < len(row):
            rows[line], width = _texts(row), max(width, len(row))
            _check_size(source, len(rows), width)
    if not rows:
        raise InputError(f"{source} is empty")
    # A workbook that a script wrote holds formulae without results, which would pass for missing values.
    if any("" in row for row in rows.values()):
        for line, row in enumerate(_rows(formulae), 1):
            if any(
                str(cell).startswith("=") and '""' not in cell and not text
                for cell, text in zip(row, rows.get(line, ()), strict=False)
            ):
                raise InputError(f"{source}, line {line}: a formula has no stored result; open and save the workbook")
    return pd.DataFrame([row + [""] * (width - len(row)) for row in rows.values()], index=list(rows), dtype=object)
