"""What fitting asks of a problem, and the checks of arguments that its parts share."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Protocol

from pyisossa._errors import InputError, unknown
from pyisossa._kernels import Floats
from pyisossa._model.expression import is_number

BOOTSTRAP_SAMPLES = 500  # the end of a 95% interval is then good to about 6% of its distance from the estimate
ENSEMBLES = 2
MAX_STEPS = 20_000


class Residuals(Protocol):
    """All that the optimiser needs. Both methods raise SolverError if the simulation fails."""

    def residuals(self, x: Floats, /) -> Floats: ...

    def jacobian(self, x: Floats, /) -> Floats: ...


# An `Objective`, or any object with its attributes. Fits, covariances and profiles use only the two methods above,
# names, start, lower, upper, inequalities, stochastic, n_data, n_scale_factors and the three parameter_* attributes.
# Bands add model.reactions and fluxes; the bootstrap and the plots add predict and with_measured.
Fittable = Any


def check_count(name: str, value: Any, least: int, most: int = 1_000_000) -> None:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {value!r:.80}")


def check_seed(seed: Any) -> None:
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise InputError(f"seed must be a whole number, 0 or more, not {seed!r:.80}")


def check_share(name: str, value: Any, example: float) -> None:
    if not is_number(value) or not 0 < value < 1:
        raise InputError(f"{name} must lie between 0 and 1, such as {example}, not {value!r:.80}")


def places(kind: str, chosen: str | Sequence[str] | None, known: Sequence[str]) -> list[int]:
    """Where the chosen names stand; None chooses all. A reaction's name stands for its net flux."""
    if chosen is None:
        return list(range(len(known)))
    index = {name.removesuffix(".net"): place for place, name in enumerate(known)}
    index |= {name: place for place, name in enumerate(known)}
    names = [chosen] if isinstance(chosen, str) else list(chosen)
    if not names:
        raise InputError(f"name at least one {kind}")
    for name in names:
        if name not in index:
            raise InputError(unknown(kind, name, known))
    return list(dict.fromkeys(index[name] for name in names))
