"""Checking the tables of a problem file against the functions that take them as keywords."""

import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

from pyisossa._errors import InputError, unknown


def keywords_of(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    return {
        name: each for name, each in inspect.signature(function).parameters.items() if each.kind == each.KEYWORD_ONLY
    }


def checked_table(table: object, subject: str, known: Collection[str] | None = None) -> dict[str, Any]:
    if not isinstance(table, Mapping):
        raise InputError(f"`{subject}` must be a table, not {table!r:.80}")
    for key in table:
        if known is not None and key not in known:
            raise InputError(f"`{subject}`: {unknown('key', key, known)}")
    return dict(table)


def checked_call(function: Callable[..., Any], first: object, table: Mapping[str, Any], subject: str) -> Any:
    """Call function(first, **table), with a wrong or missing keyword as the user's mistake."""
    keywords = keywords_of(function)
    checked_table(table, subject, keywords)
    for name, keyword in keywords.items():
        if keyword.default is keyword.empty and name not in table:
            raise InputError(f"`{subject}` needs `{name}`")
    return function(first, **table)


def rejoined(table: object, subject: str, names: Collection[str]) -> dict[str, Any]:
    """TOML reads GLC.x = 1 as a table inside GLC; put such names back together."""
    stems = {name[:end] for name in names for end in range(len(name) + 1) if name[end : end + 1] in ("", ".")}
    joined = {}
    pending = list(checked_table(table, subject).items())[::-1]
    while pending:
        key, value = pending.pop()
        if isinstance(value, Mapping) and any(f"{key}.{inner}" in stems for inner in value):
            pending += [
                (f"{key}.{inner}", rest) for inner, rest in reversed(list(value.items())) if f"{key}.{inner}" in stems
            ]
            value = {inner: rest for inner, rest in value.items() if f"{key}.{inner}" not in stems}
            if not value:
                continue
        joined[key] = value
    return joined
