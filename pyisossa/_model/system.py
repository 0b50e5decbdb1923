"""A model and its tracers compiled together: all that an engine is given."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from pyisossa._errors import InputError, SolverError, unknown
from pyisossa._kernels import Status
from pyisossa._model import graph as g
from pyisossa._model.constraints import Form, eliminate
from pyisossa._model.model import Model
from pyisossa._model.program import Functions, Program
from pyisossa._model.steps import Species
from pyisossa._model.tracer import REST, SHARE_ROUNDING, Atoms, Mixture, Tracer, atom_probabilities, unlabelled

CACHE_ENTRIES = 16

T = TypeVar("T")


class Quantity(NamedTuple):
    """Something to report at each output time: a "formula", or a reaction's "net", "forward" or "reverse" flux."""

    kind: str
    text: str


class Component(NamedTuple):
    """Molecules whose atoms are labelled independently of each other."""

    share: int  # place among the coefficients (for an input) or the initial shares (for a pool)
    atoms: Atoms


def cached(cache: dict[Any, Any], key: Hashable, build: Callable[[], T]) -> T:
    """Build something once, keeping only the last few things built."""
    found = cache.get(key)
    if found is None:
        found = cache.setdefault(key, build())
        for stale in list(cache)[:-CACHE_ENTRIES]:
            cache.pop(stale, None)
    return found


def compile_system(model: Model, tracers: Sequence[Tracer], reported: Sequence[Quantity]) -> "System":
    key = (tuple(tracers), tuple(reported))
    return cached(model.compiled, key, lambda: System(model, *key))


class System:
    """Labels obey  size × dx/dt = sum over the steps that make the pool of  rate × coefficient × (x_new - x).

    The program's coefficients are each step's rate, then each pool's size (concentration × volume), then
    the input shares. `sources[tracer][species]` is the mixture that an external species supplies, or that a
    pool starts with. Parameter values are not part of a system.
    """

    def __init__(self, model: Model, tracers: Sequence[Tracer], reported: Sequence[Quantity]) -> None:
        network = self.network = model.network
        kinetics = self.kinetics = model.kinetics.extended()
        graph = self.graph = kinetics.graph
        self.steady_state = model.steady_state
        self.steady_followers: dict[int, Form] = {}  # parameters that constraints tie to those of the steady state
        if model.steady_state:
            named = model.steady_state
            tied = eliminate(model.relations, lambda number: 2 if number in named else number not in model.dependent)
            self.steady_followers = {number: form for number, form in tied.items() if number not in named}
        self.starts_labelled = any(tracer.initial for tracer in tracers)
        self.compiled: dict[Any, Any] = {}  # the engines' plans
        self._coefficients: list[tuple[int, str]] = []  # node, and its name in messages
        self._initial_shares: list[tuple[int, str]] = []
        self._places: dict[tuple[bool, int], int] = {}
        for step in network.steps:
            rate = (kinetics.reverse if step.reverse else kinetics.forward)[step.reaction]
            name = f"the {'reverse ' * step.reverse}rate of {network.reactions[step.reaction]}"
            self._coefficients.append((graph.scale(step.share, rate), name))
        for species, amount, volume in zip(network.species, kinetics.concentrations, kinetics.volumes, strict=False):
            self._coefficients.append((graph.multiply(amount, volume), f"the size of the pool {species.name}"))
        self.sources = [self._sources(tracer) for tracer in tracers]
        self.functions = Functions(
            kinetics.derivatives,
            [node for node, _ in self._coefficients],
            [node for node, _ in self._initial_shares],
            [self._quantity(quantity) for quantity in reported],
        )
        self.uses_time = self.functions.use_time(graph)
        self._programs: dict[bool, Program] = {}

    def program(self, sensitivities: bool = False) -> Program:
        if sensitivities not in self._programs:
            program = Program(
                self.graph, self.functions, self.kinetics.n_pool_states, len(self.network.steps), sensitivities
            )
            for use in {sensitivities, False}:  # a program with all the partials does the plain job too
                self._programs.setdefault(use, program)
        return self._programs[sensitivities]

    @cached_property
    def jump_movers(self) -> list[int]:
        """The parameters that can shift a jump in time: all of them, if a condition reads a state."""
        graph = self.graph
        nodes = graph.reachable([*self.functions.derivative, *self.functions.coefficients], g.VARYING)
        conditions = [node for node in nodes if graph.nodes[node][0] in (g.LESS, g.LESS_EQUAL)]
        if any(graph.depends[node] & g.ON_STATE for node in conditions):
            return list(range(graph.n_parameters))
        leaves = [node for node in graph.reachable(conditions, g.ON_PARAMETER) if graph.nodes[node][0] == g.LEAF]
        return [leaf - graph.first_parameter for leaf in leaves]

    def _quantity(self, quantity: Quantity) -> int:
        kinetics = self.kinetics
        if quantity.kind == "formula":
            return kinetics.node(quantity.text)
        return getattr(kinetics, quantity.kind)[self.network.find_reaction(quantity.text)]

    def _sources(self, tracer: Tracer) -> list[list[Component]]:
        network = self.network
        for is_pool, names in [(True, tracer.initial), *((False, phase) for phase in tracer.phases.values())]:
            for name in names:
                if name not in network.index:
                    raise InputError(f"tracer: {unknown('species', name, network.index)}")
                species = network.species[network.index[name]]
                if species.is_pool != is_pool:
                    advice = "label it with `initial`, or feed it from an external species"
                    raise InputError(
                        f"tracer: {name} is a pool; {advice}" if species.is_pool else f"tracer: {name} is not a pool"
                    )
                if not species.elements:
                    raise InputError(f"tracer: {name} has no atoms in the model; give it an atom map")
        return [self._source(tracer, species) if species.elements else [] for species in network.species]

    def _source(self, tracer: Tracer, species: Species) -> list[Component]:
        graph = self.graph
        if species.is_pool:
            mixture = tracer.initial.get(species.name) or unlabelled(tracer.initial_abundance)
            return self._components(mixture, species, graph.one)
        phases = {0.0: unlabelled(tracer.abundance)}
        phases |= {time: inputs[species.name] for time, inputs in tracer.phases.items() if species.name in inputs}
        begun = [graph.compare(g.LESS_EQUAL, graph.constant(t), g.TIME) if t else graph.one for t in phases]
        return [
            component
            for mixture, this, following in zip(phases.values(), begun, [*begun[1:], graph.zero], strict=True)
            for component in self._components(mixture, species, graph.subtract(this, following))
        ]

    def _components(self, mixture: Mixture, species: Species, active: int) -> list[Component]:
        graph = self.graph

        def place(share: int, name: str) -> int:
            node = share if active == graph.one else graph.select(active, share, graph.zero)
            table = self._initial_shares if species.is_pool else self._coefficients
            if (species.is_pool, node) not in self._places:
                self._places[species.is_pool, node] = len(table)
                table.append((node, name))
            return self._places[species.is_pool, node]

        try:
            shares = {c.label: self.kinetics.node(c.share) for c in mixture if c.share != REST}
            atoms = [atom_probabilities(compound, species) for compound in mixture]
        except InputError as error:
            raise InputError(f"tracer for {species.name}: {error}") from None
        rest = graph.subtract(graph.one, graph.total(list(shares.values())))
        if len(shares) == len(mixture) and abs(graph.constants.get(rest, 1.0)) > SHARE_ROUNDING:
            margin = graph.subtract(graph.constant(SHARE_ROUNDING), graph.apply(g.MAX, rest, graph.negate(rest)))
            place(graph.scale(1 / SHARE_ROUNDING, margin), f"the check that the shares of {species.name} sum to 1")
        components = []
        for compound, states in zip(mixture, atoms, strict=True):
            orientations = dict.fromkeys([states, tuple(states[atom] for atom in species.mirror) or states])
            share = graph.scale(1 / len(orientations), shares.get(compound.label, rest))
            number = place(share, f"the share of {compound.label} in {species.name}")
            components += [Component(number, orientation) for orientation in orientations]
        return components

    def failure(self, status: int, time: float, culprit: int) -> Exception:
        """The error for a kernel's status. `culprit` counts from 1, among coefficients, shares or states."""
        if status == Status.OUT_OF_MEMORY:
            return MemoryError("the simulation needs more memory than is available")
        if status in (Status.BAD_COEFFICIENT, Status.BAD_INITIAL_SHARE):
            table = self._coefficients if status == Status.BAD_COEFFICIENT else self._initial_shares
            name = table[culprit - 1][1]
            hint = "; a flux that changes sign needs <=> with `net` and `exchange`" * (" rate of " in name)
            return SolverError(
                f"at t = {time:g}, {name} is negative or not a number. Check its formula and parameters{hint}"
            )
        name = self.kinetics.state_names[culprit - 1] if culprit else "the labelling"
        if status == Status.NO_STEADY_STATE:
            return SolverError(
                f"there is no steady state: at t = {time:g}, {name} is still changing, or would be if a free "
                "parameter changed. Unless it oscillates, give it an outflow that depends on its concentration, "
                "make it external, or hold it by giving its value in `steady_state`"
            )
        if status == Status.NEGATIVE_POOL:
            return SolverError(
                f"at t = {time:g}, the pool {name} is empty and still being used up. "
                f"Make the rates that consume it fall to zero with [{name}], or balance them with its supply"
            )
        return SolverError(
            f"at t = {time:g}, the solver cannot follow {name}: it grows without bound, or its rate of change "
            "is not a number or keeps jumping. Check the rates that involve it"
        )
