"""Runs every example in the README and the manual, and every notebook."""

import re
import shlex
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import pyisossa as iso
from pyisossa._command import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


@pytest.mark.unsanitised
@pytest.mark.parametrize(
    "page", [page for page in PAGES if re.search('```python|title="run"', page.read_text())], ids=lambda p: p.name
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for language, title, text in BLOCK.findall(page.read_text()):
        if title == "run":
            for line in filter(str.strip, text.replace("\\\n", " ").splitlines()):
                program, *arguments = shlex.split(line, comments=True)
                assert (program, main(arguments)) == ("pyisossa", 0), line
        elif title:
            Path(title).write_text(text)
        elif language == "python":
            exec(compile(text, page.name, "exec"), namespace)  # noqa: S102


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", BLOCK.sub("", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_page_lists_every_public_name():
    text = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in (*iso.__all__, *iso.linear.__all__) if not re.search(rf"`[\w.]*\b{name}\b", text)] == []


@pytest.mark.unsanitised
@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.name)
def test_the_notebooks_run_and_draw(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": str(tmp_path)}}).execute()
    shown = [kind for cell in notebook.cells for output in cell.get("outputs", ()) for kind in output.get("data", ())]
    assert any(kind.startswith("image/") for kind in shown)


def test_the_demo(tmp_path, capsys):
    assert main(["demo", "--output", str(tmp_path)]) == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["fit.png", "fluxes.png", "labelling.png"]
    assert 0.8 < float(re.search(r"degree of freedom ([\d.]+)", capsys.readouterr().out)[1]) < 1.2
