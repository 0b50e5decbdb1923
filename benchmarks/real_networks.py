"""The EMU engine beside x3cflux, on one core, at an error no larger than x3cflux's own."""

from timing import ROOT, best_seconds, data_folder, print_table  # isort: skip

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from studies import FLUXML_CASES, fluxml_error, fluxml_reference

import pyisossa as iso

TOLERANCES = (1e-6, 5e-7, 2e-7, 1e-7, 5e-8, 2e-8, 1e-8, 1e-9, 1e-10)


def peer_python():
    """The interpreter in PYISOSSA_X3CFLUX, or in an environment made here with micromamba."""
    environment = ROOT / "build" / "x3cflux"
    python = Path(os.environ.get("PYISOSSA_X3CFLUX", environment / "bin" / "python"))
    try:
        if not python.exists():
            print(f"Making an environment for x3cflux in {environment}", flush=True)
            packages = ["python=3.11", "cyipopt", "libblas=*=*openblas", "pip"]
            subprocess.run(
                ["micromamba", "create", "-qy", "-p", environment, "-c", "conda-forge", *packages], check=True
            )
            subprocess.run([python, "-m", "pip", "install", "-q", "x3cflux"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError) as error:
        shutil.rmtree(environment, ignore_errors=True)
        print(f"x3cflux is skipped: its environment could not be made ({error}).")
        return None
    return python


def run_peer(python, data, name, configuration):
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "times.json"
        arguments = [
            Path(__file__).with_name("x3cflux_worker.py"),
            data / "fluxml" / f"{name}.fml",
            configuration,
            output,
        ]
        subprocess.run([python, *arguments], check=True, capture_output=True)
        result = json.loads(output.read_text())
    expected = fluxml_reference(data, name, configuration).groupby(["id", "time"]).agg(list)
    result["error"] = max(
        abs(value - reference)
        for group, time, values in result["spectra"]
        for value, reference in zip(values, expected[group, time], strict=True)
    )
    return result


def measure(data, name, configuration, peer):
    path = data / "fluxml" / f"{name}.fml"
    for rtol in TOLERANCES:
        problem = iso.read_fluxml(path, configuration, rtol=rtol)
        error = fluxml_error(problem.predict(), data, name, configuration)
        if peer is None or error <= max(peer["error"], 1e-12):  # the reference values are good to 1e-12
            break

    def first_result():
        fresh = iso.read_fluxml(path, configuration, rtol=rtol)
        fresh.residuals(fresh.start)

    ours = {
        "forward": best_seconds(lambda: problem.residuals(problem.start), 200),
        "jacobian": best_seconds(lambda: problem.jacobian(problem.start), 10),
        "first": best_seconds(first_result, 5),
    }
    cells = [
        f"{1e3 * seconds:.3g}" + (f" / {1e3 * peer[key]:.4g} = **{peer[key] / seconds:.3g}×**" if peer else "")
        for key, seconds in ours.items()
    ]
    return f"`{name}`, `{configuration}`", *cells, f"{error:.0e}" + (f" / {peer['error']:.0e}" if peer else "")


if __name__ == "__main__" and (data := data_folder()):
    python = peer_python()
    print_table(
        ["Ours / x3cflux, ms", "Forward", "Jacobian", "File to first result", "Largest error"],
        (measure(data, *case, python and run_peer(python, data, *case)) for case in FLUXML_CASES),
    )
    print("\nTargets: INST 10× forward and 30× Jacobian; stationary 2× and 10×; first result 1×.")
