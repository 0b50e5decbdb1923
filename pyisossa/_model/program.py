"""A graph laid out as the straight-line code that fortran/common/program.f90 runs.

Node n lives in register n + 1.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pyisossa._kernels import Floats, pack, starts
from pyisossa._model.graph import FIRST_STATE, LEAF, ON_PARAMETER, ON_STATE, ON_TIME, VARYING, Gradient, Graph


class Functions(NamedTuple):
    """The output nodes of each function of a program."""

    derivative: Sequence[int]
    coefficients: Sequence[int]
    initial_shares: Sequence[int]
    reported: Sequence[int]

    def use_time(self, graph: Graph) -> bool:
        """Whether the equations change with time, other than by jumps at breakpoints."""
        return any(graph.depends[node] & ON_TIME for node in (*self.derivative, *self.coefficients))


class Program:
    """`words` is the packed code. It has the derivative's Jacobian, and with `sensitivities` all partials."""

    def __init__(
        self, graph: Graph, functions: Functions, n_pool_states: int, n_rates: int, sensitivities: bool
    ) -> None:
        graph = self._graph = graph.copy()
        self._static: set[int] = set()
        self._code([node for pair in graph.breakpoints for node in pair])
        tables: list[ArrayLike] = []
        for name, outputs in zip(functions._fields, functions, strict=True):
            none: list[Gradient] = [{}] * len(outputs)
            by_state = graph.gradients(outputs, ON_STATE) if sensitivities or name == "derivative" else none
            by_parameter = graph.gradients(outputs, ON_PARAMETER) if sensitivities else none
            if name == "derivative":
                self.jacobian_pattern = [[leaf - FIRST_STATE for leaf in row] for row in by_state]
            code = self._code(outputs)
            tables += [self._instructions(code), np.add(outputs, 1)]
            tables += self._partials(by_state, FIRST_STATE, set(code))
            tables += self._partials(by_parameter, graph.first_parameter, set(code))
        header = (graph.n_states, n_pool_states, graph.n_parameters, n_rates, functions.use_time(graph))
        self.words = pack(*header, self._instructions(sorted(self._static)), np.add(graph.breakpoints, 1), *tables)
        self._template = np.zeros(len(graph.nodes))
        self._template[list(graph.constants)] = list(graph.constants.values())
        self._parameters = slice(graph.first_parameter, graph.first_parameter + graph.n_parameters)

    def _code(self, outputs: Sequence[int], done: Collection[int] = ()) -> list[int]:
        """The nodes to compute at each point. Those that only parameters decide join the static code."""
        graph = self._graph
        computed = [node for node in graph.reachable(outputs, known=done) if graph.nodes[node][0] != LEAF]
        self._static.update(node for node in computed if not graph.depends[node] & VARYING)
        return [node for node in computed if graph.depends[node] & VARYING]

    def _instructions(self, nodes: Sequence[int]) -> list[int]:
        words: list[int] = []
        for node in nodes:
            operation, a, b, c = self._graph.nodes[node]
            words += (operation, node + 1, a + 1, b + 1, c + 1)
        return words

    def _partials(self, rows: Sequence[Gradient], first_leaf: int, done: set[int]) -> list[ArrayLike]:
        slopes = [slope for row in rows for slope in row.values()]
        return [
            self._instructions(self._code(slopes, done)),
            starts([len(row) for row in rows]),
            [leaf - first_leaf + 1 for row in rows for leaf in row],
            [slope + 1 for slope in slopes],
        ]

    def registers(self, parameters: Floats) -> Floats:
        """A fresh register file that holds the constants and these parameters."""
        registers = self._template.copy()
        registers[self._parameters] = parameters
        return registers
