"""FluxML files (Beyß et al. 2019) as problems, read as 13CFLUX reads them."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any
from xml.etree.ElementTree import Element

from pyisossa._errors import InputError, listed, name_list, unknown
from pyisossa._files.text import FilePath, blaming, read_bytes
from pyisossa._fitting.problem import Problem
from pyisossa._fluxml.elements import choice, describe, flag, number, parse_document, required, text_of
from pyisossa._fluxml.network import FluxmlNetwork
from pyisossa._model.model import Model
from pyisossa._model.tracer import Tracer
from pyisossa._problem.experiment import Experiment
from pyisossa._problem.measurements import read_atoms

# 13CFLUX gives inputs and initial pools slightly different natural abundances of 13C.
INPUT_ABUNDANCE = {"C": 0.01055, "N": 0.00368, "H": 0.00115}
POOL_ABUNDANCE = INPUT_ABUNDANCE | {"C": 0.01109}

MAX_BYTES = 64 * 2**20

_GROUP = re.compile(r"(\w+)(?:\[([\d,-]+)\])?#M((?:\d+(?:,\d+)*+)|(?:\(\d+(?:,\d+)*+\),?)++)")
_COLUMNS = ("id", "species", "kind", "atoms", "scale", "time", "mass", "value", "sd")


def read_fluxml(path: FilePath, configuration: str | Sequence[str] | None = None, **settings: Any) -> Problem:
    """Read a FluxML file as a problem whose free parameters are the file's variables.

    Several configurations are parallel experiments; without a name, the file must have only one.
    `settings` are those of `Problem`, such as rtol or free.
    """
    content = read_bytes(path, MAX_BYTES)
    with blaming(path):
        root = parse_document(content)
        configurations = _chosen(root, configuration)
        network = FluxmlNetwork(root, configurations)
        model = Model(**network.keys)
        experiments = [_experiment(each, network) for each in configurations]
        transient = not all(flag(each, "stationary") for each in configurations)
        sizes = [f"{name}.pool" for name in model.pools if transient and network.elements[name]]
        sizes += [name for name in network.variables if name.endswith(".pool") and transient]
        free = [name for name in (*model.free_fluxes, *sizes) if model.find_parameter(name) not in model.dependent]
        return Problem(model, experiments, settings.pop("free", free), **settings)


def _chosen(root: Element, names: str | Sequence[str] | None) -> list[Element]:
    known = {each.get("name", "default"): each for each in root.iterfind("configuration")}
    if len(known) != len(root.findall("configuration")):
        raise InputError("two configurations have the same name")
    names = [] if names is None else name_list(names, "configuration")
    if not names:
        if len(known) != 1:
            raise InputError(
                f"choose a configuration from {listed(list(known))}" if known else "it has no <configuration>"
            )
        names = list(known)
    for name in names:
        if name not in known:
            raise InputError(unknown("configuration", name, known))
    return [known[name] for name in names]


def _tracer(configuration: Element) -> Tracer:
    inputs = {}
    for path in ("input", "simulation/variables/*"):
        named = Counter(
            (each.tag, each.get("pool", each.get("flux")), each.get("type")) for each in configuration.iterfind(path)
        )
        if twice := [name for (_, name, _), count in named.items() if count > 1]:
            raise InputError(f"{describe(configuration)} gives {twice[0]} twice; remove one")
    for source in configuration.iterfind("input"):
        choice(source, "type", "isotopomer")
        mixture: dict[str, dict[str, Any]] = {}
        for label in source:
            pattern = label.get("cfg", "").strip()
            if not re.fullmatch("[01]*", pattern) or pattern in mixture:
                raise InputError(
                    f"each label of {describe(source)} needs its own cfg of 0s and 1s, not {pattern[:60]!r}"
                )
            exact = "purity" not in label.attrib
            purity = {"natural_abundance": False} if exact else {"purity": number(source, label.get("purity"))}
            mixture[pattern] = {"share": number(source, label.text), **purity}
        if any(mixture):
            inputs[required(source, "pool")] = mixture
    return Tracer(inputs, natural_abundance=INPUT_ABUNDANCE, initial_abundance=POOL_ABUNDANCE)


def _experiment(configuration: Element, network: FluxmlNetwork) -> Experiment:
    name = configuration.get("name", "default")
    if number(configuration, configuration.get("time", "0")) != 0:
        raise InputError(f"a start time other than 0 for {describe(configuration)} is not supported")
    stationary = flag(configuration, "stationary")
    data = defaultdict(list)
    for datum in configuration.iterfind("measurement/data/datum"):
        data[required(datum, "id")].append(datum)
    rows: list[tuple[Any, ...]] = []
    for definition in configuration.iterfind("measurement/model/*/*"):
        its_data = data.pop(required(definition, "id"), None)
        if its_data is None:
            raise InputError(f"{describe(definition)} has no <datum>, or is defined twice")
        if definition.tag == "group":
            rows += _group_rows(definition, its_data, network, stationary)
        else:
            rows += _formula_rows(definition, its_data, network)
    if data:
        raise InputError(f"there are data for {listed(list(data))}, which the measurement model does not define")
    if not rows:
        raise InputError(f"{describe(configuration)} has no measurements")
    table = dict(zip(_COLUMNS, zip(*rows, strict=True), strict=True))
    return Experiment(
        _tracer(configuration), table, name=name, correction="partial", renormalised=False, zeros_are_missing=False
    )


def _observed(datum: Element) -> tuple[float, float]:
    return number(datum, datum.text), number(datum, datum.get("stddev"))


def _formula_rows(definition: Element, data: Sequence[Element], network: FluxmlNetwork) -> Iterator[tuple[Any, ...]]:
    text = text_of(definition)
    if definition.tag == "poolsize":
        species, kind = text, "concentration"
    else:
        species, kind = network.formula(text, "net" if definition.tag == "netflux" else "xch"), "rate"
        if definition.tag == "netflux" and species == f"`{text}.net`":
            species = text
    for datum in data:
        yield (datum.get("id"), species, kind, None, False, None, None, *_observed(datum))


def _group_rows(
    group: Element, data: Sequence[Element], network: FluxmlNetwork, stationary: bool
) -> Iterator[tuple[Any, ...]]:
    text = "".join(text_of(group).split())
    match = _GROUP.fullmatch(text)
    if match is None:
        raise InputError(
            f"{describe(group)}, {text[:60]!r}, is not supported: only mass spectra such as Ala[1-2]#M0,1,2 are, "
            "not NMR, tandem MS or formulae"
        )
    species = match[1]
    if species not in network.elements:
        raise InputError(f"{describe(group)}: {unknown('pool', species, network.elements)}")
    atoms = read_atoms(match[2]) if match[2] else None
    elements = list(dict.fromkeys(network.elements[species]))
    weights = re.findall(r"\(([\d,]+)\)", match[3]) or match[3].split(",")
    masses = {weight: _mass(weight.split(","), elements, group) for weight in weights}
    if stationary and group.get("times", "inf").strip().lower() != "inf":
        raise InputError(f'{describe(group)} has times, so its configuration needs stationary="false"')
    times = [math.inf] if stationary else [number(group, time) for time in required(group, "times").split(",")]
    scale = choice(group, "scale", "auto", "one") == "auto"
    seen = set()
    for datum in data:
        weight = "".join(datum.get("weight", "").split()).strip("()")
        time = math.inf if stationary else number(datum, datum.get("time"))
        if weight not in masses or time not in times:
            raise InputError(f"{describe(group)} does not list the weight {weight[:60]!r} at time {time:g}")
        seen.add((weight, time))
        yield (group.get("id"), species, "fraction", atoms, scale, time, masses[weight], *_observed(datum))
    if len(seen) < len(masses) * len(set(times)):
        weight, time = next((w, t) for t in times for w in masses if (w, t) not in seen)
        raise InputError(f"{describe(group)} has no <datum> for weight {weight} at time {time:g}")


def _mass(shifts: Sequence[str], elements: Sequence[str], group: Element) -> str:
    if len(shifts) == 1:
        return shifts[0]
    if len(shifts) != len(elements):
        raise InputError(f"the masses of {describe(group)} need one shift for each of {', '.join(elements)}")
    return "".join(map("{}{}".format, elements, shifts))
