"""Tables of parameter values, such as an earlier fit's or INCA's."""

import math
import re
from collections.abc import Mapping
from typing import Any

from pyisossa._files.table import Table, knowing
from pyisossa._files.text import FilePath

_COLUMNS = {"parameter": ("name", "id", "reaction"), "value": ("val",)}
_INCA_NAME = re.compile(r"(\S+) (net|exch|pool)")


def read_values(
    path: FilePath,
    *,
    sheet: str | None = None,
    columns: Mapping[str, str] | None = None,
    select: Mapping[str, Any] | None = None,
) -> dict[str, float]:
    """Values by name. INCA's "PGI net", "PGI exch" and "G6P pool" become PGI.net, PGI.exchange and G6P.pool."""
    table = Table.read(path, knowing(_COLUMNS, columns), sheet)
    table.select(select)
    found = table.find(_COLUMNS, columns)
    table.require(found, *_COLUMNS)
    names, numbers = table.text(found["parameter"], required=True), table.numbers([found["value"]])[:, 0]
    values: dict[str, float] = {}
    for line, name, number in zip(table.rows.index, names, numbers.tolist(), strict=True):
        if match := _INCA_NAME.fullmatch(name):
            name = f"{match[1]}.{match[2].replace('exch', 'exchange')}"
        if name in values or not math.isfinite(number):
            raise table.error(line, f"{name} needs exactly one value")
        values[name] = number
    return values
