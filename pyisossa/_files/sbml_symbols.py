"""What each identifier of an SBML model is in ours, and its value at t = 0."""

import math
from collections.abc import Iterator
from typing import Any

from pyisossa._errors import InputError, unknown
from pyisossa._files.sbml_math import FormulaWriter


def own_name(symbol: str) -> str:
    return "t." if symbol == "t" else symbol  # `t` is the time here, and no SBML identifier has a dot


def local_parameters(reaction: Any) -> dict[str, Any]:
    law = reaction.getKineticLaw()
    return {law.getParameter(n).getId(): law.getParameter(n) for n in range(law.getNumParameters())} if law else {}


class Symbols:
    """A species that reactions change is a pool. Any other species, compartment or parameter is a variable if it
    has a rate rule, a definition if a formula gives it at all times, and otherwise a parameter."""

    def __init__(self, libsbml: Any, model: Any) -> None:
        self._libsbml = libsbml
        self._model = model
        self._writer = FormulaWriter(libsbml, {each.getId(): each for each in model.getListOfFunctionDefinitions()})
        self.species = {each.getId(): each for each in model.getListOfSpecies()}
        self.compartments = {each.getId(): each for each in model.getListOfCompartments()}
        self.elements = {each.getId(): each for each in model.getListOfParameters()} | self.compartments | self.species
        self.reactions = {each.getId(): each for each in model.getListOfReactions()}
        self.rates = {rule.getVariable(): rule.getMath() for rule in model.getListOfRules() if rule.isRate()}
        self.assigned = {rule.getVariable(): rule.getMath() for rule in model.getListOfRules() if rule.isAssignment()}
        self.initial = {each.getSymbol(): each.getMath() for each in model.getListOfInitialAssignments()}
        self.pools = {
            name: species
            for name, species in self.species.items()
            if not (
                species.getBoundaryCondition() or species.getConstant() or name in self.rates or name in self.assigned
            )
        }
        self._starts: dict[str, float] = {}
        self._varies: dict[str, bool] = {}

    def formula(self, node: Any, reaction: Any = None) -> str:
        local = local_parameters(reaction) if reaction is not None else {}
        return self._writer.write(node, lambda name: f"{reaction.getId()}.{name}" if name in local else self.text(name))

    def text(self, symbol: str) -> str:
        if symbol in self.pools:
            species = self.pools[symbol]
            return (
                f"([{symbol}] * {self.text(species.getCompartment())})" if self.counts_amount(symbol) else f"[{symbol}]"
            )
        if symbol not in self.elements and symbol not in self.reactions:
            raise InputError(unknown("symbol", symbol, [*self.elements, *self.reactions]))
        return f"`{symbol}`" if symbol in ("if", "else", "and", "or", "not") else own_name(symbol)

    def counts_amount(self, name: str) -> bool:
        """Whether a species stands for its amount in formulae, and not for its concentration."""
        return bool(self.species[name].getHasOnlySubstanceUnits())

    def varies(self, symbol: str) -> bool:
        """Whether it can change with time."""
        if symbol not in self._varies:
            self._varies[symbol] = (
                symbol in self.pools
                or symbol in self.rates
                or symbol in self.reactions
                or (symbol in self.assigned and self._formula_varies(self.assigned[symbol]))
            )
        return self._varies[symbol]

    def _formula_varies(self, node: Any) -> bool:
        time = self._libsbml.AST_NAME_TIME
        return any(leaf.getType() == time or self.varies(leaf.getName()) for leaf in self._leaves(node))

    def _leaves(self, node: Any) -> Iterator[Any]:
        pending = [node]
        while pending:
            node = pending.pop()
            if node.getType() in (self._libsbml.AST_NAME, self._libsbml.AST_NAME_TIME):
                yield node
            pending += [node.getChild(place) for place in range(node.getNumChildren())]

    def definition(self, symbol: str) -> Any:
        """Its formula, if one holds at all times. A constant that is set from constants follows them in a fit."""
        node = self.initial.get(symbol)
        constant = node is not None and not self.varies(symbol) and not self._formula_varies(node)
        return node if constant else self.assigned.get(symbol)

    def start(self, symbol: str) -> float:
        if symbol not in self._starts:
            value = self._find_start(symbol)
            if not math.isfinite(value):
                raise InputError(f"{symbol} has no finite value at t = 0; give it one")
            self._starts[symbol] = value
        return self._starts[symbol]

    def start_concentration(self, pool: str) -> float:
        return self.start(pool) / (self.volume(pool) if self.counts_amount(pool) else 1.0)

    def volume(self, species: str) -> float:
        compartment = self.species[species].getCompartment()
        if self.start(compartment) <= 0:
            raise InputError(f"the compartment {compartment} needs a size above 0")
        return self.start(compartment)

    def _find_start(self, symbol: str) -> float:
        if symbol in self.assigned or symbol in self.initial:
            return self._evaluate(self.assigned.get(symbol) or self.initial[symbol], {})
        if symbol in self.reactions and self.reactions[symbol].isSetKineticLaw():
            reaction = self.reactions[symbol]
            return self._evaluate(reaction.getKineticLaw().getMath(), local_parameters(reaction))
        element: Any = self.elements.get(symbol)
        if symbol in self.species:
            if element.isSetInitialAmount():
                return element.getInitialAmount() / (1.0 if self.counts_amount(symbol) else self.volume(symbol))
            if element.isSetInitialConcentration():
                return element.getInitialConcentration() * (self.volume(symbol) if self.counts_amount(symbol) else 1.0)
            return math.nan
        if symbol in self.compartments:
            return element.getSize() if element.isSetSize() else 1.0
        return element.getValue() if element is not None and element.isSetValue() else math.nan

    def _evaluate(self, node: Any, local: dict[str, Any]) -> float:
        """libSBML does the arithmetic, on a copy in which every name is a number."""
        self._writer.write(node, str)  # refuses what is not supported, or too large
        tree = node.deepCopy()
        self._libsbml.SBMLTransforms.replaceFD(tree, self._model.getListOfFunctionDefinitions())
        for leaf in list(self._leaves(tree)):
            name, is_time = leaf.getName(), leaf.getType() == self._libsbml.AST_NAME_TIME
            leaf.setValue(0.0 if is_time else local[name].getValue() if name in local else self.start(name))
        return float(self._libsbml.SBMLTransforms.evaluateASTNode(tree))
