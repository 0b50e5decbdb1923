"""The example of Thommen et al.: upper glycolysis and the pentose phosphate pathway."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pyisossa._files.model_file import read_model
from pyisossa._model.model import Model
from pyisossa._model.tracer import Tracer
from pyisossa._run import simulate

__all__ = ["PPP_FILE", "PPP_TIMES", "ppp_measurements", "ppp_model", "ppp_tracer"]

PPP_FILE = Path(__file__).with_name("ppp.toml")
PPP_TIMES = (2, 5, 10, 20, 30, 40)  # the sampling times of the paper's fit


def ppp_model() -> Model:
    """Table 1 of the paper. Glucose uptake doubles at t = 0."""
    return read_model(PPP_FILE)


def ppp_tracer() -> Tracer:
    """Half [1-13C] and half [2-13C] glucose."""
    return Tracer({"GLU": {"1-13C": 0.5, "2-13C": 0.5}})


def ppp_measurements(
    fraction_sd: float = 0.05,
    concentration_sd: float | None = None,
    seed: int | None = None,
    times: Sequence[float] = PPP_TIMES,
) -> pd.DataFrame:
    """Simulated m0 to m3 of every pool, and concentrations if they are given an sd. A seed adds noise of that size."""
    table = simulate(ppp_model(), ppp_tracer(), times, rtol=1e-9).table()
    table["sd"] = table["kind"].map({"fraction": fraction_sd, "concentration": concentration_sd}).astype(float)
    table = table[table["sd"].notna() & (table["mass"].fillna(0) <= 3)].reset_index(drop=True)
    if seed is not None:
        table["value"] += np.random.default_rng(seed).normal(0, table["sd"])
    return table
