"""The public Problem: an objective that can be fitted."""

from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

from pyisossa._fitting.jobs import JobOptions
from pyisossa._problem.objective import Objective

if TYPE_CHECKING:
    from pyisossa._fitting.fit import Fit


class Problem(Objective):
    __doc__ = Objective.__doc__

    def fit(
        self,
        starts: int = 1,
        seed: int = 0,
        *,
        start: Any = None,
        estimate_sd: bool = False,
        tolerance: float = 1e-6,
        max_iterations: int = 1000,
        **options: Unpack[JobOptions],
    ) -> "Fit":
        """Minimise the weighted sum of squares within the bounds and constraints.

        Parameters
        ----------
        starts : how many searches to run. The first begins at `start`, the others at random points around it.
        seed : fixes the random starts, and later the fit's bootstrap and posterior samples.
        start : values by name, or an array in the order of `names`; by default the model's values.
        estimate_sd : take the standard deviations as known only up to a common factor, which the residuals give.
        tolerance : a search ends when an iteration lowers the sum of squares by less than this share of it.
        max_iterations : the most Jacobians for one search. `Fit.converged` says whether they were enough.
        workers : local threads for the starts; by default one for each processor.
        executor : any `concurrent.futures.Executor`, in place of the threads. The result is the same.
        checkpoint : a file that records each finished start, from which a later process can resume.
            Without one, repeating an interrupted call on the same problem resumes it.
        progress : whether a long fit shows a progress bar.

        If spline knots are left open, they are chosen here, and `fit.problem` has them.
        Raises SolverError if no start can be simulated.
        """
        from pyisossa._fitting.knots import fit_with_chosen_knots
        from pyisossa._fitting.search import fit_objective

        search = partial(
            fit_objective,
            starts=starts,
            seed=seed,
            estimate_sd=estimate_sd,
            tolerance=tolerance,
            max_iterations=max_iterations,
            **options,
        )
        return fit_with_chosen_knots(self, search, start) if self.chooses_knots else search(self, start=start)
