"""The keys of a model, checked for their shape and put in one normal form."""

from collections.abc import Mapping, Sequence
from typing import Any

from pyisossa._errors import unknown
from pyisossa._model.expression import is_number, plain
from pyisossa._model.kinetics import RATE_KEYS

MAX_REACTIONS = 20_000
MAX_NAME_DOTS = 8

_NUMBER_TABLES = ("pools", "parameters", "steady_state")
_DOTTED_TABLES = (*_NUMBER_TABLES, "symmetric", "elements", "definitions", "fluxes")
_RECORD_TABLES = {
    "reactions": (("equation",), RATE_KEYS),
    "variables": (("initial", "rate"), ()),
    "compartments": (("volume", "species"), ()),
}
_LISTS = ("external", "constraints")
KEYS = (*_RECORD_TABLES, *_DOTTED_TABLES, *_LISTS)


def normalise(keys: Mapping[str, Any], problems: list[str]) -> dict[str, Any]:
    """Every key, as plain dicts, lists, floats and text. What is malformed is noted and left out."""
    keys = plain(keys)
    problems += [unknown("key", key, KEYS) for key in keys if key not in KEYS]
    spec: dict[str, Any] = {key: _texts(key, keys.get(key) or (), problems) for key in _LISTS}
    for key in (*_RECORD_TABLES, *_DOTTED_TABLES):
        table = keys.get(key)
        if table is not None and not (isinstance(table, Mapping) and all(isinstance(n, str) for n in table)):
            problems.append(f"`{key}` must be a table of named entries")
            table = None
        spec[key] = _flattened(table or {}) if key in _DOTTED_TABLES else _records(key, table or {}, problems)
    for key in (*_NUMBER_TABLES, "fluxes"):
        spec[key] = {name: _number(f"{key}: {name}", value, problems) for name, value in spec[key].items()}
    if keys.get("steady_state") is None:
        spec["steady_state"] = None
    for name, variable in spec["variables"].items():
        variable["initial"] = _number(f"variable {name}: initial", variable["initial"], problems)
    problems += [f"pool {name} is {size}; it cannot be negative" for name, size in spec["pools"].items() if size < 0]
    _check_compartments(spec, problems)
    _check_names(spec, problems)
    if not keys.get("reactions"):
        problems.append("there are no reactions; add a `reactions` table")
    if len(spec["reactions"]) > MAX_REACTIONS:
        problems.append(f"a model may have {MAX_REACTIONS:,} reactions")
        spec["reactions"] = {}
    return spec


def _number(subject: str, value: object, problems: list[str]) -> float:
    if is_number(value):
        return float(value)
    problems.append(f"{subject} must be a finite number, not {value!r:.80}")
    return 1.0


def _texts(subject: str, values: object, problems: list[str]) -> list[str]:
    values = [values] if isinstance(values, str) else sorted(values) if isinstance(values, set) else values
    if isinstance(values, Sequence) and all(isinstance(value, str) for value in values):
        return list(values)
    problems.append(f"`{subject}` must be a list of texts")
    return []


def _flattened(table: Mapping[str, Any], depth: int = 0) -> dict[str, Any]:
    """TOML reads PYR.c = 1 as a nested table; put the dotted name back together."""
    flat: dict[str, Any] = {}
    for name, value in table.items():
        if isinstance(value, Mapping) and depth < MAX_NAME_DOTS:
            flat |= {f"{name}.{rest}": inner for rest, inner in _flattened(value, depth + 1).items()}
        else:
            flat[name] = value
    return flat


def _records(key: str, table: Mapping[str, Any], problems: list[str]) -> dict[str, dict[str, Any]]:
    required, optional = _RECORD_TABLES[key]
    records = {}
    for name, record in table.items():
        subject = f"{key[:-1]} {name}"
        record = {"equation": record} if key == "reactions" and isinstance(record, str) else record
        if not isinstance(record, Mapping) or not all(field in record for field in required):
            problems.append(f"{subject} needs {' and '.join(f'`{field}`' for field in required)}")
            continue
        known = required + optional
        problems += [f"{subject}: {unknown('key', field, known)}" for field in record if field not in known]
        records[name] = dict(record)
    return records


def _check_compartments(spec: dict[str, Any], problems: list[str]) -> None:
    placed: set[str] = set()
    for name, compartment in spec["compartments"].items():
        members = _texts(f"species of compartment {name}", compartment["species"], problems)
        for species in members:
            if species not in spec["pools"]:
                problems.append(f"compartment {name}: {unknown('pool', species, spec['pools'])}")
            elif species in placed:
                problems.append(f"{species} is in two compartments; give each its own species")
            placed.add(species)
        compartment["species"] = [species for species in members if species in spec["pools"]]


def _check_names(spec: Mapping[str, Any], problems: list[str]) -> None:
    meaning = {"t": "the time"} | {f"{name}.pool": "a pool size" for name in spec["pools"]}
    meaning |= {f"{name}.initial": "an initial value" for name in spec["variables"]}
    for key in ("parameters", "variables", "definitions"):
        for name in spec[key]:
            if name in meaning:
                problems.append(f"the name {name!r} is both {meaning[name]} and a {key[:-1]}; rename one")
            meaning[name] = f"a {key[:-1]}"
