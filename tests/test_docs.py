"""The manual's examples run, and its links lead somewhere."""

import doctest
import re
from pathlib import Path

import pytest

import jflow

ROOT = Path(__file__).parents[1]
PAGES = {
    str(path.relative_to(ROOT)): path
    for pattern in ("*.md", "docs/*.md", "examples/*.md")
    for path in ROOT.glob(pattern)
}
BLOCKS = {
    name: re.findall(r"^```python\n(.*?)^```", path.read_text("utf-8"), re.S | re.M)
    for name, path in PAGES.items()
}
PROGRAMS = {name: blocks for name, blocks in BLOCKS.items() if "import jflow" in "".join(blocks)}


@pytest.mark.parametrize("blocks", PROGRAMS.values(), ids=PROGRAMS)
def test_the_examples_of_a_page_run_in_order(blocks, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # AutoGraph reads the source of a function from its file.
    (tmp_path / "page.py").write_text("\n".join(blocks), "utf-8")
    names = {}
    exec(compile("\n".join(blocks), tmp_path / "page.py", "exec"), names)
    # Eager execution leaves no graph behind.
    has_tensors = any(isinstance(value, jflow.Tensor) for value in names.values())
    assert has_tensors or jflow.get_default_graph().get_operations()


def test_the_tour_of_the_compiler_shows_what_it_prints(monkeypatch):
    monkeypatch.setenv("JFLOW_TIER", "auto")
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    found = doctest.testfile(str(PAGES["docs/architecture.md"]), False, optionflags=flags)
    assert found.attempted > 10
    assert not found.failed


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("path", PAGES.values(), ids=PAGES)
def test_links_lead_to_files_and_headings(path):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", path.read_text("utf-8")):
        target = path.parent / name if name else path
        assert target.exists()
        assert not anchor or anchor in anchors(target)
