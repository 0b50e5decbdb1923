"""Rates that change over time in first-order networks, and the genes behind them, after Astola et al.

For time courses of concentrations, with no tracer.
"""

from pyisossa.linear.fitting import fit_rates
from pyisossa.linear.gene_sets import GeneSetComparison, compare_gene_sets
from pyisossa.linear.genes import GeneRanking, rank_genes
from pyisossa.linear.network import allowed_edges
from pyisossa.linear.rates import Rates
from pyisossa.linear.structure import identifiability
from pyisossa.linear.synthetic import KnownNetwork, random_network
from pyisossa.linear.trees import TreeRanking, candidate_trees, rank_trees

__all__ = [
    "GeneRanking",
    "GeneSetComparison",
    "KnownNetwork",
    "Rates",
    "TreeRanking",
    "allowed_edges",
    "candidate_trees",
    "compare_gene_sets",
    "fit_rates",
    "identifiability",
    "random_network",
    "rank_genes",
    "rank_trees",
]
