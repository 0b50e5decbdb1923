"""What the benchmarks share. Import this first: it keeps linear algebra on one core."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))  # the studies and generated networks are those of the tests


def best_seconds(call: Callable[[], object], repeats: int = 5) -> float:
    """The shortest wall-clock time of several calls."""
    spans = []
    for _ in range(repeats):
        begun = time.perf_counter()
        call()
        spans.append(time.perf_counter() - begun)
    return min(spans)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n| {' | '.join(header)} |\n|{' --- |' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def data_folder() -> Path | None:
    """The folder of third-party models and measurements, or None after saying that it is missing."""
    folder = os.environ.get("PYISOSSA_DATA")
    if folder and Path(folder).is_dir():
        return Path(folder)
    print("Skipped: set PYISOSSA_DATA to the folder of third-party data.")
    return None
