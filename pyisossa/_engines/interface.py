"""What every engine takes and gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Protocol

import numpy as np

from pyisossa._engines.probe import Probe
from pyisossa._errors import InputError, unknown
from pyisossa._kernels import Floats
from pyisossa._model.expression import is_number
from pyisossa._model.system import System

METHODS = ("auto", "emu", "dsa", "ssa")
INTERVALS = ("fixed", "exponential")
MAX_TIMES = 1_000_000


class TooLargeError(InputError):
    """A job past an engine's limits, which another engine may still manage."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `simulate`, which documents them."""

    method: str = "auto"
    rtol: float = 1e-6
    omega: float = 100.0
    replicates: int = 1
    seed: int | None = None
    workers: int = 1
    executor: Any = None
    intervals: str = "fixed"
    smoothing: float = 0.0
    progress: bool = True

    def __post_init__(self) -> None:
        for name, choices in (("method", METHODS), ("intervals", INTERVALS)):
            if getattr(self, name) not in choices:
                raise InputError(unknown(name, getattr(self, name), choices))
        rules = {
            "rtol": (is_number(self.rtol) and 1e-13 <= self.rtol <= 0.1, "a number from 1e-13 to 0.1"),
            "omega": (is_number(self.omega) and self.omega > 0, "a positive number"),
            "smoothing": (is_number(self.smoothing) and self.smoothing >= 0, "a length of time, 0 or more"),
            "replicates": (_is_whole(self.replicates, 1), "a whole number, 1 or more"),
            "workers": (_is_whole(self.workers, 1), "a whole number, 1 or more"),
            "seed": (self.seed is None or _is_whole(self.seed, 0), "a whole number, 0 or more"),
        }
        for name, (holds, wanted) in rules.items():
            if not holds:
                raise InputError(f"{name} must be {wanted}, not {getattr(self, name)!r}")


def _is_whole(value: Any, least: int) -> bool:
    return isinstance(value, Integral) and int(value) >= least


@dataclass(frozen=True)
class Solution:
    """A row of `values` holds the system's reported quantities, then each tracer's probes in order."""

    values: Floats  # (time, column)
    sensitivities: Floats | None = None  # (time, column, direction)
    standard_error: Floats | None = None  # (time, column), from replicates of the SSA
    work: dict[str, int] = field(default_factory=dict)  # counters, such as events or steps


class Engine(Protocol):
    """Simulates one system at fixed times. Does its set-up once; `solve` may be called from several threads."""

    def __init__(self, system: System, probes: Sequence[Probe], times: Floats, settings: Settings) -> None: ...

    def solve(self, parameters: Floats) -> Solution: ...


def checked_times(times: Any) -> Floats:
    """Output times in the order given. Infinity stands for the stationary state."""
    try:
        if np.asarray(times).dtype.kind in "mM":  # durations and dates have no unit that the model knows
            raise TypeError
        array = np.atleast_1d(np.array(times, dtype=float))
    except (TypeError, ValueError):
        raise InputError(f"times must be numbers in the model's unit, not {times!r:.80}") from None
    if array.ndim != 1 or not 0 < array.size <= MAX_TIMES or not np.all(array >= 0):
        raise InputError(f"times must be a list of 1 to {MAX_TIMES:,} numbers, none negative or missing")
    return array
