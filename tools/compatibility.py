"""Rewrite the table in docs/compatibility.md from the code.

python tools/compatibility.py
"""

import collections
import functools
from pathlib import Path

import jflow
from jflow.compat.refusals import Refusal

HERE = Path(__file__).resolve().parent
PAGE = HERE.parent / "docs" / "compatibility.md"
HEADER = "| Module | Names | Lacking |\n| --- | --- | --- |\n"
SHOWN = 12
VERSION_2 = "tf.compat.v2"


def is_lacking(module, name):
    try:
        return type(functools.reduce(getattr, name.split("."), module)) is Refusal
    except AttributeError:
        return True


def recorded():
    """Give the names of each module. All the modules of version 2 count as one."""
    found = collections.defaultdict(list)
    for block in (HERE / "tensorflow_names.txt").read_text().split("\n\n"):
        path, *names = block.split()
        owner = VERSION_2 if path.startswith(VERSION_2) else path
        found[owner] += [f"{path}.{name}"[len(owner) + 1 :] for name in names]
    return found


def table():
    rows, whole = [], []
    for path, names in recorded().items():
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
