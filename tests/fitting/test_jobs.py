import os
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from formula_problem import KillsItsWorkerOnce, decay, decay_problem
from threadpoolctl import threadpool_info

import pyisossa as iso
from pyisossa._fitting.jobs import Runner, serial_algebra, stop_if_cancelled


def results(problem, **options):
    fit = problem.fit(starts=6, seed=2, **options)
    return [
        fit.starts["ssr"],
        fit.x,
        fit.intervals("profile", **options)[["lower", "upper"]],
        fit.intervals("one-at-a-time", **options)[["lower", "upper"]],
        fit.bootstrap(20, **options).points,
        fit.sample(max_steps=200, walkers=6, **options).points,
    ]


@pytest.fixture(scope="module")
def serial():
    return results(decay_problem(), workers=1)


def assert_same(found, expected):
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_array_equal(one, other)


def test_threads_give_the_serial_results(serial):
    assert_same(results(decay_problem(), workers=3), serial)
    with ThreadPoolExecutor(2) as executor:
        assert_same(results(decay_problem(), executor=executor), serial)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("pyisossa")]


@pytest.mark.unsanitised
def test_processes_give_the_serial_results(serial):
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as executor:
        assert_same(results(decay_problem(), executor=executor), serial)


@pytest.mark.unsanitised
def test_a_dask_cluster_gives_the_serial_results_though_a_worker_is_killed(serial, ppp, glucose, tmp_path):
    distributed = pytest.importorskip("distributed")
    problem = decay_problem()
    problem.formula = KillsItsWorkerOnce(tmp_path / "killed")
    experiment = iso.Experiment(glucose, iso.examples.ppp_measurements(seed=0, times=[2, 5]))
    real = [iso.Problem(ppp, experiment, free=["k2f", "k6"], method=method, seed=1) for method in ("emu", "ssa")]
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=tmp_path,
    )
    with cluster, distributed.Client(cluster) as client:
        workers = set(client.run(os.getpid).values())
        assert_same(results(problem, executor=client.get_executor()), serial)
        for each in real:
            assert each.fit(starts=3, executor=client.get_executor()).starts.equals(each.fit(starts=3).starts)
    assert int((tmp_path / "killed").read_text()) in workers


class Interrupted:
    """The decay formula, which counts its calls and acts as Ctrl-C at one of them."""

    def __init__(self, at=None):
        self.at, self.calls = at, 0

    def __call__(self, x):
        self.calls += 1
        if self.calls == self.at:
            raise KeyboardInterrupt
        return decay(x)


def counted(at=None, seed=0):
    problem = decay_problem(seed)
    problem.formula = Interrupted(at)
    return problem


@pytest.mark.parametrize("workers", [1, 2])
def test_an_interrupted_fit_resumes(workers):
    whole = counted()
    expected = whole.fit(starts=20, workers=1)
    problem = counted(at=whole.formula.calls * 3 // 4)
    with pytest.raises(KeyboardInterrupt):
        problem.fit(starts=20, workers=workers)
    problem.formula.calls = problem.formula.at
    assert problem.fit(starts=20, workers=workers).starts.equals(expected.starts)
    assert 0 < problem.formula.calls - problem.formula.at < whole.formula.calls / 2


def test_an_interrupted_bootstrap_resumes_and_a_longer_one_goes_on():
    expected = decay_problem().fit().bootstrap(30, workers=1).points
    fit = counted().fit()
    formula = fit.problem.formula
    formula.at = formula.calls + 200
    with pytest.raises(KeyboardInterrupt):
        fit.bootstrap(30, workers=1)
    np.testing.assert_array_equal(fit.bootstrap(30, workers=1).points, expected)
    before = formula.calls
    np.testing.assert_array_equal(fit.bootstrap(31, workers=1).points[:30], expected)
    assert 0 < formula.calls - before < 30


def test_a_checkpoint_serves_a_new_process_even_if_it_was_cut_short(tmp_path):
    path = tmp_path / "run.jsonl"
    whole = counted()
    expected = whole.fit(starts=10, workers=1, checkpoint=path)
    path.write_bytes(path.read_bytes()[:-20])
    for most_calls in (whole.formula.calls / 3, 2):
        again = counted()
        assert again.fit(starts=10, workers=1, checkpoint=path).starts.equals(expected.starts)
        assert again.formula.calls <= most_calls
    other = decay_problem(seed=1).fit(starts=10, checkpoint=path)
    assert other.ssr == decay_problem(seed=1).fit(starts=10).ssr != expected.ssr


def test_a_file_that_is_no_checkpoint_is_left_alone(tmp_path):
    path = tmp_path / "data.csv"
    path.write_text("time,value\n")
    with pytest.raises(iso.InputError, match="not a checkpoint"):
        decay_problem().fit(checkpoint=path)
    assert path.read_text() == "time,value\n"
    with pytest.raises(iso.InputError, match="cannot use"):
        decay_problem().fit(checkpoint=tmp_path / "missing" / "run.jsonl")


def test_an_interruption_stops_the_other_threads_jobs():
    running, outlasted = threading.Event(), []

    def job(task):
        if task:
            running.wait()
            raise KeyboardInterrupt
        running.set()
        for _ in range(2000):
            stop_if_cancelled()
            time.sleep(0.005)
        outlasted.append(task)

    with pytest.raises(KeyboardInterrupt):
        Runner(workers=2).run("jobs", job, [0, 1], "", {})
    assert not outlasted


@pytest.mark.parametrize("progress", [True, False])
def test_a_long_run_shows_progress(progress, monkeypatch, capsys):
    monkeypatch.setattr("pyisossa._progress.QUIET_SECONDS", 0)
    decay_problem().fit(starts=2, progress=progress)
    assert ("starts" in capsys.readouterr().err) == progress


def test_any_thread_can_limit_blas_and_any_other_can_restore_it():
    def blas_threads():
        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    with serial_algebra:
        assert blas_threads() == {1}
    usual = blas_threads()
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as last:
        first.submit(serial_algebra.__enter__).result()
        limited = blas_threads()
        last.submit(serial_algebra.__exit__).result()
        assert (limited, blas_threads()) == ({1}, usual)
