"""Simulating a model, and the result."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pyisossa._engines.choice import make_engine
from pyisossa._engines.interface import Settings, Solution, checked_times
from pyisossa._engines.probe import Probe, element_shifts, make_probe, outcomes, probe_slices, shape_of
from pyisossa._errors import InputError, listed, name_list, unknown
from pyisossa._kernels import Floats
from pyisossa._model.isotopes import STATES
from pyisossa._model.model import Model
from pyisossa._model.system import Quantity, cached, compile_system
from pyisossa._model.tracer import Tracer

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DIRECTIONS = ("net", "forward", "reverse")

Names = str | Iterable[str] | None
Measured = Iterable[str | tuple[str, Sequence[int]]]


def simulate(
    model: Model,
    tracer: Tracer | None,
    times: Any,
    *,
    method: str = "auto",
    rtol: float = 1e-6,
    omega: float = 100.0,
    replicates: int = 1,
    seed: int | None = None,
    workers: int = 1,
    executor: Executor | None = None,
    intervals: str = "fixed",
    smoothing: float = 0.0,
    measured: Measured | None = None,
    progress: bool = True,
) -> "Run":
    """Simulate concentrations, fluxes and labelling from t = 0.

    Parameters
    ----------
    times : when to report. `math.inf` gives the stationary state.
    method : "emu", "dsa", "ssa", or "auto", which takes the EMU engine unless the job is too large for it.
    rtol : the error that the deterministic methods aim for, in fractions and in relative concentrations.
    omega : SSA molecules for each unit of concentration.
    replicates : SSA trajectories to average; from 2 on, the run has standard errors.
    seed : makes the SSA repeatable, whatever the number of workers. The run records the one it used.
    workers, executor : threads, or any `concurrent.futures.Executor`, for the SSA's replicates.
    intervals : "fixed" or "exponential" waits between the SSA's events.
    smoothing : the width of the time window over which the SSA averages each output.
    measured : the species, or (species, atoms) fragments, whose labelling matters; by default every pool.
        Asking the run for anything else simulates again, with the same seed.
    progress : whether a long run shows a progress bar.

    Raises InputError for a mistake in the input, and SolverError if the simulation cannot go on.
    """
    if not isinstance(model, Model) or not isinstance(tracer, Tracer | None):
        raise InputError("simulate takes a Model, a Tracer (or None) and the times, in that order")
    if model.unset:
        raise InputError(
            f"the balances leave fluxes open; give values under `fluxes`, for instance for {listed(model.unset)}"
        )
    settings = Settings(
        method=method,
        rtol=rtol,
        omega=omega,
        replicates=replicates,
        seed=seed,
        workers=workers,
        executor=executor,
        intervals=intervals,
        smoothing=smoothing,
        progress=progress,
    )
    return Run(model, tracer or Tracer(), checked_times(times), settings, measured)


def _everything(model: Model) -> tuple[dict[Quantity, int], list[Probe]]:
    """Each concentration, variable and flux with its column, and each pool's masses."""
    names = dict.fromkeys([*model.pools, *model.kinetics.state_names])
    quantities = [Quantity("formula", f"[{name}]") for name in names]
    quantities += [Quantity(direction, name) for direction in DIRECTIONS for name in model.reactions]
    labelled = [species.name for species in model.network.species if species.is_pool and species.elements]
    columns = {quantity: column for column, quantity in enumerate(quantities)}
    return columns, [make_probe(model.network, name) for name in labelled]


class Run:
    """The result of `simulate`. Every table is indexed by time.

    `method` and `seed` say how it was made, and `work` counts the events or steps that it took.
    """

    def __init__(
        self, model: Model, tracer: Tracer, times: Floats, settings: Settings, measured: Measured | None
    ) -> None:
        self.model = model
        self.tracer = tracer
        self.times = times
        self.settings = settings
        self._distinct, self._rows = np.unique(times, return_inverse=True)
        self._columns, probes = cached(model.compiled, "everything", lambda: _everything(model))
        if measured is not None:
            items = list(measured) if isinstance(measured, Iterable) and not isinstance(measured, str) else [measured]
            fragments: list[Any] = [
                item if isinstance(item, tuple | list) and len(item) == 2 else (item,) for item in items
            ]
            probes = [make_probe(model.network, *fragment) for fragment in fragments]
        self.measured = list(dict.fromkeys(model.network.species[probe.species].name for probe in probes))
        self._observed: dict[Probe, tuple[Solution, slice]] = {}
        self._solution = self._solve(probes)
        self.work: Mapping[str, int] = self._solution.work

    def _solve(self, probes: Sequence[Probe]) -> Solution:
        system = compile_system(self.model, [self.tracer], tuple(self._columns))
        engine, self.settings = make_engine(system, probes, self._distinct, self.settings)
        solution = engine.solve(self.model.values)
        first = len(self._columns)
        for probe, place in zip(probes, probe_slices(self.model.network, probes), strict=True):
            self._observed[probe] = (solution, slice(first + place.start, first + place.stop))
        return solution

    @property
    def method(self) -> str:
        return self.settings.method

    @property
    def seed(self) -> int | None:
        return self.settings.seed

    @property
    def events(self) -> int:
        """Reaction events in one SSA trajectory; 0 for a deterministic run."""
        return self.work.get("events", 0)

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.times, name="time")

    def _read(self, solution: Solution, columns: Any, standard_error: bool) -> Floats:
        if not standard_error:
            return solution.values[:, columns][self._rows]
        if solution.standard_error is None:
            raise InputError('standard errors need method="ssa" with replicates=2 or more')
        return solution.standard_error[:, columns][self._rows]

    def _quantities(self, kind: str, known: Mapping[str, Quantity], name: Names, standard_error: bool) -> Any:
        names = list(known) if name is None else name_list(name, kind)
        for each in names:
            if each not in known:
                raise InputError(unknown(kind, each, known))
        values = self._read(self._solution, [self._columns[known[each]] for each in names], standard_error)
        table = pd.DataFrame(values, self._index, names)
        return table[names[0]] if isinstance(name, str) else table

    def concentration(self, species: Names = None, *, standard_error: bool = False) -> Any:
        """A pool's concentration, or a variable's value; with several names or none, a table."""
        known = {quantity.text[1:-1]: quantity for quantity in self._columns if quantity.kind == "formula"}
        return self._quantities("pool", known, species, standard_error)

    def flux(self, reaction: Names = None, direction: str = "net", *, standard_error: bool = False) -> Any:
        """A reaction's "net", "forward" or "reverse" flux; with several names or none, a table."""
        if direction not in DIRECTIONS:
            raise InputError(unknown("direction", direction, DIRECTIONS))
        known = {name: Quantity(direction, name) for name in self.model.reactions}
        return self._quantities("reaction", known, reaction, standard_error)

    def _distributions(self, probes: Sequence[Probe], standard_error: bool) -> list[Floats]:
        missing = [probe for probe in probes if probe not in self._observed]
        if missing:
            self._solve(missing)
        return [self._read(*self._observed[probe], standard_error) for probe in probes]

    def _elements(self, probe: Probe) -> list[str]:
        elements = self.model.network.species[probe.species].elements
        return [element for element, weight in zip(elements, probe.weights, strict=True) if weight]

    def mid(
        self,
        species: str,
        atoms: Iterable[int] | None = None,
        *,
        by_element: bool = False,
        standard_error: bool = False,
    ) -> pd.DataFrame:
        """The mass distribution of a pool, or of the fragment with these atoms (from 1), as fractions.

        The columns are m0, m1, ...; with `by_element` they are the shifts due to each element, as in "C2N1".
        """
        probe = make_probe(self.model.network, species, atoms, "by element" if by_element else "nominal")
        masses = outcomes(shape_of(self.model.network, probe)).tolist()
        columns = [f"m{mass}" for mass in masses]
        if by_element:
            present = [element for element in STATES if element in self._elements(probe)]
            columns = ["".join(map("{}{}".format, present, element_shifts(mass, present))) for mass in masses]
        return pd.DataFrame(self._distributions([probe], standard_error)[0], self._index, columns)

    def isotopomers(
        self, species: str, atoms: Iterable[int] | None = None, *, standard_error: bool = False
    ) -> pd.DataFrame:
        """The fraction of each pattern (atom 1 first), in the order of the paper's isotopomer index."""
        probe = make_probe(self.model.network, species, atoms, "isotopomers")
        patterns = [""]
        for element in self._elements(probe):
            patterns = [pattern + str(state) for state in range(STATES[element]) for pattern in patterns]
        return pd.DataFrame(self._distributions([probe], standard_error)[0], self._index, patterns)

    def enrichment(self, species: str, *, standard_error: bool = False) -> pd.DataFrame:
        """The fraction of molecules in which each atom is heavy; the columns are the atoms, from 1."""
        atoms = range(1, len(make_probe(self.model.network, species).weights) + 1)
        probes = [make_probe(self.model.network, species, [atom]) for atom in atoms]
        light = np.column_stack([values[:, 0] for values in self._distributions(probes, standard_error)])
        return pd.DataFrame(light if standard_error else 1 - light, self._index, pd.Index(atoms, name="atom"))

    def table(self) -> pd.DataFrame:
        """Concentrations, net fluxes and mass fractions as one long table, laid out like measurements."""
        wide: dict[tuple[str, str, int | None], Any] = {}
        wide |= {("concentration", name, None): values for name, values in self.concentration().items()}
        wide |= {("rate", name, None): values for name, values in self.flux().items()}
        for name in self.measured:
            wide |= {("fraction", name, mass): values for mass, (_, values) in enumerate(self.mid(name).items())}
        labels = pd.DataFrame(list(wide), columns=["kind", "species", "mass"]).astype({"mass": "Int64"})
        table = labels.loc[labels.index.repeat(len(self.times))].reset_index(drop=True)
        table = table.assign(time=np.tile(self.times, len(wide)), value=np.concatenate(list(wide.values())))
        return table[["kind", "species", "time", "mass", "value"]]

    def plot(self, species: Names = None, *, lines: "Run | None" = None) -> "Figure":
        """Concentration and mass fractions over time, for the given pools or the first two dozen.

        `lines` is another run to draw underneath, such as a deterministic one under the dots of the SSA.
        """
        from pyisossa._run_plots import plot_labelling

        return plot_labelling(self, None if species is None else name_list(species, "species"), lines)

    def plot_fluxes(self, reactions: Names = None) -> "Figure":
        """Net and one-way fluxes over time, for the given reactions or the first two dozen."""
        from pyisossa._run_plots import plot_fluxes

        return plot_fluxes(self, None if reactions is None else name_list(reactions, "reactions"))

    def __repr__(self) -> str:
        work = ", ".join(f"{count:,} {name}" for name, count in self.work.items())
        return f"<Run: {self.method.upper()}, {len(self.times)} times up to {self._distinct[-1]:g}, {work}>"

    def _repr_html_(self) -> str:
        return (
            f"<p><b>{repr(self)[1:-1]}</b>; concentrations:</p>{self.concentration().to_html(max_rows=10, max_cols=14)}"
        )
