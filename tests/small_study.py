"""A study small enough to solve by hand, as the files that a user would write.

S.x feeds the pool A, whose size is 2. At a flux of v, the labelled share of A is 1 - exp(-v t / 2).
"""

import math

FLUX = 3.0
REACTIONS = "id,equation\nfeed,S.x (ab) -> A (ab)\ndrain,A (ab) -> P.x (ab)\n"
PROBLEM = """\
data = "data.csv"
free = ["feed"]

[model]
file = "reactions.csv"
pools = { A = 2 }
fluxes = { feed = 1 }

[experiments.first]
tracer = { S.x = "U-13C" }
"""


def measurements(flux=FLUX):
    rows = [f"A,{time},2,{1 - math.exp(-flux * time / 2):.6f},0.01\n" for time in (0.25, 0.5, 1, 2)]
    return "species,time,mass,value,sd\n" + "".join(rows)


def write_study(folder, problem=PROBLEM, **files):
    """The path of the problem file. Keywords name CSV files, without their ending."""
    for name, content in ({"reactions": REACTIONS, "data": measurements()} | files).items():
        (folder / f"{name}.csv").write_text(content, "utf-8")
    (folder / "study.toml").write_text(problem, "utf-8")
    return folder / "study.toml"
