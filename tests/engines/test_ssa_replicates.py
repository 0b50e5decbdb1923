import _thread
import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from random_networks import TIMES, labelled_pools, random_case
from small_cases import FED, one_pool

import pyisossa as iso
from pyisossa._kernels import available_variants


def ssa(model, tracer, times, seed=1, **options):
    return iso.simulate(model, tracer, times, method="ssa", seed=seed, **options)


def masses(run, **options):
    return np.hstack([run.mid(name, **options) for name in labelled_pools(run.model)])


def reported_over_true(model, tracer, times, seeds, **options):
    runs = [ssa(model, tracer, times, seed=seed, **options) for seed in range(seeds)]
    reported = np.mean([masses(run, standard_error=True) ** 2 for run in runs])
    return np.sqrt(reported / np.var([masses(run) for run in runs], axis=0, ddof=1).mean())


@pytest.mark.parametrize(
    "options",
    [
        {"replicates": 3},
        {"replicates": 10},
        {"replicates": 256},
        {"replicates": 700},
        {"replicates": 100, "smoothing": 0.5},
        {"replicates": 8, "intervals": "exponential"},
    ],
    ids=str,
)
def test_standard_error_on_a_random_network(options):
    assert 0.85 < reported_over_true(*random_case(0), TIMES[1:], seeds=40, omega=150, **options) < 1.15


@pytest.mark.parametrize("replicates", [256, 2048])
def test_standard_error_where_sharing_matters_most(replicates):
    """All the noise is in the age of the molecules drawn, which a block's replicates share."""
    ratio = reported_over_true(one_pool(1, "[A]"), FED, [0.3, 1, 2], seeds=150, replicates=replicates)
    assert 0.85 < ratio < 1.15


@pytest.mark.parametrize("omega", [3, 10])
def test_replicates_draw_uniformly(omega):
    """Labelled molecules are stacked on as many unlabelled ones, and half of all are drawn: half the labels stay."""
    model = one_pool("1 * (t < 1)", "1 * (t > 1)")
    run = ssa(model, FED, [2], omega=omega, replicates=65536)
    standard_error = run.mid("A", standard_error=True)["m1"].iloc[0]
    assert abs(run.mid("A")["m1"].iloc[0] - 0.5) < 4 * standard_error < 0.015


@pytest.mark.parametrize(
    "options", [{"replicates": 1300}, {"replicates": 3}, {"replicates": 5, "intervals": "exponential"}], ids=str
)
def test_workers_and_executors_change_nothing(ppp, glucose, options):
    def results(**more):
        run = ssa(ppp, glucose, [1, 3], omega=30, **options, **more)
        return masses(run).tolist(), masses(run, standard_error=True).tolist(), run.events

    expected = results()
    assert results(workers=2) == results(workers=5) == expected
    with ThreadPoolExecutor(3) as threads:
        assert results(executor=threads) == expected


@pytest.mark.unsanitised
def test_processes_and_dask_change_nothing(ppp, glucose):
    distributed = pytest.importorskip("distributed")
    options = {"omega": 30, "replicates": 600}
    expected = masses(ssa(ppp, glucose, [2], **options))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as processes:
        assert np.array_equal(masses(ssa(ppp, glucose, [2], executor=processes, **options)), expected)
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(processes=False, n_workers=1, **loopback) as client:
        assert np.array_equal(masses(ssa(ppp, glucose, [2], executor=client.get_executor(), **options)), expected)


@pytest.mark.unsanitised
def test_every_build_gives_the_same_trajectories():
    script = (
        "import pyisossa as iso; case = iso.examples.ppp_model(), iso.examples.ppp_tracer(), [3]\n"
        "for options in ({}, {'replicates': 100}, {'intervals': 'exponential'}):\n"
        "    print(iso.simulate(*case, method='ssa', seed=4, **options).mid('F6P').to_numpy().round(12).tolist())"
    )
    printed = {
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYISOSSA_KERNELS": variant})
        for variant in available_variants()
    }
    assert len(printed) == 1


@pytest.mark.parametrize("options", [{}, {"replicates": 2048, "workers": 2}, {"intervals": "exponential"}], ids=str)
def test_ctrl_c_stops_a_long_run(options):
    """Left alone, each of these would run for many minutes."""
    before = threading.active_count()
    timer = threading.Timer(0.3, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        ssa(one_pool(1, 1), FED, [1e6], omega=2000, progress=False, **options)
    timer.join()
    assert threading.active_count() <= before
