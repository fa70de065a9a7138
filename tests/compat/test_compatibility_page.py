import runpy
from pathlib import Path


def test_the_table_is_current():
    tool = runpy.run_path(str(Path(__file__).resolve().parents[2] / "tools" / "compatibility.py"))
    page = tool["PAGE"].read_text()
    assert page == tool["current_page"](), "Run `python tools/compatibility.py`."
