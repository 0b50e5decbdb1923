"""Model files in TOML."""

from pyisossa._errors import InputError
from pyisossa._files.text import FilePath, blaming, plain, read_toml, write_atomically
from pyisossa._model.model import Model


def read_model(path: FilePath) -> Model:
    """Read a model from a TOML file whose keys are those of `Model`."""
    keys = read_toml(path)
    with blaming(path):
        return Model(**keys)


def write_model(model: Model, path: FilePath) -> None:
    """Write a model, wherever it came from, as a TOML file to edit and to read with `read_model`."""
    if not isinstance(model, Model):
        raise InputError("write_model takes a Model and then the name of the file")
    write_atomically(path, model_text(model).encode())


def model_text(model: Model) -> str:
    import tomli_w

    return tomli_w.dumps(plain(model.to_dict()))
