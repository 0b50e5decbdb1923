"""The one reader of tables: it finds the header, matches column names and reads numbers."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pyisossa._errors import InputError, listed, unknown
from pyisossa._files.cells import Score, read_cells
from pyisossa._files.text import FilePath
from pyisossa._kernels import Floats
from pyisossa._model.expression import is_number

Aliases = Mapping[str, Collection[str]]  # for each of our columns, the keys of other headers that mean it

_MISSING_WORDS = ("", "NA", "N/A", "N.A.", "#N/A", "NaN", "ND", "N.D.", "N/F", "NF", "Null", "None", "-", "–", "—")
MISSING = frozenset(form for word in _MISSING_WORDS for form in (word, word.lower(), word.upper()))
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")

_UNIT = re.compile(r"(?<=\S)\s*+[(\[][^()\[\]%]*+[)\]]$")
_GROUPED = r"[-+]?[1-9]\d{{0,2}}(?:{0}\d{{3}})"
_EITHER = {mark: re.compile(_GROUPED.format(re.escape(mark))) for mark in ",."}  # 1,234: decimal or thousands
_THOUSANDS = {
    mark: re.compile(_GROUPED.format(re.escape(mark)) + rf"+(?:{re.escape(decimal)}\d*)?")
    for mark, decimal in (",.", ".,")
}


def header_key(header: str) -> str:
    """What is left of a header without letter case, spaces, punctuation and a unit in brackets."""
    return re.sub(r"[\s_.:#*-]+", "", _UNIT.sub("", header[:200].strip())).casefold()


def knowing(aliases: Aliases, columns: Mapping[str, str] | None = None) -> Score:
    """Scores a row by the number of different headers in it that are known."""
    known = {*aliases, *(key for keys in aliases.values() for key in keys)}
    known |= {header_key(header) for header in checked_columns(columns, aliases).values()}
    return lambda row: len(known.intersection(map(header_key, row)))


def checked_columns(columns: object, aliases: Aliases) -> Mapping[str, str]:
    if columns is None:
        return {}
    if not isinstance(columns, Mapping) or not all(isinstance(header, str) for header in columns.values()):
        raise InputError('`columns` gives the file\'s header for each of ours, as in {"value": "Peak area"}')
    for name in columns:
        if name not in aliases:
            raise InputError(f"`columns`: {unknown('column', name, aliases)} Our name comes first, then the file's")
    return columns


class Table:
    """Text cells under headers. Columns go by their place, and rows by their line in the file."""

    def __init__(self, source: str, headers: Sequence[str], rows: pd.DataFrame, delimiter: str = "") -> None:
        self.source = source
        self.headers = list(headers)
        self.rows = rows
        self._delimiter = delimiter

    @classmethod
    def read(cls, path: FilePath, score: Score, sheet: str | None = None, usual_sheet: str = "") -> "Table":
        """Leaves out title rows, empty rows, comments and repeats of the header."""
        cells = read_cells(path, score, sheet, usual_sheet)
        grid = cells.rows.to_numpy()
        wanted = np.ones(len(grid), dtype=bool)
        header = grid[0].tolist()
        for row, cell in enumerate(grid[:, 0].tolist()):
            if not cell or cell[0] == "#" or cell == header[0]:
                texts = grid[row].tolist()
                wanted[row] = any(texts) and texts != header and cell[:2] not in ("#", "# ", "##")
        table = cls(cells.source, [_unguarded(text) for text in header], cells.rows.iloc[1:], cells.delimiter)
        table.keep(wanted[1:])
        return table

    @classmethod
    def of(cls, frame: pd.DataFrame, source: str) -> "Table":
        texts = [
            ["" if pd.isna(cell) is True else str(cell).strip() for cell in row]
            for row in frame.itertuples(index=False)
        ]
        rows = pd.DataFrame(texts, range(1, len(frame) + 1), range(frame.shape[1]), dtype=object)
        return cls(source, [str(header) for header in frame.columns], rows)

    def keep(self, wanted: Any) -> None:
        if not wanted.all():  # a copy of a million rows takes its time
            self.rows = self.rows[wanted]

    def error(self, line: object, message: str) -> InputError:
        return InputError(f"{self.source}, line {line}: {message}")

    def place_of(self, header: str) -> int:
        places = [place for place, own in enumerate(self.headers) if own == header.strip()]
        places = places or [place for place, own in enumerate(self.headers) if header_key(own) == header_key(header)]
        if len(places) != 1:
            problem = f"it has {len(places)} columns {header!r}" if places else unknown("column", header, self.headers)
            raise InputError(f"{self.source}: {problem}")
        return places[0]

    def find(self, aliases: Aliases, columns: Mapping[str, str] | None = None) -> dict[str, int]:
        """The place of each of our columns that is present. `columns` overrules; an empty header there means none."""
        columns = checked_columns(columns, aliases)
        found = {name: self.place_of(header) for name, header in columns.items() if header}
        keys = {place: header_key(header) for place, header in enumerate(self.headers) if place not in found.values()}
        for name, others in aliases.items():
            places = [place for place, key in keys.items() if key == name]
            places = places or [place for place, key in keys.items() if key in others]
            if name in columns or not places:
                continue
            if len(places) > 1:
                headers = [self.headers[place] for place in places]
                raise InputError(
                    f"{self.source}: the columns {' and '.join(map(repr, headers))} could each be `{name}`; "
                    f'remove one, or choose with columns = {{{name} = "{headers[0]}"}}'
                )
            found[name] = places[0]
        return found

    def require(self, found: Collection[str], *names: str) -> None:
        missing = [name for name in names if name not in found]
        if missing:
            headers = listed([repr(header[:40]) for header in self.headers if header])
            raise InputError(
                f"{self.source} has no column {' or '.join(f'`{name}`' for name in missing)}; its headers are "
                f'{headers}. Rename one, or say which it is with columns = {{{missing[0]} = "..."}}'
            )

    def select(self, select: object) -> None:
        """Keep the rows that have one of the wanted cells under each of these headers."""
        if not isinstance(select, Mapping | None):
            raise InputError('`select` gives the cells to keep by column, as in {"strain": "WT"}')
        for header, wanted in (select or {}).items():
            place = self.place_of(str(header))
            choices = list(wanted) if isinstance(wanted, list | tuple | set) else [wanted]
            numeric = all(map(is_number, choices))
            cells = pd.Series(self.numbers([place])[:, 0] if numeric else self.text(place))
            choices = choices if numeric else [str(choice).strip() for choice in choices]
            for choice in choices:
                if not (cells == choice).any():
                    raise InputError(f"{self.source}: {unknown(str(header), choice, map(str, cells.unique()))}")
            self.keep(cells.isin(choices).to_numpy())

    def text(self, place: int, required: bool = False) -> Any:
        """A column's cells, as an array. Runs of spaces count as one."""
        codes, distinct = pd.factorize(self.rows[place].to_numpy())
        texts = np.array([_unguarded(" ".join(cell.split())) for cell in distinct], dtype=object)[codes]
        if required and "" in distinct:
            line = self.rows.index[np.argmax(texts == "")]
            raise self.error(line, f"the cell under {self.headers[place]!r} is empty; fill it in on every row")
        return texts

    def numbers(self, places: Sequence[int]) -> Floats:
        """The columns as an array (row, column), with NaN where a value is missing. They share a decimal mark."""
        grid = self.rows.to_numpy()
        numbers = np.empty((len(grid), len(places)))
        others = {}
        for column, place in enumerate(places):
            cells = grid[:, place].tolist()
            if not _read_plainly(cells, numbers[:, column]):
                others[column] = cells if MISSING.isdisjoint(cells) else ["nan" if c in MISSING else c for c in cells]
        if not others:
            return numbers
        columns = [others.get(column) or grid[:, place].tolist() for column, place in enumerate(places)]
        doubtful = self._doubtful_marks(columns)
        for column, cells in enumerate(columns):
            text = "\0".join(cells)
            if not any(mark in text for mark in doubtful) and _read_plainly(
                text.replace(",", ".").split("\0"), numbers[:, column]
            ):
                continue
            for row, cell in enumerate(cells):
                try:
                    numbers[row, column] = _number(cell, doubtful)
                except InputError as error:
                    raise self.error(self.rows.index[row], f"under {self.headers[places[column]]!r}, {error}") from None
        return numbers

    def _doubtful_marks(self, columns: Sequence[list[str]]) -> str:
        """The marks that cannot be trusted in a number such as 1,234, going by the table's other numbers."""

        def holding(mark: str) -> Iterator[str]:
            return (cell for cells in columns if mark in "".join(cells) for cell in cells)

        if next(holding(","), None) is None:
            return ""
        sure = {mark: any(_is_decimal(mark, cell) for cell in holding(mark)) for mark in ",."}
        commas = sure[","] or (self._delimiter == ";" and not sure["."])
        return "." * commas + "," * (sure["."] or not commas)


def _read_plainly(cells: list[str], into: Floats) -> bool:
    """Whether all the cells are numbers as Python writes them, which is much the quickest case."""
    try:
        into[:] = np.fromiter(map(float, cells), float, len(cells))
    except ValueError:
        return False
    return "_" not in "".join(cells)


def _unguarded(text: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running the text as a formula."""
    return text[1:] if text.startswith("'") and text[1:].startswith(FORMULA_STARTS) else text


def _is_decimal(mark: str, cell: str) -> bool:
    """Whether the mark can only be this number's decimal mark."""
    last = cell.count(mark) == 1 and cell.rfind(mark) == max(cell.rfind(","), cell.rfind("."))
    return last and not _EITHER[mark].fullmatch(cell)


def _number(cell: str, doubtful: str) -> float:
    if len(cell) > len("-123.456") and cell.replace(".", "", 1).isdecimal():
        return float(cell)
    text = re.sub(r"(?<=\d)[\s'\u2019](?=\d{3}(?!\d))", "", cell.replace("−", "-").replace("∞", "inf")).lstrip("'")
    percent = text.endswith("%")
    text = text.removesuffix("%").strip()
    for mark in ",.":
        if _EITHER[mark].fullmatch(text):
            if mark in doubtful:
                raise InputError(
                    f"{cell!r} could be {text.replace(mark, '')} or {float(text.replace(',', '.')):g}; "
                    "save the table with one decimal mark and no thousands separators"
                )
        elif _THOUSANDS[mark].fullmatch(text):
            text = text.replace(mark, "")
            break
    try:
        return float(text.replace(",", ".").replace("_", " ")) / (100 if percent else 1)
    except ValueError:
        raise InputError(f"{cell[:40]!r} is not a number; leave the cell empty if the value is missing") from None
