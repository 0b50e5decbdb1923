"""The stochastic simulation algorithm (section 3.3 of Thommen et al.)."""

from pyisossa._engines.ssa.engine import SsaEngine

__all__ = ["SsaEngine"]
