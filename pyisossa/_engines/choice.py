"""Which engine does a job."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from pyisossa._engines.dsa import DsaEngine
from pyisossa._engines.emu import EmuEngine
from pyisossa._engines.interface import Engine, Settings, TooLargeError
from pyisossa._engines.probe import Probe
from pyisossa._engines.ssa import SsaEngine
from pyisossa._errors import InputError
from pyisossa._kernels import Floats
from pyisossa._model.system import System

ENGINES: dict[str, type[Engine]] = {"emu": EmuEngine, "dsa": DsaEngine, "ssa": SsaEngine}
FALLBACK_REPLICATES = 256


def make_engine(system: System, probes: Sequence[Probe], times: Floats, settings: Settings) -> tuple[Engine, Settings]:
    """An engine for distinct rising times, and the settings that repeat its work: method and seed filled in."""
    stationary = np.isinf(times[-1])
    if settings.method == "auto":
        try:
            return make_engine(system, probes, times, dataclasses.replace(settings, method="emu"))
        except TooLargeError:
            if stationary:
                raise
            replicates = max(settings.replicates, FALLBACK_REPLICATES)
            settings = dataclasses.replace(settings, method="ssa", replicates=replicates)
    if stationary and settings.method != "emu":
        raise InputError(f'the {settings.method.upper()} needs finite times; for the stationary state use method="emu"')
    if settings.method == "ssa" and settings.seed is None:
        settings = dataclasses.replace(settings, seed=int(np.random.default_rng().integers(2**31)))
    return ENGINES[settings.method](system, probes, times, settings), settings
