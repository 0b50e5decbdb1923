"""Writing tables for spreadsheets."""

import re
from typing import Any

import pandas as pd

from pyisossa._errors import InputError
from pyisossa._files.table import FORMULA_STARTS
from pyisossa._files.text import FilePath, write_atomically


def write_csv(table: pd.DataFrame | pd.Series, path: FilePath) -> None:
    """Write a table as CSV in full precision, with its index unless that only counts the rows.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, which our readers take off again.
    """
    if not isinstance(table, pd.DataFrame | pd.Series):
        raise InputError("write_csv takes a pandas table and then the name of the file")
    frame = table.to_frame(table.name or "value") if isinstance(table, pd.Series) else table
    if any(name is not None for name in frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(allow_duplicates=True)
    headers = [" ".join(map(str, name)).strip() if isinstance(name, tuple) else name for name in frame.columns]
    columns = (
        cells if pd.api.types.is_numeric_dtype(cells) else cells.astype(object).map(_guarded, "ignore")
        for _, cells in frame.items()
    )
    safe = pd.DataFrame({place: cells.array for place, cells in enumerate(columns)})
    text = safe.to_csv(header=[str(_guarded(header)) for header in headers], index=False, lineterminator="\r\n")
    write_atomically(path, text.encode("utf-8-sig"))  # without the mark, Excel misreads µ


def _guarded(cell: Any) -> Any:
    if pd.api.types.is_number(cell):
        return cell
    # Where the list separator is a semicolon, a spreadsheet starts a new cell after one, whatever the quotes.
    text = re.sub(r"(?<=[;\t\r\n])(?=[ \"]*[-=+@])", "'", str(cell))
    return f"'{text}" if text.lstrip(" ").startswith(FORMULA_STARTS) else text
