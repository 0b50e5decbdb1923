"""Progress display for long runs."""

from typing import Any

QUIET_SECONDS = 2.0


def progress_bar(total: float | None, description: str, show: bool = True) -> Any:
    """A tqdm bar on standard error that appears only once a run has proved to be long."""
    from tqdm import tqdm

    layout = "{l_bar}{bar}| {elapsed}<{remaining}" if total else None
    return tqdm(total=total, desc=description, delay=QUIET_SECONDS, leave=False, disable=not show, bar_format=layout)
