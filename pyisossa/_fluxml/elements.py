"""The part of FluxML that is supported, and a parsed document that holds nothing else."""

import math
from xml.etree.ElementTree import Element, ParseError, fromstring
from xml.parsers import expat

from pyisossa._errors import InputError

# For each element: its attributes, then its children.
_GRAMMAR = {
    "fluxml": ("", "reactionnetwork constraints configuration"),
    "reactionnetwork": ("", "metabolitepools reaction"),
    "metabolitepools": ("", "pool"),
    "pool": ("id atoms cfg size", ""),
    "reaction": ("id bidirectional", "reduct rproduct"),
    "reduct": ("id cfg", "variant"),
    "rproduct": ("id cfg", "variant"),
    "variant": ("cfg ratio", ""),
    "constraints": ("", "net xch psize"),
    "net": ("", "textual"),
    "xch": ("", "textual"),
    "psize": ("", "textual"),
    "textual": ("", ""),
    "configuration": ("name stationary time", "input constraints measurement simulation"),
    "input": ("id pool type", "label"),
    "label": ("cfg purity cost", ""),
    "measurement": ("", "model data"),
    "model": ("", "labelingmeasurement fluxmeasurement poolsizemeasurement"),
    "labelingmeasurement": ("", "group"),
    "group": ("id scale times", "textual"),
    "fluxmeasurement": ("", "netflux xchflux"),
    "netflux": ("id", "textual"),
    "xchflux": ("id", "textual"),
    "poolsizemeasurement": ("", "poolsize"),
    "poolsize": ("id", "textual"),
    "data": ("", "datum"),
    "datum": ("id stddev time weight", ""),
    "simulation": ("method type", "variables"),
    "variables": ("", "fluxvalue poolsizevalue"),
    "fluxvalue": ("flux type lo hi inc edweight", ""),
    "poolsizevalue": ("pool lo hi inc edweight", ""),
}
_ALLOWED = {tag: (set(attributes.split()), set(children.split())) for tag, (attributes, children) in _GRAMMAR.items()}
_NOTES = {"info", "annotation", "comment", "mlabel", "dlabel"}  # for people; they change no result


def parse_document(content: bytes) -> Element:
    """The root element, with namespaces and notes removed. Nothing is fetched and no entity is expanded."""
    content = content.lstrip()
    guard = expat.ParserCreate()
    guard.StartDoctypeDeclHandler = _refuse_doctype  # entities can be declared nowhere else
    try:
        guard.Parse(content, True)
        root = fromstring(content)
    except InputError:
        raise
    except (expat.ExpatError, ParseError, LookupError, ValueError) as error:
        raise InputError(f"this is not well-formed XML ({error})") from None
    root.tag = root.tag.rpartition("}")[2]
    if root.tag != "fluxml":
        raise InputError(f"this is no FluxML file: it begins with <{root.tag[:40]}>")
    _check(root)
    return root


def _refuse_doctype(*declaration: object) -> None:
    raise InputError("a DOCTYPE or entity is not accepted; remove it and write the text out")


def _check(element: Element) -> None:
    attributes, children = _ALLOWED[element.tag]
    if not attributes.issuperset(element.attrib):
        for name in element.attrib:
            if name not in attributes and not name.endswith("chemaLocation"):
                raise InputError(f"the attribute {name[:60]!r} of {describe(element)} is not supported")
    for child in list(element):
        child.tag = child.tag.rpartition("}")[2]
        if child.tag in _NOTES and not (child.tail or "").strip():
            element.remove(child)
        elif child.tag in children:
            _check(child)
        else:
            advice = "; write the formula in <textual>" * (child.tag == "math")
            raise InputError(f"<{child.tag[:60]}> inside {describe(element)} is not supported{advice}")


def describe(element: Element) -> str:
    name = next((element.get(key) for key in ("id", "name", "pool", "flux") if key in element.attrib), None)
    return f"<{element.tag}>" if name is None else f"<{element.tag}> {name[:60]!r}"


def required(element: Element, attribute: str) -> str:
    value = element.get(attribute, "").strip()
    if not value:
        raise InputError(f"{describe(element)} needs the attribute {attribute!r}")
    return value


def choice(element: Element, attribute: str, *choices: str) -> str:
    """One of the choices; the first is the default."""
    value = element.get(attribute, choices[0]).strip()
    if value not in choices:
        raise InputError(
            f'{attribute}="{value[:60]}" of {describe(element)} is not supported; use {" or ".join(choices)}'
        )
    return value


def flag(element: Element, attribute: str) -> bool:
    """A truth value that is true unless stated."""
    return choice(element, attribute, "true", "false", "1", "0") in ("true", "1")


def number(element: Element, text: str | None) -> float:
    try:
        if not math.isnan(value := float(text or "")):
            return value
    except ValueError:
        pass
    raise InputError(f"{describe(element)} needs a number, not {(text or '').strip()[:60]!r}")


def text_of(element: Element) -> str:
    return ";".join(part.text or "" for part in element.iterfind("textual")).strip()
