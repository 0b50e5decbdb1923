# The public names. At run time each is imported when it is first used.
from . import examples, linear
from ._errors import InputError, SolverError
from ._files import (
    read_accucor,
    read_isocor,
    read_measurements,
    read_model,
    read_reactions,
    read_sbml,
    read_tracers,
    write_csv,
    write_model,
)
from ._fitting import Fit, Problem, compare_fits, rank_designs
from ._fluxml.reader import read_fluxml
from ._model.model import Model
from ._model.tracer import Tracer
from ._problem.experiment import Experiment
from ._problem.splines import Splines
from ._report import plot_network, write_report
from ._run import Run, simulate
from ._study import load, read_problem, save

__version__: str

__all__ = [
    "Experiment",
    "Fit",
    "InputError",
    "Model",
    "Problem",
    "Run",
    "SolverError",
    "Splines",
    "Tracer",
    "compare_fits",
    "examples",
    "linear",
    "load",
    "plot_network",
    "rank_designs",
    "read_accucor",
    "read_fluxml",
    "read_isocor",
    "read_measurements",
    "read_model",
    "read_problem",
    "read_reactions",
    "read_sbml",
    "read_tracers",
    "save",
    "simulate",
    "write_csv",
    "write_model",
    "write_report",
]
