"""Users' files as bytes, text and TOML, and writing that never leaves half a file."""

import importlib
import math
import os
import tomllib
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pyisossa._errors import InputError

FilePath = str | os.PathLike[str]

MAX_BYTES = 256 * 2**20
MAX_TOML_BYTES = 16 * 2**20
# What spreadsheets and editors write, likeliest first. Ranked by language, "µM" passes for Chinese and "Δpgi" for
# Windows text.
ENCODINGS = ["ascii", "utf_8", "utf_32", "utf_16", "cp1252", "utf_16_le"]


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InputError(f"expected the name of a file, not {path!r:.80}")
    return Path(path)


def read_bytes(path: FilePath, limit: int = MAX_BYTES) -> bytes:
    try:
        with as_path(path).open("rb") as file:
            content = b"" if (too_large := os.fstat(file.fileno()).st_size > limit) else file.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if too_large or len(content) > limit:
        raise InputError(f"{path} is over the limit of {limit // 2**20} MB for such a file")
    return content


def decode(content: bytes, path: FilePath) -> str:
    from charset_normalizer import from_bytes

    readings = from_bytes(content, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    decoded = min(readings, key=lambda text: ("\0" in str(text), ENCODINGS.index(text.encoding)), default=None)
    if decoded is None:
        raise InputError(f"{path} is not text in an encoding that can be read; save it as UTF-8")
    return str(decoded).replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: FilePath, limit: int = MAX_BYTES) -> str:
    return decode(read_bytes(path, limit), path)


def read_toml(path: FilePath) -> dict[str, Any]:
    text = read_text(path, MAX_TOML_BYTES)
    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    except RecursionError:
        raise InputError(f"{path} nests its tables or lists too deeply") from None


@contextmanager
def blaming(subject: object) -> Iterator[None]:
    """Say where a mistake is, unless its message already starts with that."""
    try:
        yield
    except InputError as error:
        raise InputError(str(error) if str(error).startswith(str(subject)) else f"{subject}: {error}") from None


def import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(f'this file needs the package {module}: pip install "pyisossa[{extra}]"') from None


def plain(value: Any) -> Any:
    """The same data in Python's own types, without arrays, tuples or NumPy's numbers."""
    if isinstance(value, Mapping):
        return {str(key): plain(inner) for key, inner in value.items()}
    value = value.tolist() if hasattr(value, "tolist") else value
    return [plain(inner) for inner in value] if isinstance(value, list | tuple | range) else value


def write_atomically(path: FilePath, content: bytes) -> None:
    """Whatever happens, the file is either as it was or complete."""
    target = Path(os.path.realpath(as_path(path)))
    draft = target.parent / f".{uuid.uuid4().hex}.part"
    try:
        if target.exists() and not target.is_file():
            raise InputError(f"cannot write {path}: it is a folder or a device; give the name of a file")
        target.parent.mkdir(parents=True, exist_ok=True)
        file = draft.open("xb")
        try:
            with file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
