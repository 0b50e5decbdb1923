"""How often the default 95% intervals and bands hold the truth, over 200 synthetic repeats of three studies."""

import math
import time

import timing  # isort: skip
import numpy as np

import pyisossa as iso

REPEATS = 200
SAMPLED = iso.examples.PPP_TIMES
KINETIC = iso.examples.ppp_model()
TRACER = iso.examples.ppp_tracer()


def study(model, times, free, fraction_sd, concentration_sd=None):
    """A problem whose data are exact, and whose start is the truth."""
    table = iso.simulate(model, TRACER, times, rtol=1e-9).table()
    table["sd"] = table["kind"].map({"fraction": fraction_sd, "concentration": concentration_sd})
    table = table[table["sd"].notna() & (table["mass"].fillna(0) <= 3)]
    return iso.Problem(model, iso.Experiment(TRACER, table), free=free)


def balanced_model():
    """The same network in a steady state, with a flux close to its bound."""
    keys = KINETIC.to_dict()
    reactions = {name: reaction["equation"] for name, reaction in keys["reactions"].items()}
    exchanges = {f"{name}.exchange": 0.5 for name, equation in reactions.items() if "<=>" in equation}
    fluxes = {"g6pd": 0.6, "r5p_out": 0.02} | exchanges
    return iso.Model(
        reactions=reactions, pools=keys["pools"], external=["GLU"], constraints=["uptake = 1"], fluxes=fluxes
    )


def coverage(problem, times):
    """For each parameter, and each flux at each time, the share of repeats whose interval holds it."""
    truth, table = problem.start, problem.predict()
    fluxes = problem.fluxes(truth, times).T.ravel()
    in_intervals, in_bands = [], []
    for repeat in range(REPEATS):
        random = np.random.default_rng(repeat)
        noisy = problem.with_measured(random.normal(table["value"], table["sd"]))
        fit = noisy.fit(start=truth * random.uniform(0.7, 1.4, len(truth)), progress=False)
        intervals = fit.intervals(names=problem.names, workers=1, progress=False)
        bands = fit.flux_bands(times)
        in_intervals.append((intervals["lower"] <= truth) & (truth <= intervals["upper"]))
        in_bands.append((bands["lower"] <= fluxes) & (fluxes <= bands["upper"]))
    fitted = (bands["upper"] > bands["lower"]).to_numpy()
    return np.mean(in_intervals, axis=0), np.mean(in_bands, axis=0)[fitted]


def rows():
    constants = [name for name in KINETIC.own_parameters if name != "k1"]
    steady = balanced_model()
    studies = {
        "Paper's case, 6 constants": (
            study(KINETIC, SAMPLED, ["k2f", "k3f", "k6", "k10f", "k13", "k14"], 0.05),
            SAMPLED,
        ),
        "Paper's case, 23 constants": (study(KINETIC, SAMPLED, constants, 0.01, 0.05), SAMPLED),
        "Stationary, 11 fluxes, one near 0": (study(steady, [math.inf], steady.free_fluxes, 0.004), [math.inf]),
    }
    for name, (problem, times) in studies.items():
        begun = time.perf_counter()
        shares = coverage(problem, times)
        seconds = f"{time.perf_counter() - begun:.0f} s"
        for kind, share in zip(("parameters", "flux bands"), shares, strict=True):
            yield (
                f"{name}: {kind}",
                f"{share.mean():.1%}",
                f"{share.min():.1%} to {share.max():.1%}",
                "91% to 99%",
                seconds,
            )


if __name__ == "__main__":
    timing.print_table(["Work", "Coverage", "Least and most of any one", "Target", "Time"], rows())
