"""SBML's MathML as the text of our formulae."""

import math
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

from pyisossa._errors import InputError
from pyisossa._model.expression import MAX_DEPTH, MAX_LENGTH

_JOINED = {"PLUS": (" + ", "0"), "TIMES": (" * ", "1"), "LOGICAL_AND": (" and ", "1"), "LOGICAL_OR": (" or ", "0")}
_RELATIONS = {"EQ": "==", "NEQ": "!=", "LT": "<", "LEQ": "<=", "GT": ">", "GEQ": ">="}
_SAME_NAME = ("abs", "exp", "ln", "sin", "cos", "tan", "sinh", "cosh", "tanh")
_RECIPROCALS = {"sec": "cos", "csc": "sin", "cot": "tan", "sech": "cosh", "csch": "sinh", "coth": "tanh"}
# By the kind of node and its number of arguments.
_TEMPLATES = {
    ("NAME_TIME", 0): "t",
    ("NAME_AVOGADRO", 0): "6.02214179e23",  # the value that SBML Level 3 fixes
    ("CONSTANT_E", 0): repr(math.e),
    ("CONSTANT_PI", 0): repr(math.pi),
    ("CONSTANT_TRUE", 0): "1",
    ("CONSTANT_FALSE", 0): "0",
    ("MINUS", 1): "(-{0})",
    ("MINUS", 2): "({0} - {1})",
    ("DIVIDE", 2): "({0} / {1})",
    ("POWER", 2): "({0} ^ {1})",
    ("FUNCTION_POWER", 2): "({0} ^ {1})",
    ("FUNCTION_ROOT", 1): "sqrt({0})",
    ("FUNCTION_ROOT", 2): "({1} ^ (1 / {0}))",
    ("FUNCTION_LOG", 1): "log10({0})",
    ("FUNCTION_LOG", 2): "(ln({1}) / ln({0}))",
    ("LOGICAL_NOT", 1): "(not {0})",
    ("LOGICAL_XOR", 2): "((not {0}) != (not {1}))",
    ("LOGICAL_IMPLIES", 2): "((not {0}) or {1})",
    **{(f"FUNCTION_{name.upper()}", 1): f"{name}({{0}})" for name in _SAME_NAME},
    **{(f"FUNCTION_{name.upper()}", 1): f"(1 / {other}({{0}}))" for name, other in _RECIPROCALS.items()},
}


class FormulaWriter:
    """Writes function definitions out in place."""

    def __init__(self, libsbml: Any, functions: Mapping[str, Any]) -> None:
        self._kinds = {
            getattr(libsbml, name): name[4:]
            for name in dir(libsbml)
            if name.startswith("AST_") and not name.startswith("AST_TYPECODE")
        }
        self._functions = functions
        self._written = 0

    def write(self, node: Any, name_of: Callable[[str], str], depth: int = 0) -> str:
        if node is None:
            raise InputError("it has no formula")
        if depth > MAX_DEPTH:
            raise InputError(f"its formula nests more than {MAX_DEPTH} levels deep, or a function calls itself")
        self._written = self._written + 1 if depth else 0
        if self._written > MAX_LENGTH:
            raise InputError(f"its formula, with functions written out, is over the limit of {MAX_LENGTH:,} terms")
        kind = self._kinds.get(node.getType(), "")
        if node.isNumber():
            if not math.isfinite(node.getValue()):
                raise InputError("its formula holds a number that is not finite")
            return f"({node.getValue()!r})" if node.getValue() < 0 else repr(node.getValue())
        if kind == "NAME":
            return name_of(node.getName())
        parts = [self.write(child, name_of, depth + 1) for child in _operands(node, kind in _JOINED)]
        text = self._call(node.getName(), parts, depth) if kind == "FUNCTION" else _operation(kind, parts)
        if text is None:
            raise InputError(f"the function `{node.getName() or kind.lower()}` is not supported")
        if len(text) > MAX_LENGTH:
            raise InputError(f"its formula, with functions written out, is over the limit of {MAX_LENGTH:,} characters")
        return text

    def _call(self, name: str, parts: list[str], depth: int) -> str:
        function = self._functions.get(name)
        if function is None or function.getNumArguments() != len(parts):
            raise InputError(f"there is no function {name} of {len(parts)} argument(s)")
        arguments = {function.getArgument(place).getName(): part for place, part in enumerate(parts)}

        def argument(symbol: str) -> str:
            if symbol not in arguments:
                raise InputError(f"the function {name} uses {symbol}, which is none of its arguments")
            return arguments[symbol]

        return self.write(function.getBody(), argument, depth + 1)


def _operands(node: Any, associative: bool) -> list[Any]:
    """libSBML keeps a long sum as nested pairs, which should not count as deep nesting."""
    later: list[Any] = []
    while True:
        children = [node.getChild(place) for place in range(node.getNumChildren())]
        if not (associative and children and children[0].getType() == node.getType()):
            return children + later[::-1]
        later += children[:0:-1]
        node = children[0]


def _operation(kind: str, parts: list[str]) -> str | None:
    if (kind, len(parts)) in _TEMPLATES:
        return _TEMPLATES[kind, len(parts)].format(*parts)
    if kind in _JOINED:
        joiner, empty = _JOINED[kind]
        return f"({joiner.join(parts) or empty})"
    if kind.removeprefix("RELATIONAL_") in _RELATIONS and len(parts) > 1:
        relation = _RELATIONS[kind.removeprefix("RELATIONAL_")]
        return f"({' and '.join(f'{a} {relation} {b}' for a, b in pairwise(parts))})"
    if kind in ("FUNCTION_MIN", "FUNCTION_MAX") and parts:
        return f"{kind[-3:].lower()}({', '.join(parts)})" if len(parts) > 1 else parts[0]
    if kind == "FUNCTION_PIECEWISE" and parts:
        pieces = "".join(f"{value} if {test} else " for value, test in zip(parts[::2], parts[1::2], strict=False))
        # SBML leaves the value undefined where no piece applies; a simulation that gets there fails.
        return f"({pieces}{parts[-1] if len(parts) % 2 else 'sqrt(-1)'})"
    return None
