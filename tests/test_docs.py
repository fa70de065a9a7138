"""The manual's whole programs run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = {
    str(path.relative_to(ROOT)): path
    for pattern in ("*.md", "docs/*.md", "examples/*.md")
    for path in ROOT.glob(pattern)
}
PROGRAMS = [
    pytest.param(source, id=name)
    for name, path in PAGES.items()
    for source in re.findall(r"```python\n(import jflow.*?)```", path.read_text("utf-8"), re.S)
]


@pytest.mark.parametrize("source", PROGRAMS)
def test_a_program_runs_and_prints(source, capsys):
    exec(source, {})
    assert capsys.readouterr().out


@pytest.mark.parametrize("path", PAGES.values(), ids=PAGES)
def test_links_lead_to_files(path):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", path.read_text("utf-8"))
    assert [target for target in targets if not (path.parent / target).exists()] == []
