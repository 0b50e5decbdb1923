"""Reading and writing users' files."""

from pyisossa._files.measurements import read_accucor, read_isocor, read_measurements
from pyisossa._files.model_file import read_model

__all__ = ["read_accucor", "read_isocor", "read_measurements", "read_model"]
