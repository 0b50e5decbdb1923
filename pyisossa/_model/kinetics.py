"""A model's formulae as nodes of one graph: rates, volumes, variables and definitions."""

import copy
import math
from collections.abc import Callable, Mapping
from typing import Any

from pyisossa._errors import InputError, unknown
from pyisossa._model.equation import Term
from pyisossa._model.expression import parse
from pyisossa._model.graph import FIRST_STATE, LESS, MAX, SIDE_TIME, TIME, Graph
from pyisossa._model.network import Network, collecting

RATE_KEYS = ("rate", "reverse_rate", "mass_action", "net", "exchange")
MAX_REFERENCE_DEPTH = 50


class Kinetics:
    """The states are the pools, then the variables. In a balanced model the pools are parameters instead."""

    def __init__(
        self, network: Network, spec: Mapping[str, Any], names: tuple[str, ...], balanced: bool, problems: list[str]
    ) -> None:
        self.network = network
        self.balanced = balanced
        self.parameter_names = names
        self.parameter_index = {name: number for number, name in enumerate(names)}
        self._spec = spec
        pools = [species.name for species in network.species[: network.n_pools]]
        self.n_pool_states = 0 if balanced else len(pools)
        self.state_names = (*pools[: self.n_pool_states], *spec["variables"])
        # The parameter that holds each state's value at t = 0.
        self.initial_index = [
            self.parameter_index[f"{name}.pool" if number < self.n_pool_states else f"{name}.initial"]
            for number, name in enumerate(self.state_names)
        ]
        graph = self.graph = Graph(len(self.state_names), len(names))
        self._nodes = {"pi": graph.constant(math.pi), "t": TIME}
        self._nodes |= {name: graph.first_parameter + number for name, number in self.parameter_index.items()}
        for number, name in enumerate(pools):
            self._nodes[f"[{name}]"] = self._nodes[f"{name}.pool"] if balanced else FIRST_STATE + number
        for number, name in enumerate(spec["variables"], FIRST_STATE + self.n_pool_states):
            self._nodes[name] = number
            self._nodes.setdefault(f"[{name}]", number)
        self.concentrations = [self._nodes[f"[{name}]"] for name in pools]
        self._rates: dict[str, tuple[int, int, int]] = {}
        self._resolving: list[str] = []

        def checked(subject: str, build: Callable[..., Any], argument: object, fallback: Any) -> Any:
            with collecting(problems, subject):
                return build(argument)
            return fallback

        for name in spec["definitions"]:
            self._nodes[name] = checked(f"definition {name}", self._lookup, name, graph.one)
        rates = [checked(f"reaction {name}", self._rates_of, name, (graph.one,) * 3) for name in network.reactions]
        self.forward, self.reverse, self.net = ([rate[part] for rate in rates] for part in range(3))
        self.volumes = [graph.one] * len(pools)
        for name, compartment in spec["compartments"].items():
            volume = checked(f"compartment {name}", self.node, compartment["volume"], graph.one)
            for species in compartment["species"]:
                self.volumes[network.index[species]] = volume
        # d[S]/dt = (sum of coefficient × net rate) / volume, equation 12 of Thommen et al.
        self.derivatives = [
            graph.divide(graph.total([graph.scale(amount, self.net[r]) for r, amount in row.items()]), volume)
            for row, volume in zip(network.stoichiometry[: self.n_pool_states], self.volumes, strict=False)
        ]
        for name, variable in spec["variables"].items():
            self.derivatives.append(checked(f"variable {name}", self.node, variable["rate"], graph.zero))
        # The steady state is sought just before t = 0, and holds the variables and the pools that it names.
        for state, parameter in enumerate(self.initial_index):
            if spec["steady_state"] is not None and (
                state >= self.n_pool_states or names[parameter] in spec["steady_state"]
            ):
                before = graph.apply(LESS, SIDE_TIME, graph.zero)
                self.derivatives[state] = graph.select(before, graph.zero, self.derivatives[state])

    def extended(self) -> "Kinetics":
        """A copy whose graph can take more formulae without touching this one."""
        twin = copy.copy(self)
        twin.graph = self.graph.copy()
        return twin

    def node(self, formula: object) -> int:
        return parse(formula, self.graph, self._lookup)

    def _lookup(self, name: str) -> int:
        if name in self._nodes:
            return self._nodes[name]
        if name in self._spec["definitions"]:
            self._nodes[name] = self._resolve(name, lambda: self.node(self._spec["definitions"][name]))
            return self._nodes[name]
        if name in self.network.equations and self._resolving[-1:] != [name]:
            return self._rates_of(name)[2]
        if name.strip("[]") in self.network.index:
            species = name.strip("[]")
            if self.network.species[self.network.index[species]].is_pool:
                raise InputError(f"write the concentration of {species} as [{species}]")
            raise InputError(f"{species} is external and has no concentration; use a parameter or a variable")
        known = [*self._nodes, *self._spec["definitions"]]
        raise InputError(unknown("species" if name.startswith("[") else "parameter", name, known))

    def _resolve(self, name: str, build: Callable[[], Any]) -> Any:
        if name in self._resolving:
            raise InputError(f"{' -> '.join([*self._resolving, name])} is circular")
        if len(self._resolving) >= MAX_REFERENCE_DEPTH:
            raise InputError(f"list {name} before the definitions that use it")
        self._resolving.append(name)
        try:
            return build()
        except RecursionError:
            raise InputError(f"list {name} before the definitions that use it") from None
        finally:
            self._resolving.pop()

    def _rates_of(self, name: str) -> tuple[int, int, int]:
        """The forward, reverse and net rate of a reaction."""
        if name not in self._rates:
            self._rates[name] = self._resolve(name, lambda: self._build_rates(name))
        return self._rates[name]

    def _build_rates(self, name: str) -> tuple[int, int, int]:
        graph = self.graph
        equation = self.network.equations[name]
        reaction = self._spec["reactions"][name]
        given = {key for key in RATE_KEYS if key in reaction}
        if self.balanced:
            net = self._nodes[f"{name}.net"]
            return self._split(net, self._nodes[f"{name}.exchange"]) if equation.reversible else (net, graph.zero, net)
        if equation.reversible and given in ({"net"}, {"net", "exchange"}):
            return self._split(self.node(reaction["net"]), self.node(reaction.get("exchange", 0)))
        if given == {"mass_action"}:
            constants = reaction["mass_action"]
            constants = list(constants) if isinstance(constants, list | tuple) else [constants]
            if len(constants) != 1 + equation.reversible:
                raise InputError("mass_action takes one rate constant for -> and [forward, reverse] for <=>")
            rates = list(map(self._mass_action, constants, (equation.reactants, equation.products)))
        elif given == set(RATE_KEYS[: 1 + equation.reversible]):
            rates = [self.node(reaction[key]) for key in RATE_KEYS[: 1 + equation.reversible]]
        elif equation.reversible:
            raise InputError("give `rate` and `reverse_rate`, or `net` and `exchange`, or `mass_action`")
        else:
            raise InputError("give `rate` or `mass_action`; a reverse rate needs the arrow <=>")
        forward, reverse = (*rates, graph.zero)[:2]
        return forward, reverse, graph.subtract(forward, reverse)

    def _split(self, net: int, exchange: int) -> tuple[int, int, int]:
        """At net = 0 the derivative goes to the forward rate, so that the two still differ by the net."""
        graph = self.graph
        forward = graph.add(exchange, graph.extreme(MAX, net, graph.zero))
        return forward, graph.add(exchange, graph.extreme(MAX, graph.zero, graph.negate(net))), net

    def _mass_action(self, constant: object, terms: tuple[Term, ...]) -> int:
        graph = self.graph
        factors = [
            graph.power(self._nodes.get(f"[{term.species}]", graph.one), graph.constant(term.coefficient))
            for term in terms
        ]
        return graph.product([self.node(constant), *factors])
