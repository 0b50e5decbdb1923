"""Tables of tracers as incawrapper keeps them: one row for each labelled compound of each experiment."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from pyisossa._errors import InputError
from pyisossa._files.table import Table, knowing
from pyisossa._files.text import FilePath, blaming
from pyisossa._model.tracer import REST, Tracer

_COLUMNS = {
    "experiment": ("experimentid",),
    "species": ("metid",),
    "label": ("tracerid",),
    "atoms": ("atomids",),
    "purity": ("atommdv",),
    "share": ("enrichment", "ratio"),
}


def read_tracers(
    path: FilePath,
    *,
    natural_abundance: bool = False,
    sheet: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> dict[str, Tracer]:
    """Read 13C tracers, by experiment, from the columns `experiment_id, met_id, atom_ids, atom_mdv, enrichment`.

    What the shares of a species leave open is unlabelled.
    """
    table = Table.read(path, knowing(_COLUMNS, columns), sheet)
    found = table.find(_COLUMNS, columns)
    table.require(found, "experiment", "species", "atoms", "purity", "share")
    if table.rows.empty:
        raise InputError(f"{table.source} has no tracers under its headers")
    shares = table.numbers([found.pop("share")])[:, 0]
    texts = {name: table.text(place, required=name != "label") for name, place in found.items()}
    inputs: dict[str, Any] = defaultdict(lambda: defaultdict(lambda: {"unlabelled": REST}))
    for row, line in enumerate(table.rows.index):
        cells = {name: column[row] for name, column in texts.items()}
        if re.search(r"2H|15N|1[78]O|34S", cells.get("label", "")):
            raise table.error(line, f"{cells['label']} is not a pure 13C tracer; describe it with a Tracer")
        mixture = inputs[cells["experiment"]][cells["species"]]
        label = ",".join(re.findall(r"\d+", cells["atoms"]))
        if not re.fullmatch(r"[\[\]\d,;\sC']+", cells["atoms"]) or f"{label}-13C" in mixture:
            raise table.error(line, "list the labelled atoms as in [1,2], and each compound once")
        with blaming(f"{table.source}, line {line}"):
            part = {"share": float(shares[row]), "purity": _purity(cells["purity"])}
        mixture[f"{label}-13C" if label else "natural"] = part
    with blaming(table.source):
        return {name: Tracer(mixtures, natural_abundance=natural_abundance) for name, mixtures in inputs.items()}


def _purity(text: str) -> float:
    try:
        light, heavy = map(float, re.split(r"[,;\s]+", text.strip("[] ")))
        if abs(light + heavy - 1) < 1e-6:
            return heavy
    except ValueError:
        pass
    raise InputError(f"`atom_mdv` must be a light and a heavy fraction that sum to 1, not {text[:40]!r}")
