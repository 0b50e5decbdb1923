"""How much of the true flux curves the default spline bands hold, on a network that the defaults were not chosen on."""

from timing import print_table  # isort: skip

import time

import numpy as np
from changing_feed import FEEDS, NETWORK, feed_study, share_in_bands

import pyisossa as iso

REPEATS = 20


def cell(shape, samples, splines):
    results = []
    for seed in range(REPEATS):
        experiment, truth = feed_study(shape, seed, samples)
        begun = time.perf_counter()
        fit = iso.Problem(NETWORK, experiment, splines=splines).fit(progress=False)
        results.append((time.perf_counter() - begun, fit.problem.spline_intervals, share_in_bands(fit, truth)))
    seconds, intervals, shares = np.transpose(results)
    return f"{shares.mean():.0%} ({np.median(intervals):.0f} intervals, {np.median(seconds):.2f} s)"


if __name__ == "__main__":
    designs = {
        "20 samples": (20, iso.Splines()),
        "5 samples": (5, iso.Splines()),
        "20 samples, `knots=3`": (20, iso.Splines(knots=3)),
    }
    print_table(["Feed", *designs], ((shape, *(cell(shape, *each) for each in designs.values())) for shape in FEEDS))
