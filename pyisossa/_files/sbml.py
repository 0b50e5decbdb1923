"""SBML kinetic models, read through python-libsbml, with atom maps given alongside."""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any
from xml.parsers import expat

from pyisossa._errors import InputError, name_list, raise_problems, unknown
from pyisossa._files.reactions import net_amounts, read_equations
from pyisossa._files.sbml_symbols import Symbols, local_parameters, own_name
from pyisossa._files.text import FilePath, blaming, import_extra, read_text
from pyisossa._model.equation import Equation, Term, parse_equation
from pyisossa._model.expression import MAX_LENGTH
from pyisossa._model.model import Model
from pyisossa._model.network import collecting

MAX_BYTES = 64 * 2**20
MAX_DEPTH = 200  # libSBML recurses on the C stack, through nested elements and along the terms of a sum
MAX_TERMS = 2_000
ROUNDING = 1e-12  # keeps net + reverse from coming out just below zero where the forward rate is zero


def read_sbml(
    path: FilePath,
    *,
    atom_maps: Mapping[str, str] | FilePath | None = None,
    reverse_rates: Mapping[str, str | float] | None = None,
    exchange: Mapping[str, str | float] | None = None,
    symmetric: Mapping[str, str] | None = None,
    elements: Mapping[str, str] | None = None,
    ignore_events: Collection[str] = (),
) -> Model:
    """Read an SBML kinetic model. Without atom maps it gives concentrations and fluxes only.

    Parameters
    ----------
    atom_maps : equations with atoms, by reaction, or a file that lists them. The coefficients must be SBML's.
        A species that SBML lacks, such as CO2 or a feed, becomes external.
    reverse_rates, exchange : SBML gives only net rates, so each mapped reaction with the arrow <=> needs its
        reverse rate or its exchange flux, as a formula of SBML's identifiers, local parameters and functions.
    symmetric, elements : as in `Model`.
    ignore_events : events are not supported; these ones are known not to matter.

    A local parameter is called "reaction.parameter".
    """
    libsbml = import_extra("libsbml", "sbml")
    maps = _read_maps(atom_maps)
    text = read_text(path, MAX_BYTES)
    problems: list[str] = []
    with blaming(path):
        document = _read_document(libsbml, text)
        raise_problems(str(path), list(_unsupported(document, name_list(ignore_events, "ignore_events"))))
        symbols = Symbols(libsbml, document.getModel())
        backwards = _backward_rates(libsbml, document.getModel(), symbols, reverse_rates, exchange, problems)
        try:
            keys = _quantities(symbols, problems)
        except RecursionError:
            raise InputError("its rules and initial assignments refer to each other too deeply") from None
        _add_reactions(keys, symbols, maps, backwards, problems)
        raise_problems(str(path), problems)
        return Model(**keys, symmetric=symmetric, elements=elements)


def _read_maps(atom_maps: Any) -> dict[str, Equation]:
    if not isinstance(atom_maps, Mapping | None):
        return read_equations(atom_maps)
    maps = {}
    for name, text in (atom_maps or {}).items():
        with blaming(f"the atom map of {name}"):
            maps[name] = parse_equation(text)
    return maps


def _check_xml(text: str) -> None:
    children = [0]  # of each open element

    def start(tag: str, attributes: object) -> None:
        children[-1] += 1
        children.append(0)
        if len(children) > MAX_DEPTH:
            raise InputError(f"it is over the limit of {MAX_DEPTH} nested elements")

    def end(tag: str) -> None:
        if children.pop() > MAX_TERMS and tag.endswith("apply"):
            raise InputError(f"a sum or product is over the limit of {MAX_TERMS:,} terms")

    def doctype(*declaration: object) -> None:
        raise InputError("a DOCTYPE can declare entities, which are not expanded; remove it")

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler, parser.StartDoctypeDeclHandler = start, end, doctype
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        raise InputError(f"it is not well-formed XML: {error}") from None


def _read_document(libsbml: Any, text: str) -> Any:
    text = re.sub(r"\A\s*<\?xml[^>]*>", "", text)  # it is decoded already, whatever its declaration says
    _check_xml(text)
    document = libsbml.readSBMLFromString(f'<?xml version="1.0" encoding="UTF-8"?>{text}')
    for category in ("UNITS_CONSISTENCY", "SBO_CONSISTENCY", "MODELING_PRACTICE", "OVERDETERMINED_MODEL"):
        document.setConsistencyChecks(getattr(libsbml, f"LIBSBML_CAT_{category}"), False)
    if not document.getNumErrors(libsbml.LIBSBML_SEV_ERROR):
        document.checkConsistency()
    errors = (document.getError(number) for number in range(document.getNumErrors()))
    problems = [
        f"line {error.getLine()}: {error.getShortMessage()}. {error.getMessage().strip().splitlines()[-1].strip()}"
        for error in errors
        if error.isError() or error.isFatal()
    ]
    raise_problems("the SBML", problems)
    if document.getModel() is None:
        raise InputError("it holds no SBML model")
    return document


def _unsupported(document: Any, ignored: Collection[str]) -> Iterator[str]:
    model = document.getModel()
    events = [event.getId() or f"event{number}" for number, event in enumerate(model.getListOfEvents(), 1)]
    yield from (f"`ignore_events`: {unknown('event', name, events)}" for name in ignored if name not in events)
    for name in events:
        if name not in ignored:
            yield f"the event {name} is not supported; if it never fires in your study, list it in `ignore_events`"
    plugins = [document.getPlugin(number) for number in range(document.getNumPlugins())]
    for package in (plugin.getPackageName() for plugin in plugins if document.getLevel() > 2):
        if package != "l3v2extendedmath" and document.getPackageRequired(package):
            yield f"the SBML package `{package}` is not supported; export the model as plain SBML core"
    if any(rule.isAlgebraic() for rule in model.getListOfRules()):
        yield "an algebraic rule is not supported; write it as an assignment rule"
    if any(each.isSetConversionFactor() for each in (model, *model.getListOfSpecies())):
        yield "a conversion factor is not supported; put it into the coefficients"
    targets = {rule.getVariable() for rule in model.getListOfRules()}
    targets |= {each.getSymbol() for each in model.getListOfInitialAssignments()}
    for reaction in model.getListOfReactions():
        name = reaction.getId()
        if not reaction.isSetKineticLaw():
            yield f"reaction {name} has no kinetic law; for a model without rates, use a list of reactions"
        if reaction.isSetFast() and reaction.getFast():
            yield f"reaction {name} is marked `fast`, which is not supported; give it large rate constants"
        for term in (*reaction.getListOfReactants(), *reaction.getListOfProducts()):
            if term.isSetStoichiometryMath() or term.getId() in targets or not 0 <= term.getStoichiometry() < math.inf:
                yield f"reaction {name}: a variable stoichiometry is not supported; give {term.getSpecies()} a number"


def _backward_rates(
    libsbml: Any, model: Any, symbols: Symbols, reverse_rates: object, exchange: object, problems: list[str]
) -> dict[str, tuple[str, str]]:
    """By reaction, which of the two was given, and its formula."""
    settings = libsbml.L3ParserSettings()
    settings.setModel(model)
    settings.setParseLog(libsbml.L3P_PARSE_LOG_AS_LN)
    rates = {}
    for key, table in (("reverse_rates", reverse_rates), ("exchange", exchange)):
        if not isinstance(table, Mapping | None):
            raise InputError(f"`{key}` must be a table of formulae by reaction")
        for name, text in (table or {}).items():
            with collecting(problems, f"`{key}`, {name}"):
                if name not in symbols.reactions:
                    raise InputError(unknown("reaction", name, symbols.reactions))
                if name in rates:
                    raise InputError("it has a reverse rate too; give one of the two")
                text = re.sub(r"\[(\w+)\]", r"\1", str(text))
                node = libsbml.parseL3FormulaWithSettings(text, settings) if len(text) <= MAX_LENGTH // 4 else None
                if node is None:
                    raise InputError(f"cannot read the formula {text[:80]!r}")
                rates[name] = (key, symbols.formula(node, symbols.reactions[name]))
    return rates


def _quantities(symbols: Symbols, problems: list[str]) -> dict[str, Any]:
    keys: dict[str, Any] = {key: {} for key in ("pools", "parameters", "definitions", "variables", "compartments")}
    for symbol in symbols.elements:
        with collecting(problems, symbol):
            name = own_name(symbol)
            place = symbols.species[symbol].getCompartment() if symbol in symbols.species else ""
            if symbol in symbols.pools:
                if place in symbols.assigned and symbols.varies(place):
                    raise InputError(
                        f"an assignment rule that changes its compartment {place} is not supported; use a rate rule"
                    )
                keys["pools"][symbol] = symbols.start_concentration(symbol)
                volume = symbols.text(place)
                keys["compartments"].setdefault(place, {"volume": volume, "species": []})["species"].append(symbol)
            elif symbol in symbols.rates:
                keys["variables"][name] = {
                    "initial": symbols.start(symbol),
                    "rate": symbols.formula(symbols.rates[symbol]),
                }
            elif (
                place and symbol not in symbols.assigned and symbols.varies(place) and not symbols.counts_amount(symbol)
            ):
                # SBML holds the amount of such a species, not its concentration.
                keys["definitions"][name] = (
                    f"{symbols.start(symbol) * symbols.volume(symbol)!r} / {symbols.text(place)}"
                )
            elif symbols.definition(symbol) is not None:
                keys["definitions"][name] = symbols.formula(symbols.definition(symbol))
            else:
                keys["parameters"][name] = symbols.start(symbol)
    for name, reaction in symbols.reactions.items():
        keys["parameters"] |= {f"{name}.{local}": each.getValue() for local, each in local_parameters(reaction).items()}
    return keys


def _add_reactions(
    keys: dict[str, Any],
    symbols: Symbols,
    maps: Mapping[str, Equation],
    backwards: Mapping[str, tuple[str, str]],
    problems: list[str],
) -> None:
    problems += [
        f"`atom_maps`: {unknown('reaction', name, symbols.reactions)}" for name in maps if name not in symbols.reactions
    ]
    terms = [term for equation in maps.values() for term in equation.reactants + equation.products]
    atoms = {term.species: term.atoms for term in terms if term.atoms and term.species in symbols.pools}
    reactions = keys["reactions"] = {}
    for name, reaction in symbols.reactions.items():
        with collecting(problems, f"reaction {name}"):
            equation = _equation(reaction, maps.get(name), symbols, atoms)
            net = symbols.formula(reaction.getKineticLaw().getMath(), reaction)
            reactions[own_name(name)] = {"equation": str(equation)} | _rates(equation, net, backwards.get(name))
            terms += equation.reactants + equation.products
    for pool, species in symbols.pools.items():
        if species.getCompartment() in symbols.rates:
            with collecting(problems, species.getCompartment()):
                # The term -[S] dV/dt of d[S]/dt, as a reaction that leaves the labelling alone in both directions.
                term = Term(pool, 1.0, atoms.get(pool, ()))
                equation = Equation((term._replace(coefficient=2.0),), (term,), True)
                growth = symbols.formula(symbols.rates[species.getCompartment()])
                reactions[f"{pool}.dilution"] = {"equation": str(equation), "net": f"[{pool}] * {growth}"}
    keys["external"] = list(dict.fromkeys(term.species for term in terms if term.species not in symbols.pools))


def _equation(reaction: Any, mapped: Equation | None, symbols: Symbols, labelled: Collection[str]) -> Equation:
    reactants, products = (
        tuple(Term(term.getSpecies(), term.getStoichiometry(), ()) for term in side)
        for side in (reaction.getListOfReactants(), reaction.getListOfProducts())
    )
    plain = Equation(reactants, products, reaction.getReversible())
    if mapped is None:
        for term in products:
            if term.species in labelled:
                raise InputError(
                    f"it makes {term.species}, which has atoms; add {str(plain)!r} to `atom_maps`, with atoms"
                )
        # A drain of labelled species needs no map as long as it runs forwards; a negative rate stops the simulation.
        return plain._replace(reversible=plain.reversible and not any(term.species in labelled for term in reactants))
    ours, theirs = net_amounts(mapped), net_amounts(plain)
    for species in dict.fromkeys([*theirs, *ours]):
        if species in symbols.pools and not math.isclose(ours[species], theirs[species], rel_tol=1e-9, abs_tol=1e-12):
            raise InputError(f"its atom map changes the coefficient of {species}; SBML's equation is {str(plain)!r}")
    return mapped


def _rates(equation: Equation, net: str, backward: tuple[str, str] | None) -> dict[str, str]:
    if not equation.reversible:
        if backward:
            raise InputError(f"`{backward[0]}` needs it to have an atom map with the arrow <=>")
        return {"rate": net}
    if backward is None:
        if any(term.atoms for term in equation.reactants + equation.products):
            raise InputError(
                "SBML gives only its net rate, but labels move both ways; add it to `reverse_rates` or `exchange`, "
                "or give its atom map the arrow ->"
            )
        return {"net": net}
    key, formula = backward
    return {"net": net, "exchange": formula if key == "exchange" else f"{formula} * {1 + ROUNDING!r} + min({net}, 0)"}
