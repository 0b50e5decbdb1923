"""Files that hold a whole study: the problem file that a user writes, and saved models, problems and fits."""

from pyisossa._study.problem_file import read_problem
from pyisossa._study.stored import load, save

__all__ = ["load", "read_problem", "save"]
