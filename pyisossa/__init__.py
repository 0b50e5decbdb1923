"""Metabolic fluxes that change over time, from isotope-labelling data."""

from pyisossa import examples, linear
from pyisossa._errors import InputError, SolverError
from pyisossa._files import (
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
from pyisossa._fitting import Fit, Problem, compare_fits, rank_designs
from pyisossa._fluxml.reader import read_fluxml
from pyisossa._model.model import Model
from pyisossa._model.tracer import Tracer
from pyisossa._problem.experiment import Experiment
from pyisossa._problem.splines import Splines
from pyisossa._report import plot_network, write_report
from pyisossa._run import Run, simulate
from pyisossa._study import load, read_problem, save

__version__ = "0.1.0"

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
