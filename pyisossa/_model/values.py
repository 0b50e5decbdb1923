"""Parameter values that meet a model's relations, from the few that the user gave."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pyisossa._errors import InputError, listed
from pyisossa._model.constraints import CONSTANT, Relation, completed, eliminate, interior_point, name_conflict

AGREEMENT = 1e-6  # between a given flux and the value that the others imply, relative to the largest net flux


class Values(NamedTuple):
    numbers: list[float]
    dependent: frozenset[int]  # those that follow from the rest
    unset: tuple[int, ...]  # independent ones that nobody gave: good as the start of a fit, not as a result


def resolve(
    names: Sequence[str],
    relations: Sequence[Relation],
    given: Mapping[int, float],
    fallback: Mapping[int, float],
    held: frozenset[int] = frozenset(),
) -> Values:
    """`given` values must hold. `fallback` values yield to the relations, those in `held` last of all."""
    dependents = eliminate(relations, lambda key: 3 if key in given else (key in fallback) + (key in held))
    known = {**fallback, **given}
    unset = tuple(key for key in range(len(names)) if key not in known and key not in dependents)
    numbers = completed([known.get(key, 0.0) for key in range(len(names))], dependents)
    net = [abs(number) for name, number in zip(names, numbers, strict=True) if name.endswith(".net")]
    size = max(net, default=0.0)

    def is_broken(numbers: Sequence[float]) -> bool:
        return any(relation.is_broken(numbers, 1e-12 * size) for relation in relations)

    broken = is_broken(numbers)
    if unset or broken:
        # An exchange flux that nobody gave is zero, unless a constraint says otherwise.
        kept = {
            key: value
            for key, value in known.items()
            if key not in dependents and not (broken and key not in given and names[key].endswith(".exchange"))
        }
        pinned = [
            Relation({key: 1.0, CONSTANT: -value}, True, f"{names[key]} = {value:g}") for key, value in kept.items()
        ]
        point = interior_point([*relations, *pinned], len(names), size or 100.0)
        if point is not None:
            point[list(kept)] = list(kept.values())  # the solver honours them only to its own tolerance
            numbers = completed(point.tolist(), dependents)
        if point is None or is_broken(numbers):
            _explain(relations, pinned, len(names))
            labels = [f"'{each.label}'" for each in relations if each.is_broken(numbers, 1e-12 * size)]
            raise InputError(f"found no values that meet {listed(labels) or 'the constraints'}; check their sizes")
    clashes = [
        f"{names[key]} is given as {value:g} but the rest make it {numbers[key]:g}"
        for key, value in given.items()
        if key in dependents and abs(numbers[key] - value) > AGREEMENT * (size if names[key].endswith(".net") else 0)
        if abs(numbers[key] - value) > AGREEMENT * abs(value)
    ]
    if clashes:
        raise InputError(f"{listed(clashes)}. Give only the free values; the balances and constraints set the others")
    return Values(numbers, frozenset(dependents), unset)


def _explain(relations: Sequence[Relation], pinned: Sequence[Relation], n_parameters: int) -> None:
    if conflict := name_conflict(relations, n_parameters):
        raise InputError(f"these constraints cannot all hold: {conflict}. Relax or remove one")
    if conflict := name_conflict([*relations, *pinned], n_parameters):
        raise InputError(f"these values and constraints cannot all hold: {conflict}. Change one")
