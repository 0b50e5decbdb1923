"""Running blocks of replicates: here, on threads, or on any executor."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyisossa._engines.dsa_driver import LateProgress
from pyisossa._engines.interface import Settings
from pyisossa._kernels import Floats, Status, Words, core

POLL_SECONDS = 0.1
JOBS_AHEAD = 64  # on an executor of unknown size; it bounds the results that wait their turn


class Task(NamedTuple):
    """What the jobs of one run share, as plain arrays that can go to another process."""

    words: Words
    numbers: Floats
    registers: Floats
    peaks: Floats
    molecules: NDArray[np.int64]
    sliced: bool
    key: NDArray[np.int64]
    omega: float
    sample_times: Floats
    sample_rows: Words
    shape: tuple[int, int]


class Outcome(NamedTuple):
    status: int
    culprit: int
    time: float
    events: int
    blocks: NDArray[np.int64]
    sums: Floats  # (block, mean or variance, time, column), summed over each row's samples


def run_job(task: Task, blocks: NDArray[np.int64], on_pause: Callable[[float], None] | None = None) -> Outcome:
    """`on_pause` is told, every few hundredths of a second, how many blocks' worth of work has been added."""
    words, numbers = (np.require(array, requirements=["WRITEABLE", "ALIGNED"]) for array in (task.words, task.numbers))
    horizon = task.sample_times[-1]
    sums = np.zeros((len(blocks), 2, *task.shape))
    told = 0.0
    handle = core.ssa_open(
        words,
        numbers,
        task.registers,
        task.peaks,
        task.molecules.T,
        blocks.T,
        task.sliced,
        task.key,
        task.omega,
        horizon,
    )
    try:
        while True:
            status, culprit, time, events = core.ssa_advance(handle, task.sample_times, task.sample_rows, sums.T)
            done = len(blocks) * (time / horizon if horizon else 1)
            if on_pause is not None:
                on_pause(done - told)
                told = done
            if status != Status.PAUSED:
                return Outcome(status, culprit, time, events, blocks, sums)
    finally:
        core.ssa_close(handle)


class _Watch:
    """Collects the progress of a run's jobs, and stops those on threads when the run is abandoned."""

    def __init__(self, progress: LateProgress) -> None:
        self._progress = progress
        self._lock = threading.Lock()
        self._done = 0.0
        self._abandoned = False

    def add(self, blocks: float) -> None:
        if self._abandoned:
            raise CancelledError
        with self._lock:
            self._done += blocks

    def show(self, blocks: float = 0.0) -> None:
        self.add(blocks)
        self._progress.reach(self._done)

    def abandon(self) -> None:
        self._abandoned = True


def run_jobs(
    task: Task, groups: Iterable[NDArray[np.int64]], n_blocks: int, settings: Settings
) -> Generator[Outcome, None, None]:
    """Each group's outcome, in their order."""
    with ExitStack() as stack:
        watch = _Watch(stack.enter_context(LateProgress(n_blocks, "SSA", settings.progress)))
        executor, ahead = settings.executor, JOBS_AHEAD
        if executor is None and min(settings.workers, n_blocks) == 1:
            yield from (run_job(task, blocks, watch.show) for blocks in groups)
            return
        if executor is None:
            executor, ahead = stack.enter_context(ThreadPoolExecutor(settings.workers)), 2 * settings.workers
        on_threads = isinstance(executor, ThreadPoolExecutor)
        waiting: deque[Any] = deque()
        stack.callback(lambda: [future.cancel() for future in waiting])
        stack.callback(watch.abandon)
        submitted = (executor.submit(run_job, task, blocks, watch.add if on_threads else None) for blocks in groups)
        for future in islice(submitted, ahead):
            waiting.append(future)
        while waiting:
            try:
                outcome = waiting[0].result(POLL_SECONDS)
            except TimeoutError:
                if waiting[0].done():  # just now, or the job's own error
                    waiting[0].result()
                watch.show()
                continue
            waiting.popleft()
            waiting.extend(islice(submitted, 1))
            watch.show(0 if on_threads else len(outcome.blocks))
            yield outcome
