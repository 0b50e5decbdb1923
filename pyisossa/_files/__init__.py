"""Reading and writing users' files."""

from pyisossa._files.model_file import read_model

__all__ = ["read_model"]
