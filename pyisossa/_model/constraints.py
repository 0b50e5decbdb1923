"""Linear relations among parameters: flux balances and the user's own constraints."""

import ast
import heapq
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pyisossa._errors import InputError, listed, unknown
from pyisossa._kernels import Floats
from pyisossa._model.expression import split_names

CONSTANT = -1  # the key of a form's constant term
LARGEST = 1e15  # that the linear-programming solver takes
CANCELLED = 1e-11  # a sum this much smaller than its terms is a rounded zero
SLACK = 1e-9  # how far a relation may be off, relative to its terms

Form = dict[int, float]  # coefficient by parameter number


class Relation(NamedTuple):
    """form = 0, or form <= 0."""

    form: Form
    is_equality: bool
    label: str

    def is_broken(self, values: Sequence[float], floor: float) -> bool:
        terms = [factor * (1.0 if key == CONSTANT else values[key]) for key, factor in self.form.items()]
        excess = abs(sum(terms)) if self.is_equality else sum(terms)
        return excess > SLACK * sum(map(abs, terms)) + floor


def parse_constraint(text: str, index: Mapping[str, int]) -> Iterator[Relation]:
    """Relations such as "pgi = 2 * pfk" or "0.1 <= G6P.pool <= 5". A bare reaction is its net flux."""
    tree, names = split_names(re.sub(r"(?<![<>=!])=(?!=)", "==", text))
    if not isinstance(tree, ast.Compare) or any(isinstance(op, ast.NotEq) for op in tree.ops):
        raise InputError("write it with =, <= or >=")

    def parameter(placeholder: str) -> int:
        name = names[int(placeholder[1:])]
        number = index.get(name, index.get(f"{name}.net"))
        if number is None:
            raise InputError(unknown("parameter", name, index))
        return number

    try:
        sides = [_linear_form(side, parameter) for side in (tree.left, *tree.comparators)]
    except RecursionError:
        raise InputError("it has too many terms or brackets; split it") from None
    for relation, (left, right) in zip(tree.ops, pairwise(sides), strict=True):
        if isinstance(relation, ast.Gt | ast.GtE):
            left, right = right, left
        form = add_multiple(dict(left), -1.0, right)
        if not all(abs(factor) < LARGEST for factor in form.values()):
            raise InputError(f"its numbers must be below {LARGEST:g}")
        yield Relation(form, isinstance(relation, ast.Eq), " ".join(text.split()))


def _linear_form(tree: ast.expr, parameter: Callable[[str], int]) -> Form:
    match tree:
        case ast.Name(id=name):
            return {parameter(name): 1.0}
        case ast.Constant(value=float(value)):
            return {CONSTANT: value}
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
            return add_multiple({}, -1.0 if isinstance(sign, ast.USub) else 1.0, _linear_form(operand, parameter))
        case ast.BinOp(op=operation):
            left, right = _linear_form(tree.left, parameter), _linear_form(tree.right, parameter)
            if isinstance(operation, ast.Add | ast.Sub):
                return add_multiple(left, 1.0 if isinstance(operation, ast.Add) else -1.0, right)
            if isinstance(operation, ast.Mult) and left.keys() <= {CONSTANT}:
                left, right = right, left
            factor = right.get(CONSTANT, 0.0)
            if right.keys() <= {CONSTANT} and isinstance(operation, ast.Mult):
                return add_multiple({}, factor, left)
            if right.keys() <= {CONSTANT} and isinstance(operation, ast.Div) and factor:
                return add_multiple({}, 1 / factor, left)
    raise InputError("it must be linear: sums of parameters, each multiplied or divided by a number")


def add_multiple(form: Form, factor: float, other: Form) -> Form:
    """Add factor × other to the form, in place."""
    for key, coefficient in other.items():
        term = factor * coefficient
        total = form.get(key, 0.0) + term
        if abs(total) <= CANCELLED * abs(term) < math.inf:
            form.pop(key, None)
        else:
            form[key] = total
    return form


def eliminate(relations: Sequence[Relation], rank: Callable[[int], float]) -> dict[int, Form]:
    """Solve the equalities for the parameters of lowest rank, as forms in those that stay independent."""
    dependents: dict[int, Form] = {}
    turn: dict[int, int] = {}

    def reduce(form: Form) -> Form:
        """Substitute the dependents, in the order in which they were solved for."""
        pending = sorted((turn[key], key) for key in form if key in turn)
        while pending:
            key = heapq.heappop(pending)[1]
            if key in form:
                add_multiple(form, form.pop(key), dependents[key])
                for other in dependents[key].keys() & turn.keys():
                    heapq.heappush(pending, (turn[other], other))
        return form

    for relation in sorted((r for r in relations if r.is_equality), key=lambda r: len(r.form)):
        row = reduce(dict(relation.form))
        factors = {key: abs(factor) for key, factor in row.items() if key != CONSTANT}
        if not factors:
            continue  # redundant, or contradictory: the check of the values tells which
        # Among equals the first named is solved for, as in "k2 = 2 * k1", unless its factor is too small to divide by.
        small = 1e-3 * max(factors.values())
        pivot = min((rank(key), factor < small, place, key) for place, (key, factor) in enumerate(factors.items()))[-1]
        dependents[pivot] = add_multiple({}, -1 / row.pop(pivot), row)
        turn[pivot] = len(turn)
    for form in reversed(dependents.values()):
        reduce(form)
    return dependents


def completed(values: Sequence[float], dependents: Mapping[int, Form]) -> list[float]:
    """The values, with each dependent one recomputed."""
    result = list(values)
    for number, form in dependents.items():
        terms = [factor * (1.0 if key == CONSTANT else values[key]) for key, factor in form.items()]
        total = math.fsum(terms)
        result[number] = total if abs(total) > 1e-14 * sum(map(abs, terms)) else 0.0
    return [value + 0.0 for value in result]  # turns -0.0 into 0.0


def _matrix(forms: Sequence[Form], width: int) -> tuple[Any, Floats]:
    """A and b such that the forms are A p - b."""
    from scipy import sparse

    entries = [(row, key, factor) for row, form in enumerate(forms) for key, factor in form.items() if key != CONSTANT]
    rows, columns, factors = np.reshape(entries, (-1, 3)).T
    matrix = sparse.csr_array((factors, (rows.astype(int), columns.astype(int))), shape=(len(forms), width))
    return matrix, -np.array([form.get(CONSTANT, 0.0) for form in forms])


def _as_inequalities(relations: Sequence[Relation]) -> list[Relation]:
    mirrored = [r._replace(form=add_multiple({}, -1.0, r.form)) for r in relations if r.is_equality]
    return [*relations, *mirrored]


def name_conflict(relations: Sequence[Relation], n_parameters: int) -> str | None:
    """A set of relations that cannot hold together, if there is one.

    Minimises the largest violation; the relations with a non-zero dual value are those that prevent zero.
    """
    from scipy.optimize import linprog

    rows = _as_inequalities(relations)
    matrix, limit = _matrix([row.form | {n_parameters: -1.0} for row in rows], n_parameters + 1)
    cost = np.append(np.zeros(n_parameters), 1.0)
    answer = linprog(cost, matrix, limit, bounds=[(None, None)] * n_parameters + [(0, None)], method="highs-ds")
    if not answer.success or answer.fun <= SLACK:
        return None
    labels = [row.label for row, dual in zip(rows, answer.ineqlin.marginals, strict=True) if abs(dual) > 1e-12]
    return listed(list(dict.fromkeys(f"'{label}'" for label in labels)), most=30)


def interior_point(relations: Sequence[Relation], n_parameters: int, size: float) -> Floats | None:
    """Values that meet the relations, with as many inequalities as possible clear of their limits.

    Each inequality earns its clearance up to size / 100, and each parameter costs a little of its magnitude.
    """
    from scipy.optimize import linprog

    inequalities = [r.form for r in relations if not r.is_equality]
    first_clearance = 2 * n_parameters
    width = first_clearance + len(inequalities)
    forms = [form | {first_clearance + row: 1.0} for row, form in enumerate(inequalities)]
    forms += [{number: sign, n_parameters + number: -1.0} for number in range(n_parameters) for sign in (1.0, -1.0)]
    cost = np.concatenate([np.zeros(n_parameters), np.full(n_parameters, 1e-4), -np.ones(len(inequalities))])
    bounds = [(None, None)] * first_clearance + [(0.0, size / 100)] * len(inequalities)
    equalities = _matrix([r.form for r in relations if r.is_equality], width)
    answer = linprog(cost, *_matrix(forms, width), *equalities, bounds=bounds)
    return answer.x[:n_parameters] if answer.success else None
