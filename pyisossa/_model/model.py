"""The one description of a network that every engine and every regime shares."""

import copy
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

from pyisossa._errors import InputError, raise_problems, unknown
from pyisossa._kernels import Floats
from pyisossa._model.constraints import Relation, parse_constraint
from pyisossa._model.equation import parse_equation
from pyisossa._model.expression import is_number, plain
from pyisossa._model.kinetics import RATE_KEYS, Kinetics
from pyisossa._model.network import Network, collecting
from pyisossa._model.spec import normalise
from pyisossa._model.values import Values, resolve


class Model:
    """A reaction network with atom maps, pools and rates. It takes the keys of a model file as keywords.

    Keys
    ----
    reactions : by name, an `equation` with `rate` and `reverse_rate`, `mass_action`, or `net` and `exchange`.
        If no reaction has a rate, the model is balanced: its fluxes are constant and keep each pool steady.
    pools : concentration at t = 0, by species.
    external : species that are not tracked: the inputs and outputs.
    parameters, definitions, variables, compartments : the numbers, formulae, extra states and volumes of rates.
    symmetric, elements : by species, as in {"SUC": "dcba"} and {"GLN": "CCCCCNN"}.
    steady_state : parameter values whose steady state gives the pools at t = 0.
    fluxes, constraints : a balanced model's free fluxes, and linear relations such as "uptake = 100".

    A model is immutable. Besides the user's own, its parameters are "G6P.pool" for each pool, "X.initial" for
    each variable and, if it is balanced, "pgi.net" and "pgi.exchange" for each reaction.
    """

    def __init__(self, /, **keys: Any) -> None:
        problems: list[str] = []
        spec = self._spec = normalise(keys, problems)
        equations = {}
        for name, reaction in spec["reactions"].items():
            with collecting(problems, f"reaction {name}"):
                equations[name] = parse_equation(reaction["equation"])
        self.network = Network(
            equations, list(spec["pools"]), spec["external"], spec["elements"], spec["symmetric"], problems
        )
        self.balanced = not any(key in reaction for reaction in spec["reactions"].values() for key in RATE_KEYS)
        stated = spec["parameters"] | {f"{name}.pool": size for name, size in spec["pools"].items()}
        stated |= {f"{name}.initial": variable["initial"] for name, variable in spec["variables"].items()}
        names = tuple(dict.fromkeys([*stated, *self._flux_names()]))
        self.kinetics = Kinetics(self.network, spec, names, self.balanced, problems)
        index = self.kinetics.parameter_index
        self.relations = tuple(self._relations(problems))
        given = self._numbered(spec["fluxes"], "fluxes", problems)
        self.steady_state = None
        if spec["steady_state"] is not None:
            self.steady_state = self._numbered(spec["steady_state"], "steady_state", problems)
        if self.balanced and (spec["variables"] or self.steady_state is not None):
            problems.append("`variables` and `steady_state` need rates; a model without rates is always steady")
        raise_problems("the model", problems)
        fallback = {index[name]: 0.0 for name in self._flux_names() if name.endswith(".exchange")}
        fallback |= {index[name]: value for name, value in stated.items()}
        self._set(resolve(names, self.relations, given, fallback))
        # Compiled forms, shared with every copy that differs only in its parameter values.
        self.compiled: dict[Any, Any] = {}

    def _flux_names(self) -> list[str]:
        if not self.balanced:
            return []
        equations = self.network.equations
        return [f"{name}.net" for name in equations] + [f"{n}.exchange" for n in equations if equations[n].reversible]

    def _numbered(self, values: Mapping[str, Any], subject: str, problems: list[str]) -> dict[int, float]:
        numbered = {}
        for name, value in values.items():
            with collecting(problems, subject):
                number = self.find_parameter(name)
                if not is_number(value) or (name.endswith(".pool") and value < 0):
                    raise InputError(f"{name} cannot be {value!r:.80}")
                numbered[number] = float(value)
        return numbered

    def _relations(self, problems: list[str]) -> list[Relation]:
        index, network = self.kinetics.parameter_index, self.network
        relations: list[Relation] = []
        for text in self._spec["constraints"]:
            with collecting(problems, f"constraint {text[:80]!r}"):
                relations += parse_constraint(text, index)
        if self.balanced:
            for species, row in zip(network.species, network.stoichiometry, strict=False):
                form = {index[f"{network.reactions[number]}.net"]: amount for number, amount in row.items()}
                relations.append(Relation(form, True, f"the balance of {species.name}"))
            for name, equation in network.equations.items():
                flux = f"{name}.exchange" if equation.reversible else f"{name}.net"
                label = f"{flux} >= 0" if equation.reversible else f"{name} runs forwards only"
                relations.append(Relation({index[flux]: -1.0}, False, label))
        return relations

    def _set(self, values: Values) -> None:
        self.values = np.array(values.numbers)
        self.values.flags.writeable = False
        self.dependent = values.dependent
        self.unset = tuple(self.kinetics.parameter_names[number] for number in values.unset)

    def find_parameter(self, name: str) -> int:
        """A parameter's place in `values`. In a balanced model a reaction's name means its net flux."""
        index = self.kinetics.parameter_index
        number = index.get(name, index.get(f"{name}.net"))
        if number is None:
            raise InputError(unknown("parameter", f"{name}.pool" if f"{name}.pool" in index else name, index))
        return number

    @property
    def parameters(self) -> Mapping[str, float]:
        """Every parameter's value, by name."""
        return MappingProxyType(dict(zip(self.kinetics.parameter_names, self.values.tolist(), strict=True)))

    @property
    def pools(self) -> Mapping[str, float]:
        return MappingProxyType({name: self._value(f"{name}.pool") for name in self._spec["pools"]})

    @property
    def reactions(self) -> tuple[str, ...]:
        return self.network.reactions

    @property
    def external(self) -> tuple[str, ...]:
        return tuple(self._spec["external"])

    @property
    def free_fluxes(self) -> tuple[str, ...]:
        """The fluxes of a balanced model from which all the others follow."""
        return tuple(name for name in self._flux_names() if self.find_parameter(name) not in self.dependent)

    @property
    def own_parameters(self) -> tuple[str, ...]:
        """The names under `parameters`."""
        return tuple(self._spec["parameters"])

    def volume_of(self, pool: str) -> float | str:
        """The volume of a pool's compartment, as it was written."""
        return next((c["volume"] for c in self._spec["compartments"].values() if pool in c["species"]), 1.0)

    def knows(self, name: str) -> bool:
        """Whether the name is a parameter, variable or definition."""
        return any(name in self._spec[key] for key in ("parameters", "variables", "definitions"))

    def _value(self, name: str) -> float:
        return float(self.values[self.find_parameter(name)])

    def with_parameters(self, values: Mapping[str, float] | None = None, /, **more: float) -> "Model":
        """A copy with other values; fluxes that depend on them follow. Nothing is compiled again."""
        problems: list[str] = []
        if not hasattr(values, "items") and values is not None:
            raise InputError('with_parameters takes values by name, such as {"k1": 2}')
        given = self._numbered(plain({} if values is None else values) | more, "with_parameters", problems)
        raise_problems("the model", problems)
        names = self.kinetics.parameter_names
        unset = set(self.unset)
        independent = frozenset(n for n, name in enumerate(names) if n not in self.dependent and name not in unset)
        fallback = {n: value for n, value in enumerate(self.values.tolist()) if n in independent or not unset}
        twin = copy.copy(self)
        twin._set(resolve(names, self.relations, given, fallback, independent))
        return twin

    def with_values(self, values: Floats) -> "Model":
        """A copy with all of `values` replaced by numbers that already meet the relations."""
        twin = copy.copy(self)
        twin._set(Values(values.tolist(), self.dependent, ()))
        return twin

    def replace(self, /, **keys: Any) -> "Model":
        """A new model with these keys in place of the present ones."""
        return Model(**(self.to_dict() | keys))

    def to_dict(self) -> dict[str, Any]:
        """The keys that build this model again, with its present values."""
        spec = copy.deepcopy(self._spec)
        spec["pools"] = dict(self.pools)
        spec["parameters"] = {name: self._value(name) for name in spec["parameters"]}
        spec["fluxes"] = {name: self._value(name) for name in self.free_fluxes if name not in self.unset}
        # An exchange flux that is zero by default is left out, or it would outlive its reaction in `replace`.
        tied = {number for form, is_equality, _ in self.relations if is_equality for number in form}
        for name, value in list(spec["fluxes"].items()):
            if value == 0 and name.endswith(".exchange") and self.find_parameter(name) not in tied:
                del spec["fluxes"][name]
        for name, variable in spec["variables"].items():
            variable["initial"] = self._value(f"{name}.initial")
        return {key: value for key, value in spec.items() if value or (key == "steady_state" and value == {})}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"compiled": {}}

    def __copy__(self) -> "Model":
        twin = object.__new__(Model)
        vars(twin).update(vars(self))
        return twin

    def __repr__(self) -> str:
        kind = "balanced fluxes" if self.balanced else "rate laws"
        return f"<Model: {len(self.reactions)} reactions, {self.network.n_pools} pools, {kind}>"

    def _repr_html_(self) -> str:
        import pandas as pd

        table = pd.DataFrame.from_dict(self._spec["reactions"], orient="index").fillna("")
        if self.balanced:
            table["net flux"] = ["not set" if self.unset else self._value(name) for name in self.reactions]
        return f"<p><b>{repr(self)[1:-1]}</b></p>{table.to_html(max_rows=60)}"
