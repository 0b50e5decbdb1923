"""FluxML's pools, reactions, constraints and variables as the keys of a model."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any
from xml.etree.ElementTree import Element

from pyisossa._errors import InputError, unknown
from pyisossa._fluxml.elements import choice, describe, flag, number, required, text_of
from pyisossa._model.equation import MAX_ATOMS
from pyisossa._model.steps import MAX_VARIANTS

_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*")
_NUMBERED_ATOM = re.compile(r"([A-Z][a-z]?)#(\d+)@(\w+)")
_SUFFIX = {"net": "net", "xch": "exchange", "psize": "pool"}


class FluxmlNetwork:
    """`keys` build the model. Each variant of a reaction is a reaction of its own, tied to the others."""

    def __init__(self, root: Element, configurations: Sequence[Element]) -> None:
        self.elements: dict[str, str] = {}
        sizes = {}
        for pool in root.iterfind("reactionnetwork/metabolitepools/pool"):
            name = required(pool, "id")
            if name in self.elements:
                raise InputError(f"the pool {name} is defined twice")
            self.elements[name] = _elements(pool)
            sizes[name] = number(pool, pool.get("size", "1"))
        inputs = [required(each, "pool") for part in configurations for each in part.iterfind("input")]
        self.external = list(dict.fromkeys(inputs))
        self._reactions: dict[str, str] = {}
        self._reversible: set[str] = set()
        self._variants: dict[str, list[str]] = {}
        self._constraints: list[str] = []
        for reaction in root.iterfind("reactionnetwork/reaction"):
            self._add_reaction(reaction)
        made = {each.get("id") for each in root.iterfind("reactionnetwork/reaction/rproduct")}
        used = Counter(each.get("id") for each in root.iterfind("reactionnetwork/reaction/reduct"))
        for name in self.elements:
            if used[name] == 1 and name not in made and name not in self.external:
                raise InputError(f"nothing makes the pool {name}; if it is a substrate, give it an <input>")
        for holder in (root, *configurations):
            for section in holder.iterfind("constraints/*"):
                self._constraints += [self.formula(t, section.tag) for t in text_of(section).split(";") if t.strip()]
        fluxes: dict[str, float] = {}
        self.variables: list[str] = []
        for variable in (each for part in reversed(configurations) for each in part.iterfind("simulation/variables/*")):
            self._add_variable(variable, fluxes, sizes)
        self.keys: dict[str, Any] = {
            "reactions": self._reactions,
            "pools": {name: size for name, size in sizes.items() if name not in self.external},
            "external": self.external,
            "elements": {name: elements for name, elements in self.elements.items() if elements},
            "constraints": list(dict.fromkeys(self._constraints)),
            "fluxes": fluxes,
        }

    def _add_reaction(self, reaction: Element) -> None:
        names = required(reaction, "id").split()
        sides = [reaction.findall(tag) for tag in ("reduct", "rproduct")]
        options = [list(_terms(participant)) for side in sides for participant in side]
        count = math.prod(map(len, options))
        if count > MAX_VARIANTS:
            raise InputError(f"{describe(reaction)} has {count} variants, over the limit of {MAX_VARIANTS}")
        if len(names) == 1 < count:
            self._variants[names[0]] = names = [f"{names[0]}___{k}" for k in range(1, count + 1)]
        if len(names) != count:
            raise InputError(f"{describe(reaction)} has {len(names)} names for {count} variant(s)")
        # Nothing flows back into an input, or in through an output.
        is_inner = all(sides) and not any(each.get("id") in self.external for each in sides[0])
        reversible = flag(reaction, "bidirectional") and is_inner
        shares = []
        for name, backwards in zip(names, itertools.product(*reversed(options)), strict=True):
            if name in self._reactions:
                raise InputError(f"the reaction {name} is defined twice")
            terms = [term for term, _ in reversed(backwards)]
            left, right = " + ".join(terms[: len(sides[0])]), " + ".join(terms[len(sides[0]) :])
            self._reactions[name] = f"{left} {'<=>' if reversible else '->'} {right}"
            shares.append(math.prod(ratio for _, ratio in backwards))
        self._reversible.update(names if reversible else ())
        for kind in ("net", "exchange")[: 1 + reversible]:
            self._constraints += [
                f"{shares[0]!r} * `{name}.{kind}` = {share!r} * `{names[0]}.{kind}`"
                for name, share in zip(names[1:], shares[1:], strict=True)
            ]

    def formula(self, text: str, section: str) -> str:
        """A formula in the fluxes or pools of one section, rewritten in the model's parameters."""
        kind = _SUFFIX[section]

        def parameter(match: re.Match[str]) -> str:
            names = self._variants.get(match.group(), [match.group()])
            known = self.elements if kind == "pool" else self._reactions
            if names[0] not in known:
                raise InputError(
                    f"in {text.strip()[:80]!r}: {unknown('pool' if kind == 'pool' else 'flux', names[0], known)}"
                )
            if kind == "exchange" and names[0] not in self._reversible:
                return "0"
            return f"`{names[0]}.{kind}`" if len(names) == 1 else f"({' + '.join(f'`{n}.{kind}`' for n in names)})"

        return _NAME.sub(parameter, text.strip())

    def _add_variable(self, variable: Element, fluxes: dict[str, float], sizes: dict[str, float]) -> None:
        value = number(variable, variable.text)
        if variable.tag == "poolsizevalue":
            pool = required(variable, "pool")
            if pool not in sizes or pool in self.external:
                raise InputError(f"{describe(variable)}: {unknown('inner pool', pool, sizes.keys() - self.external)}")
            name = f"`{pool}.pool`"
            sizes[pool] = value
        else:
            name = self.formula(required(variable, "flux"), choice(variable, "type", "net", "xch"))
            if name == "0" and value == 0:
                return
            if not re.fullmatch(r"`[^`]*`", name):
                raise InputError(f"{describe(variable)} must name one flux that can vary, or one of its variants")
            fluxes[name.strip("`")] = value
        self.variables.append(name.strip("`"))
        for end, relation in (("lo", ">="), ("hi", "<=")):
            if math.isfinite(number(variable, variable.get(end, "inf"))):
                self._constraints.append(f"{name} {relation} {number(variable, variable.get(end))!r}")


def _elements(pool: Element) -> str:
    count = number(pool, pool.get("atoms", "0"))
    formula = pool.get("cfg", "").strip()
    runs = re.findall(r"([A-Z][a-z]?)(\d{0,3})", formula)
    if count not in range(MAX_ATOMS + 1) or "".join(map("".join, runs)) != formula or len(runs) > MAX_ATOMS:
        raise InputError(f'{describe(pool)} needs 0 to {MAX_ATOMS} atoms and a cfg such as "C3N1"')
    elements = "".join(element * int(amount or 1) for element, amount in runs) if formula else "C" * int(count)
    if unsupported := [element for element, amount in runs if element not in ("C", "N", "H") and amount != "0"]:
        raise InputError(f"the element {unsupported[0]} of {describe(pool)} is not supported; use C, N and H")
    if "atoms" in pool.attrib and len(elements) != count:
        raise InputError(f"{describe(pool)} has {count:g} atoms but its cfg has {len(elements)}")
    return elements


def _terms(participant: Element) -> Iterator[tuple[str, float]]:
    """Each variant of a reactant or product as a term of an equation, with its ratio."""
    name = required(participant, "id")
    variants = participant.findall("variant")
    ratios = [number(participant, each.get("ratio")) for each in variants if "ratio" in each.attrib]
    if len(ratios) not in (0, len(variants)) or not all(0 < ratio < math.inf for ratio in ratios):
        raise InputError(f"give a positive ratio for every variant of {describe(participant)}, or for none")
    for holder, ratio in zip(variants or [participant], ratios or itertools.repeat(1.0), strict=False):
        atoms = holder.get("cfg", "").strip()
        if "#" in atoms:
            atoms = _NUMBERED_ATOM.sub(r"\1\2_\3,", atoms)
        yield (f"{name} ({atoms})" if atoms else name), ratio
