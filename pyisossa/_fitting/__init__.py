"""Fitting and uncertainty."""

from pyisossa._fitting.comparison import compare_fits
from pyisossa._fitting.design import rank_designs
from pyisossa._fitting.fit import Fit
from pyisossa._fitting.problem import Problem

__all__ = ["Fit", "Problem", "compare_fits", "rank_designs"]
