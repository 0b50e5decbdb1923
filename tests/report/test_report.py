"""The HTML report and the diagram."""

import base64
import shutil
import subprocess
from html.parser import HTMLParser
from itertools import combinations
from xml.etree import ElementTree

import pytest
from small_study import PROBLEM, measurements, write_study

import pyisossa as iso

MARKUP = '<script>alert("$\\x$")</script> & co'


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(text)
        self.text = " ".join(" ".join(self.texts).split())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)

    def captions(self):
        return [attributes["alt"] for tag, attributes in self.elements if tag == "img"]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """A flux that rises with time, a constant that nothing determines, and markup wherever a user has a say."""
    reactions = {
        MARKUP: {"equation": "S (a) -> A (a)", "rate": "k * (1 + t)"},
        "drain": {"equation": "A (a) ->", "rate": "[A]"},
    }
    model = iso.Model(reactions=reactions, external=["S"], pools={"A": 1}, parameters={"k": 2, "idle": 1})
    tracer = iso.Tracer({"S": "1"})
    table = iso.simulate(model, tracer, [1, 2, 4]).table().query("kind == 'fraction'").assign(sd=0.01, id=MARKUP)
    fit = iso.Problem(model, [iso.Experiment(tracer, table, name=MARKUP)]).fit()
    path = tmp_path_factory.mktemp("report") / "report.html"
    iso.write_report(fit, path, title=MARKUP)
    return path


def test_it_shows_what_a_reader_needs(report):
    page = Page(report.read_text("utf-8"))
    assert "the chi-square test accepts the fit" in page.text
    assert "t = 0 t = 1 t = 2 t = 3 t = 4" in page.text
    assert f"{MARKUP} 2 (" in page.text
    assert ") 10 (" in page.text
    assert "Each on its own: idle" in page.text
    assert page.captions()[1:] == ["Net fluxes over time", "Net fluxes at t = 4", f"Data and fit: {MARKUP}"]


def test_users_text_stays_text_and_nothing_is_fetched(report):
    page = Page(report.read_text("utf-8"))
    assert page.texts.count(MARKUP) >= 4
    assert not {tag for tag, _ in page.elements} & {"script", "link", "iframe", "object"}
    for _, attributes in page.elements:
        assert attributes.get("href", "#").startswith("#")
        if "src" in attributes:
            kind, content = attributes["src"].split(",")
            assert kind == "data:image/svg+xml;base64"
            picture = ElementTree.fromstring(base64.b64decode(content))
            assert not any(element.tag.endswith("script") for element in picture.iter())


@pytest.mark.unsanitised
def test_a_browser_builds_the_same_page(report, tmp_path):
    browser = shutil.which("chromium") or pytest.skip("Chromium is not installed")
    command = [
        browser,
        "--headless",
        "--no-sandbox",
        f"--user-data-dir={tmp_path}",
        "--disable-background-networking",
        "--dump-dom",
        report.as_uri(),
    ]
    built = Page(subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout)
    written = Page(report.read_text("utf-8"))
    assert (built.text, built.captions()) == (written.text, written.captions())


def test_a_bad_fit_says_so_first(tmp_path):
    data = measurements().replace("0.950213", "0.5")
    iso.write_report(iso.read_problem(write_study(tmp_path, PROBLEM, data=data)).fit(), tmp_path / "report.html")
    text = Page((tmp_path / "report.html").read_text("utf-8")).text
    assert "Fit quality The chi-square test rejects this fit" in text
    assert "S.x (ab) -> A (ab)" in text


def test_the_diagram_labels_everything_without_overlap(ppp):
    figure = iso.plot_network(ppp, dict.fromkeys(ppp.reactions, 1.0))
    figure.draw_without_rendering()
    labels = figure.axes[0].texts
    assert {label.get_text().split("\n")[0] for label in labels} == {*ppp.reactions, *ppp.pools, *ppp.external}
    assert not any(a.overlaps(b) for a, b in combinations([label.get_window_extent() for label in labels], 2))


@pytest.mark.parametrize(("flux", "end"), [(1, "B"), (-1, "A")])
def test_arrows_follow_the_net_flux(flux, end):
    axes = iso.plot_network(iso.Model(reactions={"r": "A <=> B"}, external=["A", "B"], fluxes={"r": flux})).axes[0]
    (arrow,) = [patch for patch in axes.patches if patch.get_arrowstyle().arrow == "-|>"]
    tip = arrow.get_path().vertices[2]
    assert min(axes.texts, key=lambda label: abs(label.get_position() - tip).sum()).get_text() == end
