"""Model files in TOML."""

from pyisossa._files.text import FilePath, blaming, read_toml
from pyisossa._model.model import Model


def read_model(path: FilePath) -> Model:
    """Read a model from a TOML file whose keys are those of `Model`."""
    keys = read_toml(path)
    with blaming(path):
        return Model(**keys)
