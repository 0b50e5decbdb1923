"""Fitting and uncertainty."""

from pyisossa._fitting.comparison import compare_fits
from pyisossa._fitting.fit import Fit

__all__ = ["Fit", "compare_fits"]
