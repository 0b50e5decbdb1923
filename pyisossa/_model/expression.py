"""Users' formulae, read through `ast` and an allow-list into a graph. Nothing is ever executed."""

import ast
import math
import re
import sys
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import pairwise
from numbers import Real
from typing import Any, TypeGuard

from pyisossa._errors import InputError, unknown
from pyisossa._model import graph as g
from pyisossa._model.graph import Graph

MAX_LENGTH = 20_000
MAX_DEPTH = 100
MAX_SPLINE_DEGREE = 7

# A concentration in brackets, a name in backquotes, a number, or a plain name, which may hold dots.
_TOKEN = re.compile(r"\[[^\[\]]*\]|`[^`]*`|(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|[^\W\d][\w.]*")
_KEYWORDS = {"if", "else", "and", "or", "not"}
_UNARY = {"exp": g.EXP, "log": g.LOG, "ln": g.LOG, "sqrt": g.SQRT, "sin": g.SIN, "cos": g.COS, "tanh": g.TANH}
_ARGUMENTS = dict.fromkeys([*_UNARY, "log10", "log2", "tan", "sinh", "cosh", "abs", "step"], (1, 1)) | {
    "pow": (2, 2),
    "min": (2, 100),
    "max": (2, 100),
    "bspline": (3, MAX_SPLINE_DEGREE + 3),
}
_ARITHMETIC: dict[type, Callable[[Graph, int, int], int]] = {
    ast.Add: Graph.add,
    ast.Sub: Graph.subtract,
    ast.Mult: Graph.multiply,
    ast.Div: Graph.divide,
    ast.Pow: Graph.power,
}

Lookup = Callable[[str], int]


def is_number(value: object) -> TypeGuard[float]:
    """Whether a value is a finite real number; booleans are not."""
    return isinstance(value, float | Real) and not isinstance(value, bool) and _is_modest(value)


def plain(value: Any, depth: int = 0) -> Any:
    """A copy in Python's own types, of something that may hold NumPy or pandas objects."""
    if depth < 20 and hasattr(value, "items"):
        return {key: plain(inner, depth + 1) for key, inner in value.items()}
    return value.tolist() if hasattr(value, "tolist") else value


def _is_modest(value: Any) -> bool:
    return bool(abs(value if isinstance(value, int) else float(value)) < 1e300)


def split_names(text: str) -> tuple[ast.expr, list[str]]:
    """The syntax tree of a formula, in which the name `_3` stands for the fourth of the returned names."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"a formula may have {MAX_LENGTH:,} characters; split it into definitions")
    names: list[str] = []

    def placeholder(match: re.Match[str]) -> str:
        token = match.group()
        if token in _KEYWORDS:
            return token
        if match.group("number"):
            return f" {min(float(token), sys.float_info.max)!r} "
        names.append(f"[{token[1:-1].strip()}]" if token[0] == "[" else token.strip("`"))
        return f" _{len(names) - 1} "

    source = " ".join(_TOKEN.sub(placeholder, text).replace("^", "**").split())
    try:
        if not source.isascii() or re.search(r"[#'\"\\]", source):
            raise SyntaxError
        return ast.parse(source, mode="eval").body, names
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(
            f"cannot read the formula {text[:80]!r}; check its brackets and operators, write a product with *, "
            "and a concentration as [species]"
        ) from None


def parse(formula: object, graph: Graph, lookup: Lookup) -> int:
    """The node of a number or formula. `lookup` gives the node of each name and "[species]"."""
    if is_number(formula):
        return graph.constant(float(formula))
    if not isinstance(formula, str):
        raise InputError(f"expected a finite number or a formula in quotes, not {formula!r:.80}")
    tree, names = split_names(formula)
    return Translator(graph, names, lookup).node(tree)


class Translator:
    """Walks one syntax tree."""

    def __init__(self, graph: Graph, names: Sequence[str], lookup: Lookup) -> None:
        self.graph = graph
        self.names = names
        self.lookup = lookup

    def node(self, tree: ast.expr, depth: int = 0) -> int:
        if depth > MAX_DEPTH:
            raise InputError(f"a formula may nest {MAX_DEPTH} levels deep; split it into definitions")
        graph = self.graph
        depth += 1
        match tree:
            case ast.Name(id=name):
                return self.lookup(self.names[int(name[1:])])
            case ast.Constant(value=float(value)):
                return graph.constant(value)
            case ast.BinOp():
                return self._chain(tree, depth)
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() | ast.Not() as sign, operand=operand):
                inner = self.node(operand, depth)
                if isinstance(sign, ast.Not):
                    return graph.select(inner, graph.zero, graph.one)
                return graph.negate(inner) if isinstance(sign, ast.USub) else inner
            case ast.IfExp(test=test, body=body, orelse=otherwise):
                return graph.select(*(self.node(part, depth) for part in (test, body, otherwise)))
            case ast.BoolOp(op=joiner, values=parts):
                truths = [graph.select(self.node(part, depth), graph.one, graph.zero) for part in parts]
                operation = g.MIN if isinstance(joiner, ast.And) else g.MAX
                return reduce(lambda a, b: graph.apply(operation, a, b), truths)
            case ast.Compare(left=left, ops=relations, comparators=others):
                sides = pairwise(self.node(side, depth) for side in (left, *others))
                return graph.product(
                    self._compare(relation, a, b) for relation, (a, b) in zip(relations, sides, strict=True)
                )
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                return self._call(self.names[int(name[1:])], [self.node(part, depth) for part in arguments])
        raise InputError("a formula may hold numbers, names, + - * / ^, comparisons, if-else and functions")

    def _chain(self, tree: ast.expr, depth: int) -> int:
        """a + b + c + ... leans left; a loop keeps long sums from counting as deep nesting."""
        pending = []
        while isinstance(tree, ast.BinOp):
            if type(tree.op) not in _ARITHMETIC:
                raise InputError("the arithmetic operators are + - * / and ^")
            pending.append(tree)
            tree = tree.left
        node = self.node(tree, depth)
        for link in reversed(pending):
            right = self.node(link.right, depth)
            if isinstance(link.op, ast.Pow):
                self._note_centre(node)
            elif isinstance(link.op, ast.Mult) and self.graph.depends[node] & self.graph.depends[right] & g.ON_TIME:
                self._note_centre(right)
            node = _ARITHMETIC[type(link.op)](self.graph, node, right)
        return node

    def _note_centre(self, node: int) -> None:
        """A smooth pulse or edge, as in exp(-(t - 40)^2) or tanh(t - 40), is centred where its argument is zero."""
        if not self.graph.depends[node] & g.ON_STATE:
            self.graph.note_crossing(node, self.graph.zero)

    def _compare(self, relation: ast.cmpop, a: int, b: int) -> int:
        graph = self.graph
        if isinstance(relation, ast.Eq | ast.NotEq):
            equal = graph.multiply(graph.compare(g.LESS_EQUAL, a, b), graph.compare(g.LESS_EQUAL, b, a))
            return equal if isinstance(relation, ast.Eq) else graph.subtract(graph.one, equal)
        if isinstance(relation, ast.Gt | ast.GtE):
            a, b = b, a
        return graph.compare(g.LESS if isinstance(relation, ast.Lt | ast.Gt) else g.LESS_EQUAL, a, b)

    def _call(self, name: str, arguments: list[int]) -> int:
        graph = self.graph
        if name not in _ARGUMENTS:
            raise InputError(unknown("function", name, _ARGUMENTS))
        fewest, most = _ARGUMENTS[name]
        if not fewest <= len(arguments) <= most:
            wanted = str(fewest) if fewest == most else f"{fewest} to {most}"
            raise InputError(f"{name}() takes {wanted} argument(s), not {len(arguments)}")
        x = arguments[0]
        if name in ("exp", "tanh", "cosh", "pow"):
            self._note_centre(x)
        match name:
            case "log10" | "log2":
                return graph.scale(1 / math.log(int(name[3:])), graph.apply(g.LOG, x))
            case "tan":
                return graph.divide(graph.apply(g.SIN, x), graph.apply(g.COS, x))
            case "sinh" | "cosh":
                join = graph.subtract if name == "sinh" else graph.add
                return graph.scale(0.5, join(graph.apply(g.EXP, x), graph.apply(g.EXP, graph.negate(x))))
            case "abs":
                return graph.extreme(g.MAX, x, graph.negate(x))
            case "step":
                return graph.compare(g.LESS_EQUAL, graph.zero, x)
            case "pow":
                return graph.power(x, arguments[1])
            case "min" | "max":
                return reduce(lambda a, b: graph.extreme(g.MIN if name == "min" else g.MAX, a, b), arguments)
            case "bspline":
                return self._bspline(x, arguments[1:])
        return graph.apply(_UNARY[name], x)

    def _bspline(self, x: int, knots: list[int]) -> int:
        """The one B-spline on these knots (Cox-de Boor recursion); it is zero from the last knot on."""
        graph = self.graph
        at = [graph.constants.get(knot, math.nan) for knot in knots]
        if not all(a <= b for a, b in pairwise(at)):
            raise InputError("the knots of bspline(x, ...) must be numbers in rising order")
        # From degree 2 the curve is smooth enough for solvers to step across its knots.
        below = graph.compare if len(knots) <= 3 else graph.apply
        basis = [graph.subtract(below(g.LESS, x, b), below(g.LESS, x, a)) for a, b in pairwise(knots)]

        def ramp(start: int, end: int, spline: int) -> int:
            if at[start] == at[end]:
                return graph.zero
            return graph.multiply(graph.scale(1 / (at[end] - at[start]), graph.subtract(x, knots[start])), spline)

        for degree in range(1, len(knots) - 1):
            basis = [
                graph.add(ramp(i, i + degree, rising), ramp(i + degree + 1, i + 1, falling))
                for i, (rising, falling) in enumerate(pairwise(basis))
            ]
        return basis[0]
