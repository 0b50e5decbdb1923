"""The interpreter survives threads, forks, Ctrl-C, memory caps and bad rates, in every engine."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pyisossa as iso
from pyisossa._kernels import available_variants

ENGINES = [
    {"method": "emu"},
    {"method": "dsa"},
    {"method": "ssa", "omega": 30, "seed": 1},
    {"method": "ssa", "omega": 30, "seed": 1, "intervals": "exponential"},
    {"method": "ssa", "omega": 30, "seed": 1, "replicates": 600, "workers": 2},
]
every_engine = pytest.mark.parametrize("options", ENGINES, ids=["emu", "dsa", "ssa", "exponential", "replicates"])
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's account of memory")
PRELUDE = """
import os, resource, signal, threading, time
import pyisossa as iso
model, tracer = iso.examples.ppp_model(), iso.examples.ppp_tracer()
def pages(field): return int(open("/proc/self/statm").read().split()[field]) * os.sysconf("SC_PAGE_SIZE")
"""


def in_new_interpreter(code, **environment):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=300, env=os.environ | environment, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def outcome(options, uptake=2.0, model=None):
    model = (model or iso.examples.ppp_model()).with_parameters(k1=uptake)
    return iso.simulate(model, iso.examples.ppp_tracer(), [1, 4], **options).mid("F6P").to_numpy()


@every_engine
def test_threads_that_share_a_fresh_model_get_the_serial_results(options):
    uptakes = np.linspace(1, 3, 12)
    model = iso.examples.ppp_model()
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda uptake: outcome(options, uptake, model), uptakes))
    np.testing.assert_array_equal(together, [outcome(options, uptake) for uptake in uptakes])


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_every_engine_works_after_a_fork():
    before = [outcome(options) for options in ENGINES]
    reader, writer = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=lambda: writer.send([outcome(o) for o in ENGINES]))
    child.start()
    assert reader.poll(60)
    np.testing.assert_array_equal(reader.recv(), before)
    child.join()


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX signals")
@pytest.mark.unsanitised
def test_ctrl_c_stops_every_engine_and_leaves_it_usable():
    """Each run would take minutes, so only an interruption lets the child finish."""
    code = """
        keys = model.to_dict()
        keys["reactions"]["uptake"]["rate"] = "2 + sin(t)"
        restless = iso.Model(**keys)
        jobs = [(restless, 1e6, dict(method="emu")), (restless, 1e6, dict(method="dsa")),
                (model, 50, dict(method="ssa", omega=2e6)),
                (model, 50, dict(method="ssa", omega=3e5, intervals="exponential")),
                (model, 50, dict(method="ssa", omega=2e4, replicates=4096, workers=2))]
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for network, end, options in jobs:
            threading.Timer(0.4, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                iso.simulate(network, tracer, [end], progress=False, **options)
            except KeyboardInterrupt:
                print("stopped", round(iso.simulate(model, tracer, [50], method=options["method"]).flux("uptake")[50]))
    """
    assert in_new_interpreter(code).splitlines() == ["stopped 2"] * 5


@linux_only
@pytest.mark.unsanitised
def test_a_memory_cap_gives_an_exception():
    code = """
        import numpy as np
        for method in ("emu", "dsa", "ssa"):
            iso.simulate(model, tracer, [1], method=method)
        resource.setrlimit(resource.RLIMIT_AS, (pages(0) + 60 * 2**20, resource.RLIM_INFINITY))
        many = np.linspace(0, 1, 200_000)
        jobs = [(many, dict(method="emu")), (many, dict(method="dsa")), ([0.01], dict(method="ssa", omega=2e7))]
        for times, options in jobs:
            try:
                iso.simulate(model, tracer, times, **options)
            except MemoryError:
                print("refused", iso.simulate(model, tracer, [1], method=options["method"]).method)
    """
    assert in_new_interpreter(code, OPENBLAS_NUM_THREADS="1").split()[1::2] == ["emu", "dsa", "ssa"]


@linux_only
@pytest.mark.unsanitised
def test_ten_thousand_simulations_leak_no_memory():
    code = f"""
        engines = {ENGINES[:4]!r} + [dict(method="ssa", omega=30, replicates=64)]
        def simulate(count):
            for number in range(count):
                changed = model.with_parameters(k1=2 + number * 1e-5)
                iso.simulate(changed, tracer, [0.1], measured=["GAP"], **engines[number % 5])
        simulate(500)
        before = pages(1)
        simulate(10_000)
        print(pages(1) - before)
    """
    assert int(in_new_interpreter(code)) < 2**20  # 100 bytes a run


def feed(rate, outflow="[A]", size=1.0):
    reactions = {"in": {"equation": "S (a) -> A (a)", "rate": rate}, "out": {"equation": "A (a) ->", "rate": outflow}}
    return iso.Model(reactions=reactions, pools={"A": size}, external=["S"])


@every_engine
@pytest.mark.parametrize("rate", ["-1", "1 - t", "log(t - 5)", "sqrt(1 - t)", "1 / 0"])
def test_a_rate_that_is_negative_or_no_number_is_named(options, rate):
    with pytest.raises(iso.SolverError, match="the rate of in is negative or not a number"):
        iso.simulate(feed(rate), iso.Tracer({"S": "1"}), [3], **options)


@every_engine
def test_a_pool_may_start_empty_drain_and_fill_again(options):
    run = iso.simulate(feed("5 * (t < 1 or t > 20)", size=0), iso.Tracer({"S": "1"}), [1, 25], **options)
    np.testing.assert_allclose(run.mid("A")["m1"], 1, atol=1e-6)
    np.testing.assert_allclose(run.concentration("A"), 5 * (1 - np.exp([-1, -5])), rtol=0.3)


@pytest.mark.unsanitised
@pytest.mark.parametrize("variant", available_variants()[:-1])
def test_every_build_gives_the_same_results(variant):
    code = f"print([iso.simulate(model, tracer, [1, 4], **o).mid('F6P').to_numpy().tolist() for o in {ENGINES!r}])"
    found = np.array(json.loads(in_new_interpreter(code, PYISOSSA_KERNELS=variant)))
    np.testing.assert_allclose(found, [outcome(options) for options in ENGINES], rtol=0, atol=1e-13)


@pytest.mark.unsanitised
def test_importing_loads_no_heavy_library():
    code = "import sys; print(sorted({'scipy', 'matplotlib', 'jinja2', 'emcee', 'libsbml'} & sys.modules.keys()))"
    assert in_new_interpreter(code) == "[]"
