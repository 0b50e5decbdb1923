"""A folder of results, in which a new run replaces those of the last and nothing else."""

from collections.abc import Sequence
from pathlib import Path

from pyisossa._errors import InputError, listed
from pyisossa._files.text import read_text, write_atomically

RECORD = ".pyisossa-results"  # the names that runs have written here


def claim(folder: Path, names: Sequence[str]) -> None:
    """Called before the work starts, so that a folder that cannot be used costs no time."""
    ours = read_text(folder / RECORD).split("\n") if (folder / RECORD).is_file() else []
    others = [name for name in names if (folder / name).exists() and name not in ours]
    if others:
        raise InputError(f"{folder} already holds {listed(others)}, not from an earlier run; choose another with -o")
    write_atomically(folder / RECORD, "\n".join(dict.fromkeys([*ours, *names])).encode())
