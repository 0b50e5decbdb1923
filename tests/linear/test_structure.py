"""Identifiability, and the choice among trees."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import expm

import pyisossa as iso
from pyisossa.linear import allowed_edges, candidate_trees, identifiability, random_network, rank_trees

TIMES = np.linspace(0, 4, 15)


def test_a_tree_is_identifiable_at_each_time():
    assert identifiability(random_network(100, seed=0).edges)[["pointwise", "polynomial"]].all(axis=None)


def test_only_edges_on_a_loop_rest_on_the_polynomial_form():
    table = identifiability(["-> A", "A <=> B", "B -> C"])
    assert table["pointwise"].tolist() == [True, False, False, True]
    assert table["polynomial"].all()


@pytest.mark.parametrize(
    ("edges", "options", "expected"),
    [
        (["A -> B", "A ->"], {"measured": ["A"]}, [False, False]),
        (["A -> B", "A ->"], {}, [True, True]),
        (["A -> B", "A -> C"], {"initial": {"A": 0}}, [False, False]),
        # Only the product of k and A(0) reaches B, and the sum of A's two rates.
        (["A -> B", "A ->", "B ->"], {"measured": ["B"]}, [False, False, True]),
        (["A -> B", "A ->", "B ->"], {"measured": ["B"], "initial": {"A": 1}}, [True, True, True]),
    ],
)
def test_textbook_compartment_models(edges, options, expected):
    assert identifiability(edges, degree=0, **options)["polynomial"].tolist() == expected


@settings(max_examples=40)
@given(st.sets(st.sampled_from([*allowed_edges("ABC"), "A ->", "C ->"]), min_size=1), st.data())
def test_the_rank_test_agrees_with_slopes_of_the_matrix_exponential(edges, data):
    edges = sorted(edges)
    species = sorted(set("".join(edges)) & set("ABC"))
    measured = data.draw(st.lists(st.sampled_from(species), min_size=1, unique=True))

    def outputs(x):
        matrix = np.zeros((len(species), len(species)), complex)
        for edge, rate in zip(edges, x, strict=False):
            for name, sign in ((edge[0], -1), (edge[-1], 1)):
                if name in species:
                    matrix[species.index(name), species.index(edge[0])] += sign * rate
        rows = [species.index(name) for name in measured]
        return np.concatenate([(expm(matrix * time) @ x[len(edges) :])[rows] for time in np.linspace(0, 3, 12)])

    x = np.random.default_rng(1).uniform(0.2, 2, len(edges) + len(species))
    slopes = np.column_stack([outputs(x + 1e-20j * step).imag * 1e20 for step in np.eye(len(x))])
    _, sizes, directions = np.linalg.svd(slopes)
    blind = directions[np.count_nonzero(sizes > 1e-12 * max(sizes[0], 1)) :, : len(edges)]
    expected = np.linalg.norm(blind, axis=0) < 1e-5
    assert identifiability(edges, degree=0, measured=measured)["polynomial"].tolist() == expected.tolist()


@pytest.mark.parametrize("size", [2, 3, 4, 5])
def test_the_number_of_trees_is_cayleys(size):
    edges = allowed_edges("ABCDE"[:size])
    trees = candidate_trees(["-> B", *edges])
    assert len({frozenset(tree) for tree in trees}) == len(trees) == size ** (size - 2)
    assert all(identifiability(tree)["pointwise"].all() and len(tree) == size for tree in trees)
    assert len(candidate_trees(edges)) == size ** (size - 1)


def test_too_many_trees_or_none_are_refused():
    with pytest.raises(iso.InputError, match="allow fewer edges"):
        candidate_trees(allowed_edges([f"S{number}" for number in range(40)]))
    with pytest.raises(iso.InputError, match="from A to C"):
        candidate_trees(["A -> B", "C -> B"])


def ranked(seed, noise, **options):
    network = random_network(4, seed=seed)
    forward = [f"X{a} -> X{b}" for b in range(2, 5) for a in range(1, b)]
    return network, rank_trees(["-> X1", *forward], network.measure(TIMES, noise, seed=seed), **options)


@pytest.mark.parametrize("seed", range(4))
def test_clean_data_single_out_the_true_tree(seed):
    network, ranking = ranked(seed, 0)
    assert ranking.plausible == [network.edges]
    assert ranking.support()["certain"].sum() == len(network.edges)
    assert network.error(ranking.best) < 1e-4


def test_noisy_data_leave_several_trees_with_the_true_one_among_them():
    results = [ranked(seed, 0.1) for seed in range(12)]
    assert sum(network.edges in ranking.plausible for network, ranking in results) >= 11
    assert np.median([len(ranking.plausible) for _, ranking in results]) > 1
    assert "cannot tell" in repr(results[0][1])
    assert results[0][1].plot().axes


def test_an_executor_gives_the_same_ranking():
    with ThreadPoolExecutor(2) as pool:
        assert ranked(0, 0.1, executor=pool)[1].table.equals(ranked(0, 0.1)[1].table)
