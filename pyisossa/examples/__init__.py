"""The example of Thommen et al.: upper glycolysis and the pentose phosphate pathway."""

from pathlib import Path

from pyisossa._files.model_file import read_model
from pyisossa._model.model import Model
from pyisossa._model.tracer import Tracer

__all__ = ["PPP_FILE", "ppp_model", "ppp_tracer"]

PPP_FILE = Path(__file__).with_name("ppp.toml")


def ppp_model() -> Model:
    """Table 1 of the paper. Glucose uptake doubles at t = 0."""
    return read_model(PPP_FILE)


def ppp_tracer() -> Tracer:
    """Half [1-13C] and half [2-13C] glucose."""
    return Tracer({"GLU": {"1-13C": 0.5, "2-13C": 0.5}})
