"""The two exceptions that users meet, and helpers for wording them."""

import difflib
from collections.abc import Iterable, Sequence

MOST_PROBLEMS_SHOWN = 50


class InputError(ValueError):
    """A mistake in a model, tracer, table or argument."""


class SolverError(RuntimeError):
    """A simulation or fit that could not be carried through."""


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """Say that `name` is no known `kind`, and offer the nearest match."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(str(name)[:100].lower(), by_lower_case, n=1, cutoff=0.5)
    if nearest:
        hint = f"did you mean {by_lower_case[nearest[0]]!r}?"
    elif by_lower_case:
        hint = f"choose from {listed(list(by_lower_case.values()))}"
    else:
        hint = "there is none to choose from"
    return f"unknown {kind} {str(name)[:100]!r}; {hint}"


def listed(names: Sequence[str], most: int = 12) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def raise_problems(subject: str, problems: Sequence[str]) -> None:
    """Raise one InputError for all the problems found, if there are any."""
    problems = list(dict.fromkeys(problems))
    if len(problems) == 1:
        raise InputError(f"{subject}: {problems[0]}")
    if problems:
        lines = "".join(f"\n- {problem}" for problem in problems[:MOST_PROBLEMS_SHOWN])
        raise InputError(f"{subject} has {len(problems)} problems:{lines}")


def name_list(names: object, subject: str) -> list[str]:
    """One name or several, as a list."""
    if isinstance(names, Iterable):
        found = [names] if isinstance(names, str) else list(names)
        if all(isinstance(name, str) for name in found):
            return [" ".join(name.split()) for name in found]
    raise InputError(f"`{subject}` must be a list of names")
