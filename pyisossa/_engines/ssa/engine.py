"""The SSA as an engine: survey the run, refuse it or share it out, and combine the blocks."""

from collections.abc import Sequence
from contextlib import closing

import numpy as np

from pyisossa._engines.dsa_driver import failure, starting_registers
from pyisossa._engines.interface import Settings, Solution
from pyisossa._engines.probe import Probe
from pyisossa._engines.ssa.jobs import Task, run_jobs
from pyisossa._engines.ssa.plan import SsaPlan
from pyisossa._engines.ssa.replicates import Blocks, Ensemble
from pyisossa._engines.ssa.survey import check, room_and_reserve, survey
from pyisossa._kernels import Floats, Status
from pyisossa._model.system import System, cached

SMOOTHING_SAMPLES = 32
# Blocks in one job share the work of the clock, as long as their pools and results stay small.
MAX_BLOCKS_A_JOB = 16
SMALL_JOB_BYTES = 2**25
EVENTS_A_JOB = 10_000  # about what starting one costs


class SsaEngine:
    def __init__(self, system: System, probes: Sequence[Probe], times: Floats, settings: Settings) -> None:
        self._system = system
        self._settings = settings
        self._exponential = exponential = settings.intervals == "exponential"
        self._plan = cached(
            system.compiled, ("ssa", exponential, *probes), lambda: SsaPlan(system, probes, exponential)
        )
        self._shape = (len(times), self._plan.n_columns)
        self._blocks = Blocks(settings, self._plan.fits_a_word)
        self._key = np.random.SeedSequence(settings.seed).generate_state(3, np.uint64).view(np.int64)
        # A window is centred on its time, so near t = 0 it narrows.
        self._samples = SMOOTHING_SAMPLES if settings.smoothing else 1
        offsets = (np.arange(self._samples) + 0.5) / self._samples - 0.5
        sample_times = (times[:, None] + np.minimum(settings.smoothing, 2 * times)[:, None] * offsets).ravel()
        order = np.argsort(sample_times, kind="stable")
        self._sample_times = sample_times[order]
        self._sample_rows = (order // self._samples + 1).astype(np.int32)

    def solve(self, parameters: Floats) -> Solution:
        system, plan, settings, blocks = self._system, self._plan, self._settings, self._blocks
        registers = starting_registers(system, parameters)
        found = survey(system, plan, registers, self._sample_times[-1], settings)
        pool_bytes = len(system.sources) * float(found.fullest @ self._molecule_bytes())
        least = found._replace(events=max(found.events, EVENTS_A_JOB))
        check(system, plan, least, settings.omega, blocks.count * len(system.sources), pool_bytes)
        task = Task(
            plan.words,
            plan.numbers,
            registers,
            found.peaks,
            room_and_reserve(plan, found, self._exponential),
            blocks.sliced,
            self._key,
            settings.omega,
            self._sample_times,
            self._sample_rows,
            self._shape,
        )
        ensemble = Ensemble(self._shape)
        work: dict[str, int] = {}
        with closing(run_jobs(task, blocks.groups(self._blocks_a_job(pool_bytes)), blocks.count, settings)) as outcomes:
            for outcome in outcomes:
                if outcome.status != Status.FINISHED:
                    raise failure(system, "SSA", outcome.status, outcome.time, outcome.culprit)
                work.setdefault("events", outcome.events)
                for (_, replicates), sums in zip(outcome.blocks.tolist(), outcome.sums, strict=True):
                    ensemble.add(replicates, *sums / self._samples)
        standard_error = ensemble.standard_error(plan.first_columns, self._samples > 1)
        return Solution(ensemble.mean, standard_error=standard_error, work=work)

    def _molecule_bytes(self) -> Floats:
        """The memory of one molecule of each pool, in the blocks that run together."""
        bits = self._plan.bits
        blocks = self._blocks
        words = blocks.together * 4 * -(-bits * blocks.width // 4) if blocks.sliced else bits > 0
        return 8 * words.astype(np.float64)

    def _blocks_a_job(self, pool_bytes: float) -> int:
        together = self._blocks.together
        if self._exponential or self._settings.executor is not None:
            return together
        affordable = SMALL_JOB_BYTES // (pool_bytes + together * 16 * self._shape[0] * self._shape[1] + 1)
        fair_share = -(-self._blocks.count // (together * self._settings.workers))
        return together * max(1, min(MAX_BLOCKS_A_JOB // together, int(affordable), fair_share))
