"""A small study whose feed follows any formula of time, to be fitted with splines."""

import numpy as np

import pyisossa as iso

EQUATIONS = {
    "feed": "GLC (abcdef) -> PYR (cba) + PYR (def)",
    "dilute": "U (abc) -> PYR (abc)",
    "ldh": "PYR (abc) <=> LAC (abc)",
    "pdh": "PYR (abc) -> AC (bc)",
    "use": "AC (ab) ->",
    "export": "LAC (abc) ->",
}
CONSTANTS = {"dilute": 0.5, "ldh": [2, 0.5], "pdh": 0.5, "use": 1, "export": 0.5}
NETWORK = iso.Model(reactions=EQUATIONS, pools={"PYR": 5 / 3, "LAC": 10 / 3, "AC": 5 / 6}, external=["GLC", "U"])
TRACER = iso.Tracer({"GLC": "U-13C"}, switches={10: {"GLC": "1-13C"}})
FEEDS = {
    "constant": "1",
    "ramp": "1 + 0.05 * t",
    "step": "1 + step(t - 8.5)",
    "bump": "1 + exp(-((t - 12) / 2)^2)",
    "wave": "1 + 0.5 * sin(t)",
}
CHECKED_TIMES = np.linspace(0.5, 20, 40)
CHECKED_FLUXES = ["feed", "ldh", "pdh"]


def feed_study(shape, seed, samples=20):
    """An experiment with errors of 0.01 in fractions and 3% in concentrations, and the true fluxes."""
    reactions = {name: {"equation": EQUATIONS[name], "mass_action": value} for name, value in CONSTANTS.items()}
    model = NETWORK.replace(reactions=reactions | {"feed": {"equation": EQUATIONS["feed"], "rate": FEEDS[shape]}})
    table = iso.simulate(model, TRACER, np.linspace(0, 20, samples + 1)[1:]).table().query("kind != 'rate'")
    sd = np.where(table["kind"] == "fraction", 0.01, 0.03 * table["value"])
    table = table.assign(sd=sd, value=np.random.default_rng(seed).normal(table["value"], sd))
    return iso.Experiment(TRACER, table), iso.simulate(model, TRACER, CHECKED_TIMES).flux()


def share_in_bands(fit, truth):
    bands = fit.flux_bands(CHECKED_TIMES, reactions=CHECKED_FLUXES)
    true = [truth.at[time, reaction] for time, reaction in zip(bands["time"], bands["reaction"], strict=True)]
    return ((bands["lower"] <= true) & (bands["upper"] >= true)).mean()
