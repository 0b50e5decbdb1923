import math

import numpy as np
import pandas as pd
import pytest
from studies import FLUXML_CASES, fluxml_error

import pyisossa as iso

FILE = """<?xml version="1.0"?>
<fluxml xmlns="http://www.13cflux.net/fluxml" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
        xsi:schemaLocation="http://www.13cflux.net/fluxml fluxml.xsd">
<info><name>Two feeds</name></info>
<reactionnetwork>
  <metabolitepools><pool id="S" atoms="2"/><pool id="U" atoms="2"/><pool id="A" atoms="2"/></metabolitepools>
  <reaction id="feed"><reduct id="S" cfg="ab"/>
    <rproduct id="A"><variant cfg="ab" ratio="0.75"/><variant cfg="ba" ratio="0.25"/></rproduct></reaction>
  <reaction id="dilute"><reduct id="U" cfg="C#1@1 C#2@1"/><rproduct id="A" cfg="C#1@1 C#2@1"/></reaction>
  <reaction id="out"><reduct id="A" cfg="ab"/></reaction>
</reactionnetwork>
<constraints><net><textual>feed = 8 / 2; dilute &lt;= 10</textual></net></constraints>
<configuration name="steady">
  <input pool="S"><label cfg="10">1</label></input><input pool="U"><label cfg="00">1</label></input>
  <measurement><model>
    <labelingmeasurement><group id="first" scale="one"><textual>A[1]#M1</textual></group></labelingmeasurement>
    <fluxmeasurement><netflux id="sum"><textual>2 * out - dilute</textual></netflux></fluxmeasurement>
  </model><data><datum id="first" stddev="0.1" weight="1">0.5</datum><datum id="sum" stddev="1">9</datum></data>
  </measurement>
  <simulation><variables><fluxvalue flux="dilute" type="net">1</fluxvalue></variables></simulation>
</configuration>
<configuration name="early" stationary="false">
  <input pool="S"><label cfg="11" purity="0.9">1</label></input><input pool="U"/>
  <measurement><model><labelingmeasurement>
    <group id="second" scale="one" times="2"><textual>A[2]#M1</textual></group>
  </labelingmeasurement></model>
  <data><datum id="second" stddev="0.1" weight="1" time="2">0.5</datum></data></measurement>
  <simulation><variables><poolsizevalue pool="A">10</poolsizevalue></variables></simulation>
</configuration>
</fluxml>"""


@pytest.fixture
def read(tmp_path):
    def reader(text=FILE, configuration="steady"):
        (tmp_path / "model.fml").write_text(text)
        return iso.read_fluxml(tmp_path / "model.fml", configuration)

    return reader


def test_several_configurations_are_parallel_experiments(read):
    problem = read(configuration=["steady", "early"])
    final = 0.8 * 0.9 + 0.2 * 0.01055
    assert problem.names == ("dilute.net", "A.pool")
    assert problem.upper[0] == 10
    expected = [0.6, 9, final + (0.01109 - final) * math.exp(-1)]
    np.testing.assert_allclose(problem.predict()["value"], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("<fluxml ", '<!DOCTYPE fluxml [<!ENTITY e "1">]><fluxml ', "DOCTYPE or entity"),
        ("A[1]#M1", "A#S1", "only mass spectra"),
        ('<input pool="S">', '<input pool="S" type="cumomer">', 'type="cumomer"'),
        ('<input pool="S">', '<input pool="S" profile="0,1">', "'profile'"),
        ("<fluxmeasurement>", "<fluxratios/><fluxmeasurement>", "<fluxratios>"),
        ("feed = 8 / 2", "feed = 4; out = 3", "cannot all hold.*out"),
        ("feed = 8 / 2", "fed = 4", "did you mean 'feed"),
        ("feed = 8 / 2", "feed * out = 4", "must be linear"),
        ('weight="1">0.5', 'weight="2">0.5', "does not list the weight"),
        ("</fluxml>", "", "not well-formed"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(read, old, new, message):
    with pytest.raises(iso.InputError, match=f"(?s)model.fml.*{message}"):
        read(FILE.replace(old, new, 1))


def test_a_configuration_must_be_chosen(read):
    with pytest.raises(iso.InputError, match="steady, early"):
        read(configuration=None)


@pytest.mark.parametrize(("name", "configuration"), FLUXML_CASES)
def test_the_reference_cases(data, name, configuration):
    problem = iso.read_fluxml(data / "fluxml" / f"{name}.fml", configuration=configuration)
    assert fluxml_error(problem.predict(), data, name, configuration) < 3e-6
    assert fluxml_error(problem.with_settings(rtol=1e-10).predict(), data, name, configuration) < 1e-9
    published = pd.read_csv(data / "fluxml" / f"{name}.{configuration}.parameters.csv")
    assert len(problem.names) == published["free"].sum()
    nets = published[published["name"].str.endswith(".n")]
    ours = [problem.model.parameters[f"{flux}et"] for flux in nets["name"]]
    np.testing.assert_allclose(ours, nets["value"], atol=1e-9 * nets["value"].abs().max())


@pytest.mark.parametrize(("name", "configuration"), [("ecoli_level_3", "default"), ("Syn", "bayes")])
def test_jacobians_of_real_networks_match_differences(data, name, configuration):
    problem = iso.read_fluxml(data / "fluxml" / f"{name}.fml", configuration)
    x, tight = problem.start, problem.with_settings(rtol=1e-11)
    step = 1e-6 * x * np.random.default_rng(0).normal(size=len(x))
    expected = (tight.residuals(x + step) - tight.residuals(x - step)) / 2
    np.testing.assert_allclose(problem.jacobian(x) @ step, expected, atol=1e-4 * np.abs(expected).max())


def test_the_ssa_runs_on_the_same_model(data):
    exact = iso.read_fluxml(data / "fluxml" / "ppp.fml", "inst_na")
    noisy = exact.with_settings(method="ssa", omega=200, replicates=128, seed=1)
    assert 0 < np.abs(noisy.predict()["value"] - exact.predict()["value"]).max() < 0.015
