"""Rewrite the table in docs/compatibility.md from the code.

python tools/compatibility.py
"""

import functools
from pathlib import Path

import jflow
from jflow.compat.refusals import Refusal

HERE = Path(__file__).resolve().parent
PAGE = HERE.parent / "docs" / "compatibility.md"
HEADER = "| Module | Names | Lacking |\n| --- | --- | --- |\n"
SHOWN = 12


def is_lacking(module, name):
    return not hasattr(module, name) or type(getattr(module, name)) is Refusal


def table():
    rows, whole = [], []
    for block in (HERE / "tensorflow_names.txt").read_text().split("\n\n"):
        path, *names = block.split()
        module = functools.reduce(getattr, path.split(".")[1:], jflow)
        lacking = [f"`{name}`" for name in names if is_lacking(module, name)]
        if not lacking:
            whole.append(f"`{path}` ({len(names)})")
            continue
        more = f" and {len(lacking) - SHOWN} more" if len(lacking) > SHOWN else ""
        count = f"{len(names) - len(lacking)} of {len(names)}"
        rows.append(f"| `{path}` | {count} | {', '.join(lacking[:SHOWN])}{more} |\n")
    return f"{HEADER}| {', '.join(whole)} | all | |\n{''.join(rows)}"


def current_page():
    return PAGE.read_text().partition(HEADER)[0] + table()


if __name__ == "__main__":
    PAGE.write_text(current_page())
