"""What rewritten code calls, under the built-in name `__jflow__`.

Each helper gives back the thing to call, or the values to call it on. So the call itself has the
program's frame above it, as warnings and tracebacks should. The bytecode of a saved Keras `Lambda`
may use these names, so they never change.
"""

from __future__ import annotations

import builtins
import functools
import importlib
import sys
from collections.abc import Callable
from operator import add, and_, floordiv, lshift, mod, mul, or_, pow, sub, truediv  # noqa: F401

from jflow_2019 import table

Rule = Callable[[object, object], tuple[object, object]]

NUMPY: set[type] = set()
"""NumPy's array and numeric scalar types, once it is imported."""

RULES: dict[tuple[type, type], Rule] = {}
"""For each pair of types that NumPy 1 promoted otherwise, what casts the two operands."""

WIDER: dict[type, Callable[[object], object]] = {}
"""What each narrow scalar type became beside a Python number."""

_CHANGED, _MEMBERS = table.by_name(table.CHANGED), table.by_name(table.MEMBERS)
_old_value = functools.cache(table.Row.old_value)
_originals: dict[table.Row, object] = {}


def note_originals(module: str) -> None:
    """Remember the functions of a module just imported, to tell them from a program's patches."""
    names = vars(sys.modules[module])
    rows = table.rows({module: table.CHANGED[module]})
    _originals.update({row: names[row.name] for row in rows if row.name in names})


class Keeper:
    """At exit Python drops the added built-in names, and then runs the program's `__del__`s."""

    def __init__(self) -> None:
        self._builtins, self._runtime = vars(builtins), sys.modules[__name__]
        self._builtins.update(__jflow__=self._runtime, __jflow_keeper__=self)

    def __del__(self) -> None:
        self._builtins["__jflow__"] = self._runtime


def operands(left: object, right: object) -> tuple[object, object]:
    """Cast two operands so that this NumPy gives their result the dtype that NumPy 1 did."""
    if type(left) in NUMPY or type(right) in NUMPY:
        rule = RULES.get((type(left), type(right)))
        if rule is not None:
            return rule(left, right)
    return left, right


def widen(value: object) -> object:
    """Do as `operands` does beside a small number, which only a narrow scalar needs."""
    return WIDER[type(value)](value) if type(value) in WIDER else value


def update(total: object, value: object) -> object:
    """Do as `operands` does for `total += value`, in which only the value can be cast."""
    rule = RULES.get((type(total), type(value)))
    if rule is None:
        return value
    left, right = rule(total, value)
    if left is not total and type(total) in (int, float, complex):
        return right.astype(sys.modules["numpy"].result_type(left, right))  # type: ignore[attr-defined]
    return right


def update_item(totals: object, key: object, value: object) -> object:
    """The same for `totals[key] += value`, where it is harmless to read the item twice."""
    if type(totals) in NUMPY:
        return update(totals, value)
    if isinstance(totals, dict):
        return update(totals.get(key, 0), value)
    return update(totals[key], value) if type(totals) is list and type(key) is int else value


def formatted(values: object) -> object:
    """Let `"%f" % values` take vectors of one element."""
    return importlib.import_module("jflow_2019.vectors").as_numbers(values) if NUMPY else values


def stored(array: object, value: object) -> object:
    """Let `array[index] = value` put a vector of one element in a single place."""
    if type(value) in NUMPY and type(array) in NUMPY:
        return importlib.import_module("jflow_2019.vectors").as_element(array, value)
    return value


def index(key: object) -> object:
    """NumPy 1 took a list that has a slice for a tuple."""
    has_slice = type(key) is list and any(isinstance(item, slice) for item in key)
    return tuple(key) if has_slice else key  # type: ignore[arg-type]


def callee(function: object, name: str) -> object:
    """Give the old form of `function`, if it is one of those called `name` that have changed."""
    for row in _CHANGED.get(name, ()):
        if _originals.get(row, function) is function is _imported(row.module, row.name):
            return None if function is None else _old_value(row)
    return function


def with_image(find: Callable[..., tuple[object, ...]]) -> Callable[..., tuple[object, ...]]:
    """Have `findContours` give the image first, as in OpenCV 3, to code that unpacks three."""
    return lambda image, *more, **options: (image, *find(image, *more, **options))[-3:]


def import_removed(module: str, *imported: str) -> None:
    """Finish the caller's `from module import *`, with the names that it no longer has."""
    names = sys._getframe(1).f_globals
    for row in table.rows({module: table.REMOVED[module]}):
        if row.name == "*":
            other = row.old_value()
            own = vars(sys.modules[module])
            names |= {x: getattr(other, x) for x in getattr(other, "__all__", ()) if x not in own}
        elif not row.source.startswith("builtins:"):
            names[row.name] = getattr(sys.modules[module], row.name)
    for row in table.rows(table.UNEXPORTED):
        is_bound = names.get(row.name) is getattr(sys.modules.get(row.module), row.name, 0)
        if is_bound and row.name not in imported:
            del names[row.name]


def member(value: object, name: str) -> object:
    old = _old_member(type(value), name)  # type: ignore[arg-type]
    return getattr(value, name) if old is None else old.__get__(value)  # type: ignore[attr-defined]


@functools.lru_cache(4096)
def _old_member(kind: type, name: str) -> object:
    for row in _MEMBERS.get(name, ()):
        owner = _imported(row.module, row.owner)
        is_heir = isinstance(owner, type) and issubclass(kind, owner)
        # A subclass may have a member of its own by this name.
        if is_heir and getattr(kind, name, None) is getattr(owner, name, None):
            return _old_value(row)
    return None


def _imported(module: str, path: str) -> object:
    """Give nothing for a library that is not imported, is half imported, or has no such name."""
    try:
        owner = sys.modules[module]
        return table.attribute(owner, path) if "." in path else getattr(owner, path)
    except (KeyError, AttributeError):
        return None
