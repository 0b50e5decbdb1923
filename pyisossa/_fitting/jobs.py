"""Runs independent jobs on threads or on any executor, and keeps what has finished."""

import hashlib
import json
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypedDict

from pyisossa._errors import InputError
from pyisossa._fitting.interface import check_count
from pyisossa._progress import progress_bar

HEADER = b'{"format": "pyisossa checkpoint", "version": 1}\n'

_this_thread = threading.local()


class JobOptions(TypedDict, total=False):
    """The keywords of every call that runs jobs; `Runner` describes them."""

    workers: int | None
    executor: Executor | None
    checkpoint: str | os.PathLike[str] | None
    progress: bool


def stop_if_cancelled() -> None:
    """Ends a job on one of our own threads soon after its run has been interrupted."""
    cancelled = getattr(_this_thread, "cancelled", None)
    if cancelled is not None and cancelled.is_set():
        raise CancelledError


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, which the controller must see)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class _SerialAlgebra:
    """Keeps BLAS on one thread while any job runs: on these small matrices its threads only get in the way."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit = _libraries().limit(limits=1, user_api="blas")
                # threadpoolctl ignores all other threads until the one that set a limit has left a `with` block.
                with _libraries().limit(limits=1, user_api="blas"):
                    pass
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                with self._limit:  # restores the original limits
                    pass


serial_algebra = _SerialAlgebra()


def _perform(job: Callable[[Any], Any], task: Any) -> Any:
    with serial_algebra:
        return job(task)


def digest(*parts: Any) -> str:
    """A name for plain data and arrays."""
    return hashlib.sha256(json.dumps(parts, default=lambda array: array.tolist()).encode()).hexdigest()[:32]


@contextmanager
def _journal(path: str | os.PathLike[str] | None, finished: dict[str, Any]) -> Iterator[Callable[[str, Any], None]]:
    """Reads a checkpoint's results into `finished`, and gives the function that records another in both."""
    if path is None:
        yield finished.__setitem__
        return
    with ExitStack() as stack:
        try:
            file = stack.enter_context(Path(path).open("a+b"))
        except OSError as error:
            raise InputError(f"cannot use {path} as a checkpoint: {error.strerror}") from None
        file.seek(0)
        if file.readline(len(HEADER)) not in (HEADER, b""):
            raise InputError(f"{path} is not a checkpoint; name a new file")
        saved = {}
        line = b"\n"
        for line in file:
            try:
                key, result = json.loads(line)
            except (ValueError, TypeError):
                continue  # cut short by a crash, so that job runs again
            saved[key] = result
        file.write(HEADER if not file.tell() else b"" if line.endswith(b"\n") else b"\n")

        def record(key: str, result: Any) -> None:
            finished[key] = result
            file.write(json.dumps([key, result]).encode() + b"\n")
            file.flush()

        for key in finished.keys() - saved.keys():
            record(key, finished[key])
        finished.update(saved)
        yield record


@dataclass(frozen=True, kw_only=True)
class Runner:
    """Where jobs run. Results do not depend on it.

    workers : local threads; by default one for each processor.
    executor : any `concurrent.futures.Executor`, in place of the threads. It is left running.
    checkpoint : a file that records each finished job, from which a later process can resume.
    progress : whether a long run shows a progress bar.
    """

    workers: int | None = None
    executor: Executor | None = None
    checkpoint: str | os.PathLike[str] | None = None
    progress: bool = True

    def __post_init__(self) -> None:
        if self.workers is not None:
            check_count("workers", self.workers, 1, 4096)
        if self.executor is not None and not isinstance(self.executor, Executor):
            raise InputError("executor must be a concurrent.futures.Executor; for dask, pass client.get_executor()")
        if not isinstance(self.checkpoint, str | os.PathLike | None):
            raise InputError(f"checkpoint must be the path of a file, not {self.checkpoint!r:.80}")

    @contextmanager
    def rounds(
        self, title: str, job: Callable[[Any], Any], total: int | None, context: str, finished: dict[str, Any]
    ) -> Iterator[Callable[[Sequence[Any]], list[Any]]]:
        """Gives a function that returns job(task) for each of some tasks, and may be called again with others.

        Tasks and results are plain data. `context` names everything besides the task on which a result depends.
        Jobs in `finished` are skipped, and the others are added to it as they end.
        """
        with _journal(self.checkpoint, finished) as record, progress_bar(total, title, self.progress) as bar:

            def finish(key: str, result: Any) -> None:
                record(key, result)
                bar.update()

            def run(tasks: Sequence[Any]) -> list[Any]:
                keys = [digest(title, context, task) for task in tasks]
                waiting = {key: task for key, task in zip(keys, tasks, strict=True) if key not in finished}
                bar.update(len(keys) - len(waiting))
                self._dispatch(job, waiting, finish)
                return [finished[key] for key in keys]

            yield run

    def run(
        self, title: str, job: Callable[[Any], Any], tasks: Sequence[Any], context: str, finished: dict[str, Any]
    ) -> list[Any]:
        """A single round."""
        with self.rounds(title, job, len(tasks), context, finished) as run:
            return run(tasks)

    def _dispatch(self, job: Callable[[Any], Any], tasks: dict[str, Any], finish: Callable[[str, Any], None]) -> None:
        available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        workers = min(self.workers or available, len(tasks))
        if self.executor is not None:
            _gather(self.executor, job, tasks, finish)
        elif workers <= 1:
            for key, task in tasks.items():
                finish(key, _perform(job, task))
        else:
            cancelled = threading.Event()
            with ThreadPoolExecutor(workers, "pyisossa", setattr, (_this_thread, "cancelled", cancelled)) as pool:
                try:
                    _gather(pool, job, tasks, finish)
                finally:
                    cancelled.set()


def _gather(
    executor: Executor, job: Callable[[Any], Any], tasks: dict[str, Any], finish: Callable[[str, Any], None]
) -> None:
    keys: dict[Future[Any], str] = {}
    ended: SimpleQueue[Future[Any]] = SimpleQueue()
    try:
        for key, task in tasks.items():
            future = executor.submit(_perform, job, task)
            keys[future] = key
            future.add_done_callback(ended.put)
        while keys:
            future = ended.get()
            finish(keys[future], future.result())
            del keys[future]
    finally:
        for future, key in keys.items():
            if not future.cancel() and future.done() and future.exception() is None:
                finish(key, future.result())
