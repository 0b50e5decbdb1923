"""Reaction lists in INCA's notation, from text, CSV or Excel."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from pyisossa._errors import InputError, listed, name_list, raise_problems, unknown
from pyisossa._files.cells import Cells, read_cells
from pyisossa._files.table import Table, header_key
from pyisossa._files.text import FilePath, blaming
from pyisossa._model.equation import Equation, parse_equation
from pyisossa._model.model import Model
from pyisossa._model.network import Network, collecting
from pyisossa._model.spec import MAX_REACTIONS, normalise

DEFAULT_POOL = 1.0  # as in INCA; stationary labelling does not depend on it

_NAME_HEADERS = ("name", "id", "rxnid", "reactionid", "reactionname", "rxnname", "rxn", "reaction", "abbreviation")
_COLUMNS = {"name": _NAME_HEADERS, "equation": ()}
_DEAD_END = "in one reversible reaction only (if that is meant, give its size in `pools`)"
_NAMED = re.compile(r"([^\s:()]++)\s*+:\s*+(.*)", re.DOTALL)
_MEANT_AS_EQUATION = re.compile(r"[-=]\s?>|<\s?[-=]|[→↔⇌]|\(\w+\).*[-+=>].*\(\w+\)|\S [>=] \S")
_EQUATION_HEADER = re.compile("equation|eqn|reaction|rxn|formula|transition|stoichiometry|map", re.IGNORECASE)
_OUTSIDE = re.compile(r".+[._](?:x|e|ex|ext|extra|out|in|src|snk|source|sink|media|medium)", re.IGNORECASE)


def read_reactions(
    path: FilePath,
    *,
    external: Collection[str] = (),
    reactions: Mapping[str, Any] | None = None,
    sheet: str | None = None,
    columns: Mapping[str, str] | None = None,
    **keys: Any,
) -> Model:
    """Read a list of reactions such as "A (abc) <-> B (cba)" as a balanced model.

    Parameters
    ----------
    external : the unbalanced species, such as CO2 or a product that is also taken up. A species that is only ever
        made or only ever used need not be listed if its name says that it is outside, as GLC.x and GLC.ext do.
    reactions : more reactions, by name; one with a name from the file replaces it.
    sheet, columns : the sheet, and the headers of `name` and `equation`, where they cannot be told.
    keys : the other keys of a model: `symmetric`, `elements`, `pools` (1 by default), `fluxes`, `constraints`.
    """
    equations = read_equations(path, sheet, columns)
    problems: list[str] = []
    given = normalise({**keys, "reactions": reactions or {"none": ""}}, problems)
    added = given["reactions"] if reactions else {}
    for name, reaction in added.items():
        with collecting(problems, f"reaction {name}"):
            equations[name] = parse_equation(reaction["equation"])
    raise_problems(str(path), problems)
    outside, pools = _sort_species(equations, name_list(external, "external"), given["pools"], problems)
    raise_problems(str(path), problems)
    keys |= {"external": outside, "pools": dict.fromkeys(pools, DEFAULT_POOL) | given["pools"]}
    with blaming(path):
        model = Model(reactions={name: str(equation) for name, equation in equations.items()} | added, **keys)
        _check_not_blocked(model.network)
    return model


def _split_name(cell: str) -> tuple[str, str]:
    match = _NAMED.fullmatch(cell)
    return (match[1], match[2]) if match else ("", cell)


def _is_equation(cell: str) -> bool:
    try:
        return bool(parse_equation(_split_name(cell)[1]))
    except InputError:
        return False


def read_equations(
    path: FilePath, sheet: str | None = None, columns: Mapping[str, str] | None = None
) -> dict[str, Equation]:
    cells = read_cells(path, lambda row: any(map(_is_equation, row)) and not row[0].startswith(("#", "%")), sheet)
    if len(cells.rows) > 2 * MAX_REACTIONS:
        raise InputError(f"{cells.source}: a model may have {MAX_REACTIONS:,} reactions")
    table, places = _with_header(cells, columns)
    texts = table.text(places["equation"])
    names = table.text(places["name"]) if "name" in places else [""] * len(texts)
    equations: dict[str, Equation] = {}
    problems: list[str] = []
    for line, row, name, text in zip(table.rows.index, table.rows.to_numpy(), names, texts, strict=True):
        alone = sum(map(bool, row)) == 1 < len(row) and text == row[0]
        heading = (not text or alone) and not _MEANT_AS_EQUATION.search(" ".join(row)[:1000])
        if heading or row[0].startswith(("#", "%")) or row.tolist() == table.headers:
            continue
        own_name, text = _split_name(text)
        name = own_name or name or f"R{len(equations) + 1}"
        with collecting(problems, f"line {line}"):
            if name in equations:
                raise InputError(f"a second reaction is called {name}; give each its own name")
            equations[name] = parse_equation(text)
    raise_problems(cells.source, problems)
    return equations


def _with_header(cells: Cells, columns: Mapping[str, str] | None) -> tuple[Table, dict[str, int]]:
    """Headers vary and may be absent, so the equations are found by their arrows, and the header above them."""
    first = cells.rows.iloc[0].tolist()
    candidates = [place for place, cell in enumerate(first) if _is_equation(cell)]
    if not candidates:
        raise InputError(f'{cells.source} has no reaction such as "A (abc) -> B (cba)"; the arrows are -> and <->')
    header = _header_above(cells, candidates[0])
    table = Table(cells.source, (header + [""] * len(first))[: len(first)], cells.rows)
    keys = [header_key(cell) for cell in table.headers]
    places = table.find(dict.fromkeys(_COLUMNS, ()), columns) if columns else {}
    if "equation" not in places:
        mapped = [place for place in candidates if "(" in first[place]] or candidates
        if len(mapped) > 1:
            raise InputError(
                f'{cells.source} has several columns of equations; choose with columns = {{equation = "..."}}'
            )
        places["equation"] = mapped[0]
    if "name" not in (columns or {}):
        named = [keys.index(key) for key in ("rxnid", "reactionid", "id", *_NAME_HEADERS) if key in keys]
        # A column of row numbers is no name; without a telling header, the cell before the equation is.
        named = [
            p for p in (*named, places["equation"] - 1) if p >= 0 and p != places["equation"] and not first[p].isdigit()
        ]
        places |= {"name": named[0]} if named else {}
    return table, places


def _header_above(cells: Cells, place: int) -> list[str]:
    """A first reaction that cannot be read must not pass for a header or a title."""
    header: list[str] = []
    headed = False
    for line, row in enumerate(cells.above, 1):
        if not any(row) or row[0].startswith(("%", "# ")):
            continue
        cell, several = row[min(place, len(row) - 1)], sum(map(bool, row)) > 1
        telling = several and bool(_EQUATION_HEADER.search(cell))
        if not row[0].startswith("#") and (
            _MEANT_AS_EQUATION.search(cell[:1000]) or (headed and several and cell and not telling)
        ):
            with blaming(f"{cells.source}, line {line}"):
                parse_equation(_split_name(cell)[1])
        if telling or (several and not headed):
            header, headed = row, telling
    return header


def _sort_species(
    equations: Mapping[str, Equation], external: Sequence[str], sized: Collection[str], problems: list[str]
) -> tuple[list[str], list[str]]:
    """The external species and the pools, with a problem for each pool that could not balance."""
    species = list(dict.fromkeys(t.species for e in equations.values() for t in e.reactants + e.products))
    known = set(species)
    for key, names in (("external", external), ("pools", sized)):
        problems += [f"`{key}`: {unknown('species', name, species)}" for name in names if name not in known]
    stuck = dict(_cannot_balance(equations, species))
    outside = {*external, *(name for name in stuck if _OUTSIDE.fullmatch(name) and name not in sized)}
    by_reason = defaultdict(list)
    for name, reason in stuck.items():
        # A dead end that was given a size is meant: it buffers the label and carries no net flux.
        if name not in outside and not (reason == _DEAD_END and name in sized):
            by_reason[reason].append(name)
    problems += [
        f"{listed(names, most=40)} cannot balance, being {reason}. List an input or output in `external`; "
        "otherwise add the missing reaction (such as biomass) under `reactions`, or correct the name"
        for reason, names in by_reason.items()
    ]
    return [name for name in species if name in outside], [name for name in species if name not in outside]


def net_amounts(equation: Equation) -> dict[str, float]:
    made: dict[str, float] = defaultdict(float)
    for sign, terms in ((-1, equation.reactants), (1, equation.products)):
        for term in terms:
            made[term.species] += sign * term.coefficient
    return made


def _cannot_balance(equations: Mapping[str, Equation], species: Sequence[str]) -> Iterator[tuple[str, str]]:
    roles = defaultdict(list)
    for equation in equations.values():
        for name, amount in net_amounts(equation).items():
            if amount:
                roles[name].append("both" if equation.reversible else "made" if amount > 0 else "used")
    for name in species:
        if roles[name] == ["both"]:
            yield name, _DEAD_END
        elif set(roles[name]) == {"made"}:
            yield name, "made but never used"
        elif set(roles[name]) == {"used"}:
            yield name, "used but never made"


def _check_not_blocked(network: Network) -> None:
    """Species can also fail to balance together, as NAD and NADH with a reaction that makes only one of them.

    Gives each one-way flux a reward up to 1; as fluxes scale freely, one that earns none can never run.
    """
    from scipy import sparse
    from scipy.optimize import linprog

    one_way = [number for number, equation in enumerate(network.equations.values()) if not equation.reversible]
    if not one_way or not network.n_pools:
        return
    balances = sparse.dok_array((network.n_pools, len(network.reactions)))
    for pool, row in enumerate(network.stoichiometry):
        for reaction, amount in row.items():
            balances[pool, reaction] = amount
    bounds = [(None if equation.reversible else 0, None) for equation in network.equations.values()]
    answer = linprog(
        np.append(np.zeros(len(bounds)), -np.ones(len(one_way))),
        A_eq=sparse.hstack([balances, balances.tocsc()[:, one_way]]),  # each flux is its reward plus a remainder
        b_eq=np.zeros(network.n_pools),
        bounds=bounds + [(0, 1)] * len(one_way),
    )
    blocked = np.compress(answer.x[len(bounds) :] < 0.5, one_way).tolist() if answer.success else []
    if blocked:
        culprits = [network.species[pool].name for pool in np.flatnonzero(abs(answer.eqlin.marginals) > 1e-9)]
        raise InputError(
            f"{listed([network.reactions[number] for number in blocked])} can carry no flux while "
            f"{listed(culprits)} must balance; list one in `external`, or add the missing reaction under `reactions`"
        )
