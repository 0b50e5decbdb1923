"""Choosing among models of the same data."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from pyisossa._errors import InputError
from pyisossa._fitting.fit import Fit


def compare_fits(fits: Mapping[str, Fit]) -> pd.DataFrame:
    """Fits of rival models by name, ranked by AICc.

    `delta_aicc` and `delta_bic` are the distances from the best model; over 10 leaves a model next to no support.
    `weight` is the Akaike weight, and `p_value` that of each fit's own chi-square test.
    """
    if not isinstance(fits, Mapping) or not fits or not all(isinstance(fit, Fit) for fit in fits.values()):
        raise InputError('compare_fits takes fits by name, as in {"full": fit, "no inhibition": other}')
    (first_name, first), *others = fits.items()
    for name, fit in others:
        if fit.estimate_sd != first.estimate_sd or not np.array_equal(_data(fit), _data(first)):
            raise InputError(f"{first_name} and {name} must be fits to the same data, with the same sd and estimate_sd")
    figures = ("ssr", "n_parameters", "dof", "aicc", "bic")
    table = pd.DataFrame([{name: getattr(fit, name) for name in figures} for fit in fits.values()], list(fits))
    tested = [fit.chi_square_test().p_value if fit.dof > 0 and not fit.estimate_sd else np.nan for fit in fits.values()]
    table.insert(3, "p_value", tested)
    table = table.assign(delta_aicc=table["aicc"] - table["aicc"].min(), delta_bic=table["bic"] - table["bic"].min())
    support = np.exp(-table["delta_aicc"] / 2)
    return table.assign(weight=support / support.sum()).sort_values(["aicc", "bic"]).rename_axis("model")


def _data(fit: Fit) -> np.ndarray:
    return fit.predict()[["measured", "sd"]].sort_values(["measured", "sd"]).to_numpy()
