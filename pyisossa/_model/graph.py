"""Expressions as a graph of shared nodes, with exact sparse derivatives.

A node is an integer, and its operands always have smaller numbers.
"""

import copy
import math
from collections.abc import Collection, Iterable, Sequence

# Operations; fortran/common/program.f90 uses the same numbers.
LEAF, ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, MAX, MIN = range(8)
LESS, LESS_EQUAL, SELECT, EXP, LOG, SQRT, SIN, COS, TANH = range(8, 17)

# What a node's value depends on, as bits.
ON_TIME, ON_SIDE, ON_STATE, ON_PARAMETER = 1, 2, 4, 8
VARYING = ON_TIME | ON_SIDE | ON_STATE

TIME, SIDE_TIME = 0, 1
FIRST_STATE = 2
MAX_PIECES = 16

Gradient = dict[int, int]


class Graph:
    """Nodes 0 and 1 are the time and the side time; the states and the parameters follow."""

    def __init__(self, n_states: int, n_parameters: int) -> None:
        self.n_states = n_states
        self.n_parameters = n_parameters
        self.first_parameter = FIRST_STATE + n_states
        self.depends = [ON_TIME, ON_SIDE] + [ON_STATE] * n_states + [ON_PARAMETER] * n_parameters
        self.nodes = [(LEAF, 0, 0, 0)] * len(self.depends)
        self.constants: dict[int, float] = {}
        self.breakpoints: list[tuple[int, int]] = []  # a time at which solvers stop, and its period or zero
        self._known: dict[tuple[int, int, int, int] | float, int] = {}
        self.zero = self.constant(0.0)
        self.one = self.constant(1.0)

    def copy(self) -> "Graph":
        twin = copy.copy(self)
        for name, value in vars(self).items():
            setattr(twin, name, copy.copy(value))
        return twin

    def constant(self, value: float) -> int:
        node = self._known.get(value)
        if node is None:
            node = self._known[value] = len(self.nodes)
            self.nodes.append((LEAF, 0, 0, 0))
            self.depends.append(0)
            self.constants[node] = float(value)
        return node

    def apply(self, operation: int, a: int, b: int | None = None, c: int | None = None) -> int:
        b = a if b is None else b
        c = b if c is None else c
        key = (operation, a, b, c)
        node = self._known.get(key)
        if node is None:
            node = self._known[key] = len(self.nodes)
            self.nodes.append(key)
            self.depends.append(self.depends[a] | self.depends[b] | self.depends[c])
        return node

    def add(self, a: int, b: int) -> int:
        if a == self.zero or b == self.zero:
            return b if a == self.zero else a
        if a in self.constants and b in self.constants:
            return self.constant(self.constants[a] + self.constants[b])
        return self.apply(ADD, a, b)

    def subtract(self, a: int, b: int) -> int:
        if b == self.zero:
            return a
        if a in self.constants and b in self.constants:
            return self.constant(self.constants[a] - self.constants[b])
        return self.apply(SUBTRACT, a, b)

    def negate(self, a: int) -> int:
        return self.subtract(self.zero, a)

    def multiply(self, a: int, b: int) -> int:
        if a == self.zero or b == self.one:
            return a
        if b == self.zero or a == self.one:
            return b
        if a in self.constants and b in self.constants:
            return self.constant(self.constants[a] * self.constants[b])
        return self.apply(MULTIPLY, a, b)

    def scale(self, factor: float, a: int) -> int:
        return self.multiply(self.constant(factor), a)

    def divide(self, a: int, b: int) -> int:
        if b == self.one:
            return a
        if a in self.constants and self.constants.get(b):
            return self.constant(self.constants[a] / self.constants[b])
        return self.apply(DIVIDE, a, b)

    def power(self, a: int, b: int) -> int:
        exponent = self.constants.get(b)
        if exponent in (0, 1, 2, 3, 4):
            return self.product([a] * int(exponent))
        if exponent is not None and self.constants.get(a, 0) > 0:
            base = self.constants[a]
            if abs(exponent * math.log(base)) < 700:
                return self.constant(base**exponent)
        return self.apply(POWER, a, b)

    def select(self, condition: int, if_true: int, if_false: int) -> int:
        return if_true if if_true == if_false else self.apply(SELECT, condition, if_true, if_false)

    def total(self, terms: Sequence[int]) -> int:
        """A sum, added in pairs so that its gradient costs n log n."""
        if len(terms) <= 1:
            return terms[0] if terms else self.zero
        half = len(terms) // 2
        return self.add(self.total(terms[:half]), self.total(terms[half:]))

    def product(self, factors: Iterable[int]) -> int:
        node = self.one
        for factor in factors:
            node = self.multiply(node, factor)
        return node

    def compare(self, operation: int, a: int, b: int) -> int:
        """1 where a < b (or a <= b), else 0. A condition on time alone reads the side time."""
        if self.note_crossing(a, b):
            a, b = self._at_time(a, SIDE_TIME), self._at_time(b, SIDE_TIME)
        return self.apply(operation, a, b)

    def extreme(self, operation: int, a: int, b: int) -> int:
        """The larger or smaller of two nodes; on a tie, the derivative is that of the first."""
        self.note_crossing(a, b)
        return self.apply(operation, a, b)

    def note_crossing(self, a: int, b: int) -> bool:
        """If a - b is piecewise linear in time, record when each piece is zero, so that solvers stop there.

        Otherwise they stop at each quarter period of any wave in it: if it passes a threshold, it does at a crest.
        """
        if not (self.depends[a] | self.depends[b]) & ON_TIME:
            return False
        if self._note_linear(self.subtract(a, b), 0.0):
            return True
        for node in self.reachable([a, b], ON_TIME):
            operation, phase, _, _ = self.nodes[node]
            if operation in (SIN, COS):
                self._note_linear(phase, math.pi / 2)
        return False

    def _note_linear(self, root: int, spacing: float) -> bool:
        """Record when a piecewise-linear function of time is zero, or any multiple of `spacing`."""
        pieces = self._pieces(root) if self.depends[root] & VARYING == ON_TIME else []
        slopes = [gradient.get(TIME, self.zero) for gradient in self.gradients(pieces, ON_TIME)]
        if not pieces or any(self.depends[slope] & VARYING for slope in slopes):
            return False
        for piece, slope in zip(pieces, slopes, strict=True):
            if slope != self.zero:
                gap = self.negate(self._at_time(piece, self.zero))
                period = self.divide(self.constant(spacing), slope) if spacing else self.zero
                if (stop := (self.divide(gap, slope), period)) not in self.breakpoints[-MAX_PIECES:]:
                    self.breakpoints.append(stop)
        return True

    def _pieces(self, root: int) -> list[int]:
        """The formulae that a node can equal as its maxima and minima switch; none if it jumps or they are many."""
        pieces = {TIME: [TIME]}
        for node in self.reachable([root], ON_TIME)[1:]:
            operation, a, b, _ = self.nodes[node]
            left, right = pieces.get(a, [a]), pieces.get(b, [b])
            if operation not in (ADD, SUBTRACT, MULTIPLY, DIVIDE, MAX, MIN) or len(left) * len(right) > MAX_PIECES:
                return []
            switches = operation in (MAX, MIN)
            pieces[node] = left + right if switches else [self.apply(operation, x, y) for x in left for y in right]
        return pieces[root]

    def _at_time(self, root: int, time: int) -> int:
        moved = {TIME: time}
        for node in self.reachable([root], ON_TIME):
            operation, *operands = self.nodes[node]
            if operation != LEAF:
                moved[node] = self.apply(operation, *(moved.get(operand, operand) for operand in operands))
        return moved.get(root, root)

    def reachable(self, roots: Iterable[int], depending_on: int = 0, known: Collection[int] = ()) -> list[int]:
        """The nodes that the roots are computed from, operands first, going no further than `known` ones."""
        nodes, depends = self.nodes, self.depends
        seen: set[int] = set()
        fresh = set(roots)
        while fresh:
            fresh = {node for node in fresh if node not in known and (not depending_on or depends[node] & depending_on)}
            seen |= fresh
            fresh = {operand for node in fresh if nodes[node][0] != LEAF for operand in nodes[node][1:]} - seen
        return sorted(seen)

    def gradients(self, outputs: Sequence[int], by: int) -> list[Gradient]:
        """For each output, the node of its derivative in each leaf of the kind `by` that it depends on."""
        found: dict[int, Gradient] = {}
        for node in self.reachable(outputs, by):
            operation, a, b, c = self.nodes[node]
            if operation == LEAF:
                found[node] = {node: self.one}
            else:
                found[node] = self._chain_rule(node, found.get(a, {}), found.get(b, {}), found.get(c, {}))
        return [found.get(output, {}) for output in outputs]

    def _chain_rule(self, node: int, da: Gradient, db: Gradient, dc: Gradient) -> Gradient:
        operation, a, b, _ = self.nodes[node]
        if operation in (LESS, LESS_EQUAL):
            return {}
        if operation == SELECT:
            return self._either(a, db, dc)
        if operation in (MAX, MIN):
            first_wins = self.apply(LESS_EQUAL, *((b, a) if operation == MAX else (a, b)))
            return self._either(first_wins, da, db)
        if operation == MULTIPLY:
            da, db = self._scaled(da, b), self._scaled(db, a)
        elif operation == DIVIDE:
            inverse = self.divide(self.one, b)
            da, db = self._scaled(da, inverse), self._scaled(db, self.multiply(node, inverse))
        elif operation == POWER:
            da = self._scaled(da, self.multiply(b, self.power(a, self.subtract(b, self.one))))
            db = self._scaled(db, self.multiply(node, self.apply(LOG, a)))
        elif operation not in (ADD, SUBTRACT):
            return self._scaled(da, self._slope(operation, node, a))
        combine = self.subtract if operation in (SUBTRACT, DIVIDE) else self.add
        return da | {leaf: combine(da.get(leaf, self.zero), slope) for leaf, slope in db.items()}

    def _slope(self, operation: int, node: int, a: int) -> int:
        if operation == EXP:
            return node
        if operation == LOG:
            return self.divide(self.one, a)
        if operation == SQRT:
            return self.divide(self.constant(0.5), node)
        if operation == TANH:
            return self.subtract(self.one, self.multiply(node, node))
        return self.apply(COS, a) if operation == SIN else self.negate(self.apply(SIN, a))

    def _scaled(self, gradient: Gradient, factor: int) -> Gradient:
        return {leaf: self.multiply(slope, factor) for leaf, slope in gradient.items()}

    def _either(self, condition: int, if_true: Gradient, if_false: Gradient) -> Gradient:
        return {
            leaf: self.select(condition, if_true.get(leaf, self.zero), if_false.get(leaf, self.zero))
            for leaf in if_true | if_false
        }
