"""Metabolic fluxes that change over time, from isotope-labelling data."""

import lazy_loader

from pyisossa import _run  # noqa: F401  (every use needs this; the rest of __init__.pyi loads on first use)

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
