"""The compiled Fortran for this processor, and the conventions for calling it."""

import importlib
import importlib.util
import os
from enum import IntEnum
from types import ModuleType

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Words = NDArray[np.int32]


class Status(IntEnum):
    """How a kernel call ended; mirrors fortran/common/status.f90."""

    FINISHED = 0
    PAUSED = 1
    OUT_OF_MEMORY = 2
    BAD_COEFFICIENT = 3
    NEGATIVE_POOL = 4
    STEP_TOO_SMALL = 5
    STIFF = 6
    BAD_INITIAL_SHARE = 7
    NO_STEADY_STATE = 8


def available_variants() -> list[str]:
    """The builds that exist and that this processor can run, the fastest last."""
    level = importlib.import_module("pyisossa._core_baseline").cpu_level()
    runnable = [f"v{number}" for number in (3, 4) if number <= level]
    return ["baseline", *(name for name in runnable if importlib.util.find_spec(f"pyisossa._core_{name}"))]


def _load() -> tuple[str, ModuleType]:
    variants = available_variants()
    name = os.environ.get("PYISOSSA_KERNELS", variants[-1])
    if name not in variants:
        raise ImportError(f"PYISOSSA_KERNELS={name} cannot run here; choose from {', '.join(variants)}")
    return name, importlib.import_module(f"pyisossa._core_{name}")


variant, core = _load()


def pack(*tables: ArrayLike) -> Words:
    """Join integer tables, each after its length, for fortran/common/packed.f90 to take apart."""
    flat = [np.asarray(table, dtype=np.int32).ravel() for table in tables]
    return np.concatenate([part for table in flat for part in ([table.size], table)], dtype=np.int32)


def starts(lengths: ArrayLike) -> Words:
    """Where each of several consecutive runs begins, counting from 1, and one past the end of the last."""
    return np.concatenate(([1], 1 + np.cumsum(lengths, dtype=np.int32)), dtype=np.int32)
