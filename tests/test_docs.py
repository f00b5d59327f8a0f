import doctest
import re
import runpy
from pathlib import Path

import pytest

from kernelmethods import kernel_algebra

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_examples_run_and_links_lead_somewhere(page, tmp_path):
    text = page.read_text(encoding="utf-8")
    script = tmp_path / "example.py"
    script.write_text("\n".join(re.findall(r"```python\n(.*?)```", text, re.S)), encoding="utf-8")
    runpy.run_path(str(script))
    assert all((page.parent / link).exists() for link in re.findall(r"\]\(([\w/]+\.md)", text))


def test_docstring_examples():
    assert doctest.testmod(kernel_algebra) == (0, 3)
