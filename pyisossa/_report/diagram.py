"""A diagram of a network, with arrows as wide as its fluxes."""

import math
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch

from pyisossa._errors import listed
from pyisossa._model.model import Model
from pyisossa._plotting import NotebookFigure, literal
from pyisossa._report.layout import place_nodes

MOST_REACTIONS = 150
MOST_PARTNERS = 6  # a reaction with more species is a lumped one, such as biomass, and would tie everything together
HUB = 9  # a species in this many reactions is a cofactor, and is drawn beside each of them
EDGE = 46.0  # points
FONT = 8.0
LONGEST_LABEL = 18
NEGLIGIBLE = 1e-11  # of the largest flux: what an optimiser leaves of a zero

_POOL = {"facecolor": "#e8f0f8", "edgecolor": "#33608c", "boxstyle": "round,pad=0.3", "linewidth": 0.8}
_EXTERNAL = _POOL | {"facecolor": "#fdf3e1", "edgecolor": "#b07a1e"}
_COPY = _POOL | {"facecolor": "#f4f4f4", "edgecolor": "none"}
_REACTION = {"facecolor": "white", "edgecolor": "none", "boxstyle": "round,pad=0.1"}


class Node(NamedTuple):
    label: str
    box: Mapping[str, Any]


class Link(NamedTuple):
    reaction: str
    start: int
    end: int


def draw_network(model: Model, fluxes: Mapping[str, float], loose: Collection[str]) -> Figure:
    equations = model.network.equations
    dust = NEGLIGIBLE * max(map(abs, fluxes.values()), default=0.0)
    fluxes = {name: flux if abs(flux) > dust else 0.0 for name, flux in fluxes.items()}
    lumped = [
        name for name, e in equations.items() if len({t.species for t in e.reactants + e.products}) > MOST_PARTNERS
    ]
    ranked = sorted((name for name in equations if name not in lumped), key=lambda name: -abs(fluxes.get(name, 0.0)))
    shown = [name for name in equations if name in ranked[:MOST_REACTIONS]] or lumped[:MOST_REACTIONS]
    nodes, links = _graph(model, shown, fluxes)
    lines = [node.label.split("\n") for node in nodes]
    boxes = np.array([(0.62 * FONT * max(map(len, text)) + 18, 1.2 * FONT * len(text) + 17) for text in lines])
    centres = EDGE * place_nodes([link[1:] for link in links], boxes / EDGE)
    low, high = (centres - boxes / 2).min(axis=0) - (4, 16), (centres + boxes / 2).max(axis=0) + 4
    figure = NotebookFigure(figsize=tuple((high - low) / 72))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    axes.set_axis_off()
    for node, (x, y) in zip(nodes, centres, strict=True):
        style: dict[str, Any] = {"color": "#444444", "size": FONT - 1} if node.box is _REACTION else {"size": FONT}
        axes.text(x, y, literal(node.label), ha="center", va="center", bbox=dict(node.box), zorder=3, **style)
    largest = max((abs(fluxes.get(name, 0.0)) for name in shown), default=0.0) or 1.0
    passed_on = {link.start for link in links if nodes[link.start].box is _REACTION}  # a drain gets its own arrowhead
    for link in links:
        width = 0.6 + 4.4 * math.sqrt(abs(fluxes.get(link.reaction, 0.0)) / largest)
        arrives = link.end not in passed_on
        both_ways = link.reaction not in fluxes and equations[link.reaction].reversible
        start, end = centres[link.start], centres[link.end]
        arrow = FancyArrowPatch(
            _border(start, end, boxes[link.start]) if both_ways and not arrives else start,
            _border(end, start, boxes[link.end]) if arrives else end,
            arrowstyle="-|>" if arrives else "<|-" if both_ways else "-",
            mutation_scale=8 + width,
            shrinkA=0,
            shrinkB=0,
            linewidth=width,
            color="#e3a59b" if link.reaction in loose else "#6b7c8c",
            joinstyle="miter",
        )
        axes.add_patch(arrow)
    left_out = [name for name in equations if name not in shown]
    if left_out:
        figure.text(0.005, 0.005, literal(f"Not drawn: {listed(left_out, most=6)}"), size=FONT, color="#444444")
    return figure


def _border(centre: Any, towards: Any, box: Any) -> Any:
    """Where the line from a box's centre leaves the box as drawn, without its margin."""
    step = towards - centre
    return centre + step * min(0.9, *((box - 10) / 2 / np.maximum(np.abs(step), 1e-9)))


def _short(name: str) -> str:
    return name if len(name) <= LONGEST_LABEL else name[: LONGEST_LABEL - 1] + "…"


def _graph(model: Model, shown: Collection[str], fluxes: Mapping[str, float]) -> tuple[list[Node], list[Link]]:
    """Reactions and species are both nodes. Links run the way of the net flux."""
    equations = {name: model.network.equations[name] for name in shown}
    uses = Counter(name for e in equations.values() for name in {term.species for term in e.reactants + e.products})
    external = set(model.external)
    nodes: list[Node] = []
    links = []
    places: dict[tuple[str, str], int] = {}
    for name, equation in equations.items():
        reaction = len(nodes)
        nodes.append(Node(_short(name) + (f"\n{_figure(abs(fluxes[name]))}" if name in fluxes else ""), _REACTION))
        for is_product, terms in enumerate((equation.reactants, equation.products)):
            for species in dict.fromkeys(term.species for term in terms):
                repeated = uses[species] >= (3 if species in external else HUB)
                key = (species, name if repeated else "")
                if key not in places:
                    places[key] = len(nodes)
                    nodes.append(
                        Node(_short(species), _COPY if repeated else _EXTERNAL if species in external else _POOL)
                    )
                forwards = bool(is_product) == (fluxes.get(name, 0.0) >= 0)
                links.append(Link(name, *((reaction, places[key]) if forwards else (places[key], reaction))))
    return nodes, links


def _figure(flux: float) -> str:
    return f"{flux:.0f}" if 100 <= flux < 1e6 else f"{flux:.3g}"
