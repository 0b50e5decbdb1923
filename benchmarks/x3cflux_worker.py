"""Times x3cflux on one FluxML configuration. It is AGPL, so it runs in its own environment and process.

Usage: x3cflux_worker.py FILE CONFIGURATION OUTPUT.json
"""

import json
import sys
from pathlib import Path

from timing import best_seconds

import x3cflux  # isort: skip

path, configuration, output = sys.argv[1:]


def first_result():
    simulator = x3cflux.create_simulator_from_fml(path, configuration)
    return simulator, simulator.compute_measurements(simulator.initial_parameters)


simulator, (spectra, _) = first_result()
start = simulator.initial_parameters
keys = [
    (name, float("inf") if time < 0 else time)
    for name, times in zip(simulator.measurement_names[0], simulator.measurement_time_stamps, strict=True)
    for time in times
]
stationary = keys[0][1] == float("inf")
result = {
    "first": best_seconds(first_result, 5),
    "forward": best_seconds(lambda: simulator.compute_measurements(start), 200 if stationary else 5),
    "jacobian": best_seconds(lambda: simulator.compute_jacobian(start), 20 if stationary else 2),
    "spectra": [[*key, spectrum.tolist()] for key, spectrum in zip(keys, spectra, strict=True)],
}
Path(output).write_text(json.dumps(result))
