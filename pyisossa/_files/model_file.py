"""Model files in TOML."""

import tomllib

from pyisossa._errors import InputError
from pyisossa._files.text import FilePath, read_text
from pyisossa._model.model import Model


def read_model(path: FilePath) -> Model:
    """Read a model from a TOML file whose keys are those of `Model`."""
    text = read_text(path)
    try:
        return Model(**tomllib.loads(text))
    except (tomllib.TOMLDecodeError, InputError) as error:
        raise InputError(f"{path}: {error}") from None
