"""Reading and writing users' files."""

from pyisossa._files.export import write_csv
from pyisossa._files.measurements import read_accucor, read_isocor, read_measurements
from pyisossa._files.model_file import read_model, write_model
from pyisossa._files.reactions import read_reactions
from pyisossa._files.sbml import read_sbml
from pyisossa._files.tracers import read_tracers

__all__ = [
    "read_accucor",
    "read_isocor",
    "read_measurements",
    "read_model",
    "read_reactions",
    "read_sbml",
    "read_tracers",
    "write_csv",
    "write_model",
]
