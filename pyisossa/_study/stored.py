"""Saved models, problems and fits: one JSON file that holds all their inputs.

Every later version of the package must read what an earlier one wrote.
"""

import json
import math
from importlib.metadata import version
from typing import Any

import pandas as pd

from pyisossa._errors import InputError
from pyisossa._files.text import FilePath, blaming, plain, read_text, write_atomically
from pyisossa._fitting.fit import Fit
from pyisossa._fitting.problem import Problem
from pyisossa._model.model import Model
from pyisossa._model.tracer import Tracer
from pyisossa._problem.experiment import Experiment

FORMAT = "pyisossa"
FORMAT_VERSION = 1
NUMBER = "$number"  # JSON has no infinity or NaN, so they are written as {"$number": "inf"}


def save(thing: Model | Problem | Fit, path: FilePath) -> None:
    """Save a model, a problem or a fit as JSON, with its inputs, its seeds and the package's version."""
    if not isinstance(thing, Model | Problem | Fit):
        raise InputError("save takes a Model, a Problem or a Fit, and then the name of the file")
    problem = thing.problem if isinstance(thing, Fit) else thing
    document: dict[str, Any] = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "package_version": version("pyisossa"),
    }
    if isinstance(thing, Fit):
        document["results"] = {"ssr": thing.ssr, "parameters": thing.parameters.to_dict()}  # for other programs
        document["fit"] = thing.to_dict()
    if isinstance(problem, Model):
        document["model"] = problem.to_dict()
    else:
        document |= {"model": problem.model.to_dict(), "problem": problem.to_dict()}
        document["experiments"] = [
            {
                "tracer": experiment.tracer.to_dict(),
                "options": experiment.to_dict(),
                "measurements": experiment.table.astype(object).where(experiment.table.notna(), None).to_dict("list"),
            }
            for experiment in problem.experiments
        ]
    write_atomically(path, json.dumps(_tagged(plain(document)), indent=1, allow_nan=False).encode() + b"\n")


def _tagged(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _tagged(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_tagged(inner) for inner in value]
    return {NUMBER: repr(value)} if isinstance(value, float) and not math.isfinite(value) else value


def _untagged(table: dict[str, Any]) -> Any:
    return float(table[NUMBER]) if table.keys() == {NUMBER} else table


def load(path: FilePath) -> Any:
    """The model, problem or fit that `save` wrote. A fit is checked against its data, and not run again."""
    text = read_text(path)
    with blaming(path):
        try:
            return _restore(json.loads(text, object_hook=_untagged))
        except InputError:
            raise
        except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
            raise InputError(f"it is damaged, or was not written by `save` ({type(error).__name__}: {error})") from None


def _restore(document: Any) -> Model | Problem | Fit:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError("it was not written by pyisossa's `save`")
    if document["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"it has format version {document['format_version']}, from pyisossa {document.get('package_version')}; "
            "upgrade pyisossa to read it"
        )
    model = Model(**document["model"])
    if "problem" not in document:
        return model
    experiments = [
        Experiment(Tracer(**each["tracer"]), pd.DataFrame(each["measurements"]), **each["options"])
        for each in document["experiments"]
    ]
    problem = Problem(model, experiments, **document["problem"])
    return Fit.from_dict(problem, document["fit"]) if "fit" in document else problem
