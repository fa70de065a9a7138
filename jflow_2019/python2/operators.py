"""Python 2's division and ordering, and the special methods of its classes."""

from __future__ import annotations

import functools
import numbers
import operator
import sys
from collections.abc import Callable

from jflow_2019 import runtime
from jflow_2019.python2.strings import text

Operator = Callable[[object, object], object]


def is_whole(value: object) -> bool:
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, list | tuple):
        value = numpy.asarray(value)
    if numpy and isinstance(value, numpy.ndarray | numpy.generic):
        return value.dtype.kind in "biu"
    return isinstance(value, int)


def _divide(left: object, right: object, floor: Operator, true: Operator) -> object:
    if method := getattr(type(left), "__div__", None):  # noqa: SIM102
        if (result := method(left, right)) is not NotImplemented:
            return result
    if method := getattr(type(right), "__rdiv__", None):  # noqa: SIM102
        if (result := method(right, left)) is not NotImplemented:
            return result
    return floor(left, right) if is_whole(right) and is_whole(left) else true(left, right)


def divide(left: object, right: object) -> object:
    if type(right) is int:
        if type(left) is int:
            return left // right
        if type(left) is float:
            return left / right
    elif type(right) is float and type(left) in (int, float):
        return left / right  # type: ignore[operator]
    return _divide(*runtime.operands(left, right), operator.floordiv, operator.truediv)


def divide_in_place(left: object, right: object) -> object:
    if method := getattr(type(left), "__idiv__", None):
        return method(left, right)
    if not hasattr(left, "__itruediv__"):
        return divide(left, right)
    return _divide(left, runtime.update(left, right), operator.ifloordiv, operator.itruediv)


def is_unordered(error: TypeError) -> bool:
    return "not supported between instances of" in str(error)


def _rank(value: object) -> tuple[int, str]:
    """None came before numbers, and those before all else, by the names of their types."""
    if value is None or isinstance(value, numbers.Number):
        return int(value is not None), ""
    return 2, "str" if isinstance(value, str | bytes) else type(value).__name__


def cmp(left: object, right: object) -> int:
    try:
        return -1 if left < right else 1 if left > right else 0  # type: ignore[operator]
    except TypeError as error:
        if not is_unordered(error):
            raise
    if _rank(left) != _rank(right):
        return cmp(_rank(left), _rank(right))
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        return next(filter(None, map(cmp, left, right)), 0) or cmp(len(left), len(right))
    if isinstance(left, str | bytes):
        return cmp(text(left), text(right))
    if isinstance(left, dict) and isinstance(right, dict):
        items = (sorted(each.items(), key=in_order) for each in (left, right))
        return cmp(len(left), len(right)) or cmp(*items)
    return cmp(id(left), id(right))


in_order = functools.cmp_to_key(cmp)


def _ordering(compare: Operator) -> Operator:
    def ordered(left: object, right: object) -> object:
        try:
            return compare(left, right)
        except TypeError as error:
            # An array is compared element by element, so one answer for it would be wrong.
            if not is_unordered(error) or any(getattr(x, "ndim", 0) for x in (left, right)):
                raise
        return compare(cmp(left, right), 0)

    return ordered


lt, le, gt, ge = map(_ordering, (runtime.lt, runtime.le, runtime.gt, runtime.ge))


def _by_cmp(compare: Operator) -> Operator:
    def method(self: object, other: object) -> object:
        sign = self.__cmp__(other)  # type: ignore[attr-defined]
        return sign if sign is NotImplemented else compare(sign, 0)

    return method


def _giving_text(method: Callable[[object], str]) -> Callable[[object], str]:
    return functools.wraps(method)(lambda self: text(method(self)))


def with_special_methods(kind: type) -> type:
    """Give a class the special methods of Python 3 that stand for those which it defines."""
    own = dict(vars(kind))
    added: dict[str, object] = {}
    if callable(own.get("next")) and not hasattr(kind, "__next__"):
        added["__next__"] = lambda self: self.next()
    if "__nonzero__" in own and "__bool__" not in own:
        added["__bool__"] = lambda self: bool(own["__nonzero__"](self))
    for name in ("__lt__", "__le__", "__eq__", "__ne__", "__gt__", "__ge__"):
        if "__cmp__" in own and getattr(kind, name) is getattr(object, name):
            added[name] = _by_cmp(getattr(operator, name))
    if "__eq__" in own and kind.__hash__ is None:
        added["__hash__"] = kind.__mro__[1].__hash__
    for name in own.keys() & {"__str__", "__repr__"}:
        added[name] = _giving_text(own[name])
    for name, method in added.items():
        setattr(kind, name, method)
    return kind
