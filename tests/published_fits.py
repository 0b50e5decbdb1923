"""What the tests and the benchmark of the published fits share."""

import numpy as np
from studies import acetate_problem

import pyisossa as iso

# Copeland et al. (doi 10.1101/2020.09.21.306464).
FIBROBLAST_FLUXES = {"GLUT": 514.2, "PDH": 102.2, "CS": 102.2, "PC": 18.8, "GLS": 37.8}


def acetate_with_published_initial_values(data, inhibited=("uptake", "sink")):
    """Only the constants are free. Several published initial values are round numbers, so probably at bounds."""
    problem = acetate_problem(data, inhibited)
    cultures = [iso.Experiment(e.tracer, e.table, name=e.name, parameters=e.parameters) for e in problem.experiments]
    return iso.Problem(problem.model, cultures, free=[name for name in problem.names if "[" not in name])


def three_times_off(problem, seed):
    """With seed 0 or 1, every parameter is a third of its value or three times it; otherwise anywhere between."""
    powers = np.random.default_rng(seed).uniform(-1, 1, len(problem.start))
    return problem.start * 3.0 ** (np.sign(powers) if seed < 2 else powers)
