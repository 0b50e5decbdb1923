"""Users' files as text."""

import os
from pathlib import Path

from pyisossa._errors import InputError

FilePath = str | os.PathLike[str]


def read_text(path: FilePath) -> str:
    from charset_normalizer import from_bytes

    try:
        decoded = from_bytes(Path(path).read_bytes()).best()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if decoded is None:
        raise InputError(f"{path} is not a text file; save it as UTF-8")
    return str(decoded)
