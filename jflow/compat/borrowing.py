"""The recorded tables of names that one of TensorFlow's modules shares with another.

Each paragraph has a module, the one that it borrows from, and the names. `a=b` is called `b` there.
"""

from __future__ import annotations

import collections
import functools
import itertools
import pkgutil
from collections.abc import Iterable

Table = dict[str, dict[str, tuple[str, str]]]


def read(file: str, more: Iterable[str] = ()) -> Table:
    table: Table = collections.defaultdict(dict)
    text = pkgutil.get_data("jflow.compat", file) or b""
    for path, home, *listed in map(str.split, [*text.decode().split("\n\n"), *more]):
        pairs = (entry.partition("=") for entry in listed)
        table[path] |= {name: (home, old or name) for name, _, old in pairs}
    return table


@functools.cache
def inner_modules() -> Table:
    """Give the public names by the module that defines them, with the packages on the way."""
    table = read("inner_modules.txt")
    packages = (itertools.accumulate(path.split("."), "{}.{}".format) for path in table)
    return {path: table.get(path, {}) for path in itertools.chain(*packages)}
