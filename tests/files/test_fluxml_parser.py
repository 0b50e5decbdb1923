"""A FluxML file that is changed anywhere gives a problem or an InputError."""

import contextlib
import copy
from xml.etree import ElementTree

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import pyisossa as iso

VALID = """<fluxml><reactionnetwork>
<metabolitepools>
<pool id="S" atoms="2"/><pool id="A" atoms="2" cfg="C2" size="1"/><pool id="B" atoms="2"/></metabolitepools>
<reaction id="feed" bidirectional="false"><reduct id="S" cfg="ab"/><rproduct id="A" cfg="ab"/></reaction>
<reaction id="swap"><reduct id="A" cfg="C#1@1 C#2@1"/><rproduct id="B" cfg="C#2@1 C#1@1"/></reaction>
<reaction id="out1 out2" bidirectional="false">
<reduct id="B"><variant cfg="ab" ratio="0.5"/><variant cfg="ba" ratio="0.5"/></reduct></reaction>
</reactionnetwork>
<constraints><net><textual>feed &lt;= 10; swap &gt;= 0</textual></net>
<xch><textual>swap &lt;= 5</textual></xch></constraints>
<configuration name="default" stationary="false">
<input pool="S" type="isotopomer"><label cfg="10" purity="0.99">0.5</label><label cfg="00">0.5</label></input>
<measurement><model>
<labelingmeasurement><group id="g" times="1,2" scale="auto"><textual>B[1-2]#M0,1</textual></group></labelingmeasurement>
<fluxmeasurement><netflux id="f"><textual>feed</textual></netflux></fluxmeasurement>
<poolsizemeasurement><poolsize id="p"><textual>A</textual></poolsize></poolsizemeasurement>
</model><data>
<datum id="g" stddev="0.01" time="1" weight="0">0.7</datum><datum id="g" stddev="0.01" time="1" weight="1">0.3</datum>
<datum id="g" stddev="0.01" time="2" weight="0">0.6</datum><datum id="g" stddev="0.01" time="2" weight="1">0.4</datum>
<datum id="f" stddev="0.1">1</datum><datum id="p" stddev="0.1">1</datum>
</data></measurement>
<simulation method="auto" type="auto"><variables>
<fluxvalue flux="feed" type="net" lo="0" hi="9">1</fluxvalue><fluxvalue flux="swap" type="xch">1</fluxvalue>
<poolsizevalue pool="A">1</poolsizevalue><poolsizevalue pool="B">2</poolsizevalue>
</variables></simulation></configuration></fluxml>"""
ROOT = ElementTree.fromstring(VALID)
ELEMENTS = list(ROOT.iter())
WORDS = sorted({word for element in ELEMENTS for word in (*element.attrib.values(), (element.text or "").strip())})
ODD = [
    "-1",
    "inf",
    "nan",
    "1e308",
    "9" * 5000,
    "²",
    "A[9]#M0",
    "B#M(0,1)",
    "A[2-1]#M0",
    "A[1-999999999]#M0",
    "C#0@9",
    "C999999999",
    "feed = = 1",
    "1 = 2",
]
words = st.sampled_from(WORDS) | st.sampled_from(ODD) | st.text("AB#M[]()-,012@C ", max_size=8)
edits = st.tuples(
    st.integers(1, len(ELEMENTS) - 1),
    st.sampled_from(["text", "set", "set", "unset", "remove", "repeat"]),
    st.integers(0, 3),
    words,
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("fluxml") / "model.fml"


def test_the_starting_point_is_valid(path):
    path.write_text(VALID)
    assert iso.read_fluxml(path).n_data == 6


@settings(max_examples=150)
@given(st.lists(edits, min_size=1, max_size=2))
@example(changes=[(ELEMENTS.index(ROOT.find(".//poolsizevalue")), "set", 0, "nothing")])
@example(changes=[(ELEMENTS.index(ROOT.find(".//datum")), "text", 0, "1e308")])
def test_changed_elements(path, changes):
    root = copy.deepcopy(ROOT)
    elements, parents = list(root.iter()), {child: parent for parent in root.iter() for child in parent}
    for number, action, place, word in changes:
        element = elements[number]
        name = element.keys()[place % len(element.attrib)] if element.attrib else "id"
        if action == "text":
            element.text = word
        elif action == "set":
            element.set(name, word)
        elif action == "unset":
            element.attrib.pop(name, None)
        elif action == "repeat":
            parents[element].append(element)
        else:
            parents[element][:] = [child for child in parents[element] if child is not element]
    path.write_bytes(ElementTree.tostring(root))
    with contextlib.suppress(iso.InputError):
        iso.read_fluxml(path)


@pytest.mark.parametrize(
    "content", [VALID[:500], "<fluxml>" + "<a>" * 100_000 + "</a>" * 100_000 + "</fluxml>"], ids=["cut", "deep"]
)
def test_broken_xml(path, content):
    path.write_text(content)
    with pytest.raises(iso.InputError, match=r"model\.fml"):
        iso.read_fluxml(path)
