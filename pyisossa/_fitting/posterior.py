"""Posterior sampling with emcee.

With the SSA, every proposal is simulated with a new seed and a walker keeps the likelihood with which it arrived.
That is pseudo-marginal sampling: it draws exactly from the posterior in which the simulation's noise is added to the
measurements' own. Replicates are raised first, until that noise is small enough for the walkers not to stick.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pyisossa._errors import InputError, SolverError
from pyisossa._fitting.descent import Evaluator
from pyisossa._fitting.estimate import Estimate
from pyisossa._fitting.noise import quietened, reseeded
from pyisossa._fitting.profile import FAR
from pyisossa._kernels import Floats

BLOCK = 200  # steps in one job
QUIET = 1.5  # the scatter of the SSA's sum of squares, which is twice that of the log-likelihood
CORRELATION_TIMES = 50  # that a chain must last, as emcee's manual advises
MOST_R_HAT = 1.05


def _emcee() -> Any:
    try:
        import emcee
    except ImportError:
        raise InputError("posterior sampling needs emcee: pip install 'pyisossa[sampling]'") from None
    return emcee


class Sampler:
    """The job that advances one ensemble of walkers by a block of steps.

    The prior is flat in the optimiser's coordinates, inside the feasible region and within FAR times each
    parameter's size: so flat in the logarithm of a positive parameter, down to where the data cannot tell it from 0.
    """

    def __init__(self, estimate: Estimate, walkers: int | None, seed: int) -> None:
        _emcee()
        self._problem = quietened(estimate.problem, estimate.x, QUIET * estimate.sd**2)
        self._region, self._seed = estimate.region, seed
        self._chart = self._region.chart(estimate.x, estimate.jacobian, estimate.sd)
        self._moving = np.flatnonzero(estimate.scale)
        size = len(self._moving)
        self.walkers = max(2 * size + 2, 16) if walkers is None else walkers
        if not size or self.walkers < max(2 * size, 4):
            raise InputError(f"sampling needs a free parameter, and {max(2 * size, 4)} walkers or more")
        self.thinning = next(thinning for thinning in (50, 20, 10, 5, 2, 1) if thinning <= size)
        self._reach = FAR * np.maximum(np.abs(estimate.x), self._region.typical)
        # With an unknown error scale, integrating it out turns the normal likelihood into a power of the cost.
        self._power = (estimate.dof + size) / 2 if estimate.estimate_sd else None
        axes, lengths, _ = np.linalg.svd(estimate.root / self._chart.scale[:, None], full_matrices=False)
        self._spread = axes * np.minimum(lengths, 0.3)

    def points(self, positions: Floats) -> Floats:
        steps = np.zeros((*positions.shape[:-1], len(self._chart.x)))
        steps[..., self._moving] = positions
        return self._chart.point(steps)

    def _log_posterior(self, position: Floats, random: np.random.Generator) -> float:
        x = self.points(position)
        if not self._region.contains(x) or (np.abs(x) > self._reach).any():
            return -math.inf
        cost = Evaluator().point(reseeded(self._problem, random), x).cost
        return -cost / 2 if self._power is None else -self._power * math.log(cost + 1e-300)

    def _first_position(self, random: np.random.Generator) -> Floats:
        for attempt in range(60):
            x = self._chart.point(0.7**attempt * self._spread @ random.standard_normal(self._spread.shape[1]))
            for _ in range(20):  # mirrored, since walkers that all lay on a constraint could never leave it
                x = 2 * self._region.entered(x) - x
            position = self._chart.step_to(self._region.entered(x))[self._moving]
            # A walker that began far off a curved valley would take the whole run to find it.
            if self._log_posterior(position, random) > self._log_posterior(0 * position, random) - 5 - 2 * len(x):
                return position
        raise SolverError("no point near the best fit can be simulated, so sampling cannot begin")

    def __call__(self, task: dict[str, Any]) -> dict[str, Any]:
        emcee = _emcee()
        random = np.random.default_rng([self._seed, task["ensemble"], task["block"]])
        if task["positions"] is None:
            positions, log_posterior = np.array([self._first_position(random) for _ in range(self.walkers)]), None
        else:
            positions, log_posterior = np.array(task["positions"]), np.array(task["log_posterior"])
        moves = [(emcee.moves.DEMove(), 0.7), (emcee.moves.StretchMove(), 0.3)]
        sampler = emcee.EnsembleSampler(*positions.shape, self._log_posterior, moves=moves, args=[random])
        generator = np.random.RandomState(int(random.integers(2**32))).get_state()
        state = emcee.State(positions, log_prob=log_posterior, random_state=generator)
        state = sampler.run_mcmc(state, BLOCK // self.thinning, thin_by=self.thinning, skip_initial_state_check=True)
        return {"chain": sampler.get_chain().tolist(), "log_posterior": state.log_prob.tolist()}

    def run(
        self, advance: Callable[[Sequence[Any]], list[Any]], ensembles: int, max_steps: int
    ) -> tuple[Floats, pd.DataFrame]:
        """The second half of the chains as (sample, parameter), once they pass the checks or reach `max_steps`."""
        states: list[dict[str, Any]] = [{"positions": None}] * ensembles
        blocks = []
        for block in range(math.ceil(max_steps / BLOCK)):
            results = advance([state | {"ensemble": number, "block": block} for number, state in enumerate(states)])
            states = [{"positions": each["chain"][-1], "log_posterior": each["log_posterior"]} for each in results]
            blocks.append(np.concatenate([each["chain"] for each in results], axis=1))
            if block % (1 + block // 10) == 0 or (block + 1) * BLOCK >= max_steps:
                chain = np.concatenate(blocks)
                chain = chain[len(chain) // 2 :]
                checks = convergence(chain, self.thinning)
                if checks["converged"].all():
                    break
        checks.index = pd.Index([self._problem.names[number] for number in self._moving], name="parameter")
        return self.points(chain.reshape(-1, chain.shape[-1])), checks


def convergence(chain: Floats, thinning: int) -> pd.DataFrame:
    """Checks on the second half of a run, given as (step, walker, parameter)."""
    steps, walkers, _ = chain.shape
    with np.errstate(invalid="ignore", divide="ignore"):  # a walker that never moved gives NaN, which fails
        times = np.maximum(_emcee().autocorr.integrated_time(chain, tol=0), 1.0)
        halves = np.concatenate([chain[: steps // 2], chain[steps - steps // 2 :]], axis=1)
        within = halves.var(axis=0, ddof=1).mean(axis=0)
        r_hat = np.sqrt(1 - 1 / len(halves) + halves.mean(axis=0).var(axis=0, ddof=1) / within)
    columns = {"correlation_time": times * thinning, "effective_samples": steps * walkers / times, "r_hat": r_hat}
    return pd.DataFrame(columns | {"converged": (2 * steps >= CORRELATION_TIMES * times) & (r_hat < MOST_R_HAT)})
