import doctest
import re
import runpy
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest

import kernelmethods as km
from kernelmethods import kernel_algebra

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_examples_run_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    script = tmp_path / "example.py"
    script.write_text("\n".join(re.findall(r"```python\n(.*?)```", text, re.S)), encoding="utf-8")
    runpy.run_path(str(script))
    assert all((page.parent / link).exists() for link in re.findall(r"\]\(([\w/]+\.md)", text))


def test_docstring_examples():
    assert doctest.testmod(kernel_algebra) == (0, 3)


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.ipynb")), ids=lambda p: p.stem)
@pytest.mark.filterwarnings("ignore")  # Jupyter's own
def test_notebooks_run_cleanly_and_are_stored_without_outputs(path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    notebook = nbformat.read(path, 4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    nbclient.execute(notebook, timeout=200)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("image/png" in output.get("data", ()) for output in outputs)
    assert not [output.text for output in outputs if "Warning" in output.get("text", "")]


def test_the_manual_builds_without_warnings(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--quiet", "-d", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True)
    reference = (tmp_path / "api" / "index.html").read_text(encoding="utf-8")
    assert [name for name in km.__all__ if f".{name}" not in reference] == []
