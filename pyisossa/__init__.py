"""Metabolic fluxes that change over time, from isotope-labelling data."""

from pyisossa import examples
from pyisossa._errors import InputError, SolverError
from pyisossa._files import *
from pyisossa._fitting import *
from pyisossa._fluxml.reader import read_fluxml
from pyisossa._model.model import Model
from pyisossa._model.tracer import Tracer
from pyisossa._problem.experiment import Experiment
from pyisossa._problem.splines import Splines
from pyisossa._run import Run, simulate

__version__ = "0.1.0"
