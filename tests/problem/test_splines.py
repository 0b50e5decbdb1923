from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from changing_feed import NETWORK, feed_study, share_in_bands

import pyisossa as iso

TIMES = np.linspace(1, 40, 14)


def without_rates(model, **keys):
    equations = {name: reaction["equation"] for name, reaction in model.to_dict()["reactions"].items()}
    return iso.Model(reactions=equations, pools=dict(model.pools), external=model.external, **keys)


@pytest.mark.parametrize(("fraction_sd", "concentration_sd", "seed"), [(0.01, 0.05, 11), (0.05, 0.25, 12)])
def test_bands_hold_the_true_fluxes_without_any_rate_law(ppp, glucose, fraction_sd, concentration_sd, seed):
    experiment = iso.Experiment(glucose, iso.examples.ppp_measurements(fraction_sd, concentration_sd, seed))
    fit = iso.Problem(without_rates(ppp), [experiment], splines=iso.Splines()).fit()
    truth = iso.simulate(ppp, glucose, TIMES).flux()
    for reaction, band in fit.flux_bands(TIMES, reactions=["uptake", "g6pd"]).groupby("reaction"):
        true = truth[reaction].to_numpy()
        assert ((band["lower"] <= true) & (true <= band["upper"])).all()
        assert band["lower"].iloc[0] > true[0] / 2  # the control: half the true flux is ruled out
    run = iso.simulate(fit.model, glucose, np.linspace(0, 40, 200))
    assert run.concentration().to_numpy().min() > 0
    assert run.flux(direction="reverse").to_numpy().min() >= 0


@pytest.mark.parametrize("degree", range(4))
def test_a_ramp_in_one_flux_is_followed_and_known_fluxes_are_kept(degree):
    reactions = {
        "in": {"equation": "S (a) -> A (a)", "rate": "1 + 0.2 * t"},
        "dilute": {"equation": "U (a) -> A (a)", "rate": 1},
        "out": {"equation": "A (a) ->", "mass_action": 0.5},
    }
    model = iso.Model(reactions=reactions, pools={"A": 4}, external=["S", "U"])
    tracer = iso.Tracer({"S": "1"})
    table = iso.simulate(model, tracer, np.linspace(0.5, 10, 20)).table().query("kind != 'rate'").assign(sd=0.003)
    unknown = without_rates(model, constraints=["dilute = 1"])
    fit = iso.Problem(unknown, [iso.Experiment(tracer, table)], splines=iso.Splines(degree=degree, knots=5)).fit()
    fluxes = iso.simulate(fit.model, tracer, [3, 5, 7]).flux()
    np.testing.assert_allclose(fluxes["in"], [1.6, 2.0, 2.4], rtol=0.03)
    np.testing.assert_allclose(fluxes["dilute"], 1)


@pytest.mark.parametrize("constraints", [[], ["use >= 0.1"]])
def test_a_batch_culture_which_has_no_steady_flow(constraints):
    reactions = {
        "use": {"equation": "G (a) -> A (a)", "rate": "0.5 + 0.1 * t"},
        "make": {"equation": "A (a) -> P (a)", "mass_action": 1},
    }
    model = iso.Model(reactions=reactions, pools={"G": 10, "A": 0.5, "P": 0.1})
    tracer = iso.Tracer(initial={"G": "1"})
    table = iso.simulate(model, tracer, np.linspace(0.5, 6, 12)).table().query("kind != 'rate'").assign(sd=0.01)
    splines = iso.Splines(knots=np.int64(3), constraints=constraints)
    fit = iso.Problem(model, [iso.Experiment(tracer, table)], splines=splines).fit()
    np.testing.assert_allclose(fit.flux_bands([2, 4], reactions="use")["value"], [0.7, 0.9], rtol=0.03)


@pytest.mark.parametrize("shape", ["step", "bump", "wave"])
def test_the_default_knots_follow_a_change_that_few_knots_miss(shape):
    shares = []
    for seed in range(100, 104):
        experiment, truth = feed_study(shape, seed)
        fits = [iso.Problem(NETWORK, experiment, splines=each).fit() for each in (iso.Splines(), iso.Splines(knots=3))]
        shares.append([share_in_bands(fit, truth) for fit in fits])
    chosen, few = np.mean(shares, axis=0)
    assert chosen > 0.9
    assert few < 0.7


@pytest.mark.parametrize(("sd_share", "estimate_sd"), [(1, False), (0.2, False), (0.2, True), (5, True)])
def test_noise_is_not_taken_for_change_when_the_sd_are_wrong(sd_share, estimate_sd):
    experiment, _ = feed_study("constant", 100)
    table = experiment.table.assign(sd=experiment.table["sd"] * sd_share)
    problem = iso.Problem(NETWORK, iso.Experiment(experiment.tracer, table), splines=iso.Splines())
    assert problem.fit(estimate_sd=estimate_sd).summary()["spline intervals"] == 5


def test_a_fit_keeps_its_chosen_knots_and_a_problem_its_choice(tmp_path):
    problem = iso.Problem(NETWORK, feed_study("bump", 100)[0], splines=iso.Splines())
    fit = problem.fit(start={"PYR.pool": 2})
    assert len(fit.problem.splines.knots) + 1 == fit.problem.spline_intervals > problem.spline_intervals
    for start in (fit.parameters, fit.x):
        assert problem.fit(start=start, max_iterations=0).ssr == pytest.approx(fit.ssr, rel=1e-4)
    with pytest.raises(iso.InputError, match=r"did you mean 'PYR\.pool'"):
        problem.fit(start={"PYR.pol": 2})
    iso.save(fit, tmp_path / "fit.json")
    iso.save(problem, tmp_path / "problem.json")
    assert iso.load(tmp_path / "fit.json").problem.splines == fit.problem.splines
    assert iso.load(tmp_path / "problem.json").fit().problem.splines == fit.problem.splines
    schedules = {"dense": np.arange(1, 21), "sparse": [5, 20]}
    for study in (problem, fit):
        ranking = iso.rank_designs(study, schedules=schedules, reactions=["feed"])
        assert list(ranking.index.get_level_values("schedule")) == ["dense", "sparse"]


class Interrupted(ThreadPoolExecutor):
    """Its third job meets Ctrl-C, after the first two have finished."""

    submitted = 0

    def submit(self, *arguments):
        self.submitted += 1
        if self.submitted == 3:
            raise KeyboardInterrupt
        future = super().submit(*arguments)
        future.result()
        return future


def test_an_interrupted_choice_of_knots_keeps_the_finished_searches():
    problem = iso.Problem(NETWORK, feed_study("bump", 100)[0], splines=iso.Splines())
    with Interrupted(1) as executor:
        with pytest.raises(KeyboardInterrupt):
            problem.fit(executor=executor)
        resumed = problem.fit(executor=executor)
        first_round = executor.submitted
        assert problem.fit(executor=executor).ssr == resumed.ssr
        assert first_round == 1 + (executor.submitted - first_round)  # only the interrupted one was submitted twice


@pytest.mark.parametrize(
    "three_jobs",
    [
        lambda problem, **options: problem.fit(3, start=problem.start, **options),
        lambda problem, **options: iso.rank_designs(problem, schedules={f"{t}": [t, 20] for t in (1, 2, 3)}, **options),
    ],
    ids=["starts", "designs"],
)
def test_other_interrupted_jobs_resume_while_the_knots_are_open(three_jobs):
    problem = iso.Problem(NETWORK, feed_study("constant", 100)[0], splines=iso.Splines())
    with Interrupted(1) as executor:
        with pytest.raises(KeyboardInterrupt):
            three_jobs(problem, executor=executor)
        three_jobs(problem, executor=executor)
    assert executor.submitted == 4
