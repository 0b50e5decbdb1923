"""Placing the nodes of a graph in the plane."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import shortest_path

from pyisossa._kernels import Floats

SWEEPS = 300
STARTS = 4


def place_nodes(edges: Sequence[tuple[int, int]], boxes: Floats) -> Floats:
    """Centres for boxes (width, height) that do not overlap, in units of one edge's length, longest side across."""
    count = len(boxes)
    links = sparse.coo_array((np.ones(len(edges)), np.reshape(edges, (-1, 2)).T.astype(np.int32)), shape=(count, count))
    distances = shortest_path(links.tocsr(), directed=False, unweighted=True)
    connected = np.isfinite(distances)
    distances[~connected] = distances[connected].max() / 2 + 2
    random = np.random.default_rng(0)
    scaled = _classical_scaling(distances)
    starts = [
        scaled + random.normal(0, 0.1 + 1.5 * start, scaled.shape) for start in range(STARTS if count < 200 else 1)
    ]
    centres = min((_least_stress(distances, start) for start in starts), key=lambda result: result[0])[1]
    centres -= centres.mean(axis=0)
    return _separated(centres @ np.linalg.svd(centres.T @ centres)[0], boxes)


def _classical_scaling(distances: Floats) -> Floats:
    squares = distances**2
    products = -0.5 * (squares - squares.mean(axis=0) - squares.mean(axis=1)[:, None] + squares.mean())
    sizes, directions = np.linalg.eigh(products)
    return directions[:, -2:] * np.sqrt(np.abs(sizes[-2:])) * np.ones(2)


def _least_stress(distances: Floats, centres: Floats) -> tuple[float, Floats]:
    """Stress majorisation: minimises the sum of (drawn distance / graph distance - 1)² over pairs of nodes."""
    weights = np.divide(1, distances**2, where=distances > 0, out=np.zeros_like(distances))
    inverse = np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights, hermitian=True)
    for _ in range(SWEEPS):
        drawn = np.hypot(*(axis[:, None] - axis for axis in centres.T))
        pull = weights * distances / np.maximum(drawn, 1e-9)
        centres = inverse @ (pull.sum(axis=1)[:, None] * centres - pull @ centres)
    return float((weights * (drawn - distances) ** 2).sum()), centres


def _separated(centres: Floats, boxes: Floats) -> Floats:
    """Pushes overlapping boxes apart, each pair along the axis where they overlap least."""
    first, second = np.triu_indices(len(centres), 1)
    needed = (boxes[first] + boxes[second]) / 2
    for _ in range(SWEEPS):
        gaps = centres[first] - centres[second]
        overlap = needed - np.abs(gaps)
        pairs = np.flatnonzero((overlap > 0).all(axis=1))
        if not len(pairs):
            break
        axes = overlap[pairs].argmin(axis=1)
        pushes = np.copysign(overlap[pairs, axes] / 2 + 0.01, gaps[pairs, axes])
        np.add.at(centres, (first[pairs], axes), pushes)
        np.add.at(centres, (second[pairs], axes), -pushes)
    return centres
