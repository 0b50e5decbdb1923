"""Reading a table of a million rows, and large reaction lists."""

from timing import best_seconds, print_table  # isort: skip

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import pyisossa as iso

ROWS = 1_000_000
SAVED_AS = {"CSV": {}, "UTF-16 with semicolons and decimal commas": {"sep": ";", "decimal": ",", "encoding": "utf-16"}}


def tables(folder):
    row, random = np.arange(ROWS), np.random.default_rng(0)
    columns = {"species": [f"S{number}" for number in row // 1000], "time": row // 5 % 200 / 2, "mass": row % 5}
    table = pd.DataFrame(columns | {"value": random.random(ROWS), "sd": random.random(ROWS) / 50})
    path = folder / "data.csv"
    for name, options in SAVED_AS.items():
        table.to_csv(path, index=False, **options)
        if not np.array_equal(iso.read_measurements(path)["value"], table["value"]):
            raise SystemExit(f"{name} was misread")
        ours = best_seconds(partial(iso.read_measurements, path), 3)
        plain = best_seconds(partial(pd.read_csv, path, **options), 3)
        yield (
            f"A million measurements: {name}",
            f"{ours:.2f} s",
            f"{plain:.2f} s (pandas, told the format)",
            "under 5 s",
        )


def reaction_lists(folder):
    path = folder / "reactions.csv"
    for count in (200, 2000):
        names = ["S.x", *(f"M{number}" for number in range(count - 1)), "P.x"]
        path.write_text("".join(f"r{n},{names[n]} (abc) <-> {names[n + 1]} (cba)\n" for n in range(count)))
        yield f"A list of {count:,} reactions", f"{best_seconds(partial(iso.read_reactions, path), 2):.2f} s", "", ""


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        print_table(["Work", "Measured", "Baseline", "Target"], [*tables(Path(name)), *reaction_lists(Path(name))])
