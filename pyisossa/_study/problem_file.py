"""The problem file: a TOML file that names a study's model, experiments, data and free parameters."""

import re
from collections.abc import Callable, Mapping
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from pyisossa._engines.interface import Settings
from pyisossa._errors import InputError, listed, name_list, unknown
from pyisossa._files.measurements import read_accucor, read_isocor, read_measurements
from pyisossa._files.reactions import read_reactions
from pyisossa._files.sbml import read_sbml
from pyisossa._files.text import FilePath, as_path, blaming, read_toml
from pyisossa._files.tracers import read_tracers
from pyisossa._files.values import read_values
from pyisossa._fitting.problem import Problem
from pyisossa._model.model import Model
from pyisossa._model.spec import KEYS as MODEL_KEYS
from pyisossa._model.tracer import Tracer
from pyisossa._problem.experiment import Experiment
from pyisossa._problem.splines import Splines
from pyisossa._study.keys import checked_call, checked_table, keywords_of, rejoined

KEYS = ("model", "start", "free", "splines", "data", "tracers", "experiments", "simulation", "fit", "report")
MODEL_FORMATS = {".toml": "model", ".xml": "sbml", ".sbml": "sbml"}
DATA_READERS: dict[str, Callable[..., pd.DataFrame]] = {
    "table": read_measurements,
    "isocor": read_isocor,
    "accucor": read_accucor,
}
_SETTINGS = [field.name for field in fields(Settings) if field.name != "executor"]
_EXPERIMENT_KEYS = ["tracer", "data", *(key for key in keywords_of(Experiment) if key != "name")]
_OWN = re.compile(r"([^\[]+)\[(.+)\]")  # how a fit names a parameter that one experiment has to itself
_NAMES_OF_FILES = ("file", "samples", "atom_maps")


def read_problem(path: FilePath) -> Problem:
    """Read a problem file. The files that it names are relative to its own folder."""
    return ProblemFile(path).problem


class ProblemFile:
    """Each part is read when it is asked for, so a study can be simulated before it has data."""

    def __init__(self, path: FilePath) -> None:
        self.path = as_path(path)
        self.keys = read_toml(path)
        with blaming(self.path):
            for key in self.keys:
                if key not in KEYS:
                    hint = "; a model's keys go under [model]" * (key in MODEL_KEYS)
                    raise InputError(unknown("key", key, KEYS) + hint)
            if "model" not in self.keys:
                raise InputError('it names no model; add model = "model.toml"')
            self._experiments = {
                name: checked_table(table, f"experiments.{name}", _EXPERIMENT_KEYS)
                for name, table in checked_table(self.keys.get("experiments", {}), "experiments").items()
            }
            self.settings = checked_table(self.keys.get("simulation", {}), "simulation", _SETTINGS)
        self.has_experiments = bool(self._experiments) or "tracers" in self.keys
        self.has_data = any("data" in table for table in (self.keys, *self._experiments.values()))

    def _source(self, entry: object, subject: str) -> dict[str, Any]:
        """A file's name, or a table of it and its reader's keywords, with the paths made whole."""
        table = checked_table({"file": entry} if isinstance(entry, str) else entry, subject)
        for key in _NAMES_OF_FILES:
            if key in table and (key == "file" or isinstance(table[key], str)):
                table[key] = self.path.parent / as_path(table[key])
        if subject != "model" and "file" not in table:
            raise InputError(f"`{subject}` needs `file`")
        return table

    @cached_property
    def _stated_model(self) -> Model:
        with blaming(self.path):
            return self._read_model(self._source(self.keys["model"], "model"))

    @cached_property
    def model(self) -> Model:
        """With the values of `start`."""
        model, shared = self._stated_model, self._start.get(None)
        with blaming(self.path), blaming("`start`"):
            return model.with_parameters(shared) if shared else model

    def _read_model(self, keys: dict[str, Any]) -> Model:
        path = keys.pop("file", None)
        kind = keys.pop("format", MODEL_FORMATS.get(path.suffix.lower(), "reactions") if path else "model")
        if kind not in ("model", "reactions", "sbml") or (kind != "model" and not path):
            raise InputError('`model` needs a `file`, whose `format` is "model", "reactions" or "sbml"')
        if kind == "reactions":
            return read_reactions(path, **checked_table(keys, "model", {*keywords_of(read_reactions), *MODEL_KEYS}))
        own = keywords_of(read_sbml) if kind == "sbml" else {}
        checked_table(keys, "model", {*own, *MODEL_KEYS})
        if kind == "sbml":
            base = read_sbml(path, **{key: keys.pop(key) for key in own if key in keys}).to_dict()
        else:
            base = checked_table(read_toml(path), str(path), MODEL_KEYS) if path else {}
        with blaming(path or "`model`"):
            added = {key: _extended(base.get(key), value, deep=key != "reactions") for key, value in keys.items()}
            return Model(**(base | added))

    @cached_property
    def _start(self) -> dict[str | None, dict[str, Any]]:
        """Values by experiment; the shared ones are under None."""
        entry, model = self.keys.get("start", {}), self._stated_model
        with blaming(self.path):
            if isinstance(entry, str) or (isinstance(entry, Mapping) and "file" in entry):
                keys = self._source(entry, "start")
                values = checked_call(read_values, keys.pop("file"), keys, "start")
                for name in model.external:  # INCA lists their sizes all the same
                    values.pop(f"{name}.pool", None)
            else:
                values = rejoined(entry, "start", model.parameters)
        start: dict[str | None, dict[str, Any]] = {}
        for name, value in values.items():
            own = _OWN.fullmatch(name)
            name, experiment = own.groups() if own and own[2] in self._experiments else (name, None)
            start.setdefault(experiment, {})[name] = value
        return start

    @cached_property
    def tracers(self) -> dict[str, Tracer]:
        """By experiment."""
        with blaming(self.path):
            tracers = {}
            if "tracers" in self.keys:
                keys = self._source(self.keys["tracers"], "tracers")
                tracers = checked_call(read_tracers, keys.pop("file"), keys, "tracers")
            species = self.model.network.index
            for name, table in self._experiments.items():
                with blaming(f"experiment {name}"):
                    if ("tracer" in table) == (name in tracers):
                        raise InputError(
                            'it needs one tracer, as in tracer = { GLC = "1-13C" }, or tracer = {} for none'
                        )
                    if "tracer" in table:
                        tracers[name] = _tracer(table["tracer"], species)
            if not tracers:
                raise InputError("it has no experiments; add a table [experiments.NAME] with a `tracer`")
            return tracers

    def options_of(self, name: str) -> dict[str, Any]:
        """An experiment's keywords."""
        options = {
            key: value for key, value in self._experiments.get(name, {}).items() if key not in ("tracer", "data")
        }
        species = self.model.network.index
        with blaming(self.path), blaming(f"experiment {name}"):
            for key, names in (("parameters", self.model.parameters), ("stagnant", species), ("pooled", species)):
                if key in options:
                    options[key] = rejoined(options[key], key, names)
            for pool, parts in options.get("pooled", {}).items():
                options["pooled"][pool] = rejoined(parts, "pooled", species) if isinstance(parts, Mapping) else parts
            options["own"] = name_list(options.get("own", ()), "own")
            own = set(map(self.model.find_parameter, options["own"]))
            # Of an earlier fit's values for this experiment, the others follow from these.
            start = {
                key: value for key, value in self._start.get(name, {}).items() if self.model.find_parameter(key) in own
            }
            options["parameters"] = options.get("parameters", {}) | start
            if options["parameters"]:
                self.model.with_parameters(options["parameters"])  # so that a mistake is reported with its experiment
        return options | {"name": name}

    def _tables(self, entries: object) -> list[tuple[Path, pd.DataFrame]]:
        tables = []
        for entry in entries if isinstance(entries, list) else [entries]:
            keys = self._source(entry, "data")
            path, kind = keys.pop("file"), str(keys.pop("format", "table")).lower()
            if kind not in DATA_READERS:
                raise InputError(f"`data`: {unknown('format', kind, DATA_READERS)}")
            tables.append((path, checked_call(DATA_READERS[kind], path, keys, "data")))
        return tables

    @cached_property
    def measurements(self) -> dict[str, list[pd.DataFrame]]:
        """By experiment: its own tables, and its rows of the shared ones."""
        names = list(self.tracers)
        parts: dict[str, list[pd.DataFrame]] = {name: [] for name in names}
        with blaming(self.path):
            for path, table in self._tables(self.keys.get("data", [])):
                if "experiment" not in table and len(names) > 1:
                    raise InputError(
                        f"{path} has no column `experiment`; add one, or list the file under its experiment"
                    )
                for name, rows in (
                    table.groupby("experiment", sort=False) if "experiment" in table else [(names[0], table)]
                ):
                    if name not in parts:
                        raise InputError(
                            f"{path}: {unknown('experiment', name, names)} Add it, or leave it out with `select`"
                        )
                    parts[name].append(rows)
            for name, experiment in self._experiments.items():
                for path, table in self._tables(experiment.get("data", [])):
                    held = list(table["experiment"].unique()) if "experiment" in table else []
                    if len(held) > 1 and name not in held:
                        raise InputError(
                            f"{path} holds the experiments {listed(held)}; choose one for {name} with `select`"
                        )
                    parts[name].append(table[table["experiment"] == name] if len(held) > 1 else table)
        return parts

    @cached_property
    def problem(self) -> Problem:
        with blaming(self.path):
            experiments = []
            for name, tables in self.measurements.items():
                options = self.options_of(name)
                with blaming(f"experiment {name}"):
                    if not tables:
                        raise InputError("it has no measurements; name a file as `data`")
                    table = pd.concat(tables, ignore_index=True).drop(columns="experiment", errors="ignore")
                    experiments.append(Experiment(self.tracers[name], table, **options))
            return Problem(self.model, experiments, self._free(), splines=self._splines(), **self.settings)

    def _free(self) -> Any:
        free = self.keys.get("free")
        if isinstance(free, Mapping):  # TOML has no None, so [] asks for the default bounds
            return {
                name: None if ends == [] else ends
                for name, ends in rejoined(free, "free", self.model.parameters).items()
            }
        return None if free is None else name_list(free, "free")

    def _splines(self) -> Splines | None:
        if "splines" not in self.keys:
            return None
        return Splines(**checked_table(self.keys["splines"], "splines", keywords_of(Splines)))


def _extended(old: object, new: object, deep: bool) -> object:
    """The problem file adds to the tables and lists of its model file. Dotted names such as PYR.c nest tables."""
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _extended(old.get(key), value, deep) if deep else value for key, value in new.items()}
    return old + new if isinstance(old, list) and isinstance(new, list) else new


def _tracer(table: object, species: Mapping[str, int]) -> Tracer:
    """The keywords of Tracer, and beside them the inputs."""
    inputs = rejoined(table, "tracer", species)
    options = {key: inputs.pop(key) for key in keywords_of(Tracer) if key in inputs}
    inputs |= rejoined(inputs.pop("inputs", {}), "inputs", species)
    for name in inputs:
        if name not in species:
            raise InputError(f"`tracer`: {unknown('species or key', name, [*species, *keywords_of(Tracer)])}")
    if "initial" in options:
        options["initial"] = rejoined(options["initial"], "initial", species)
    if "switches" in options:
        switches = checked_table(options["switches"], "switches")
        options["switches"] = {time: rejoined(changes, "switches", species) for time, changes in switches.items()}
    return Tracer(inputs, **options)
