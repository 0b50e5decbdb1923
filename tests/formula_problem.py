"""Problems whose predictions are a formula, so that fits and intervals can be checked against closed forms."""

import contextlib
import copy
import os
import signal
from types import SimpleNamespace

import numpy as np
import pandas as pd

from pyisossa._fitting.search import fit_objective


def slopes_of(function, x):
    """Exact derivatives, by the complex step."""
    return np.stack([np.imag(function(x + 1e-30j * unit)) / 1e-30 for unit in np.eye(len(x))], axis=-1)


class FormulaProblem:
    """Has the attributes of an Objective. `flux(x, times)` is its one reaction, and `noise` imitates the SSA's."""

    n_scale_factors = 0
    splines = None
    fit = fit_objective
    model = SimpleNamespace(
        reactions=("v",), balanced=False, network=SimpleNamespace(equations={"v": SimpleNamespace(reversible=True)})
    )

    def __init__(self, formula, measured, sd, start, *, lower=-np.inf, upper=np.inf, inequalities=None, **extras):
        self.formula, self.measured = formula, np.array(measured, dtype=float)
        self.sd = np.broadcast_to(sd, self.measured.shape)
        self.start = np.array(start, dtype=float)
        self.names = self.parameter_names = tuple(f"p{n}" if n > 25 else chr(97 + n) for n in range(len(start)))
        self.lower, self.upper = (np.broadcast_to(bound, self.start.shape) for bound in (lower, upper))
        self.inequalities = inequalities or (np.zeros((0, len(start))), np.zeros(0))
        self.n_data = len(self.measured)
        self.parameter_slopes = np.eye(len(start))
        self.penalty = extras.get("penalty", np.zeros((0, len(start))))
        self.flux, self.noise = extras.get("flux"), extras.get("noise", 0.0)
        self.stochastic = bool(self.noise)
        self.settings = SimpleNamespace(seed=1, replicates=1)

    def _exact(self, x):
        return np.concatenate([(self.formula(x) - self.measured) / self.sd, self.penalty @ x])

    def residuals(self, x):
        residuals = self._exact(np.asarray(x))
        if self.noise:  # as in the SSA, the smallest change of x gives other noise
            random = np.random.default_rng([self.settings.seed, *np.array(x).view(np.uint32)])
            residuals += self.noise / np.sqrt(self.settings.replicates) * random.standard_normal(len(residuals))
        return residuals

    def jacobian(self, x):
        return slopes_of(self._exact, x)

    def parameter_values(self, x):
        return np.array(x)

    def fluxes(self, x, times, experiment=0, direction="net", slopes=False):
        values = self.flux(x, times)[:, None]
        return (values, slopes_of(lambda x: self.flux(x, times), x)[:, None]) if slopes else values

    def predict(self, x):
        return pd.DataFrame({"measured": self.measured, "sd": self.sd})

    def with_measured(self, values):
        twin = copy.copy(self)
        twin.measured = values
        return twin

    def with_settings(self, **settings):
        twin = copy.copy(self)
        twin.settings = SimpleNamespace(**(vars(self.settings) | settings))
        return twin


TIMES = np.linspace(1.0, 3.0, 12)
DESIGN = np.column_stack([np.ones(12), TIMES])


def line(x, times=TIMES):
    return x[0] + x[1] * times


def decay(x):
    return x[0] * np.exp(-x[1] * TIMES)


def line_problem(seed=0, sd=0.1, **keywords):
    """Its intercept and slope have a correlation of -0.95."""
    measured = line([1.0, 2.0]) + 0.1 * np.random.default_rng(seed).standard_normal(12)
    return FormulaProblem(line, measured, sd, [0.5, 0.5], flux=line, **keywords)


def decay_problem(seed=0, **keywords):
    measured = decay([5.0, 0.7]) + 0.05 * np.random.default_rng(seed).standard_normal(12)
    return FormulaProblem(decay, measured, 0.05, [1.0, 2.0], lower=0.0, **keywords)


class KillsItsWorkerOnce:
    """The decay formula. The first worker process to simulate it ten times records its id and kills itself."""

    def __init__(self, marker):
        self.marker, self.parent, self.calls = marker, os.getpid(), 0

    def __call__(self, x):
        self.calls += 1
        if self.calls >= 10 and os.getpid() != self.parent:
            with contextlib.suppress(FileExistsError):
                with open(self.marker, "x") as file:
                    file.write(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGKILL)
        return decay(x)
