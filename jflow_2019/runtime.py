"""What rewritten code calls, under the built-in name `__jflow__`.

Where a warning may follow, a helper gives back the thing to call, or the values to call it on. So
the call itself has the program's frame above it. The bytecode of a saved Keras `Lambda` may use
these names, so they never change.
"""

# ruff: noqa: F401
from __future__ import annotations

import builtins
import operator
import sys
from collections.abc import Callable
from operator import add, and_, floordiv, lshift, mod, mul, or_, pow, rshift, sub, truediv, xor

from jflow_2019 import table, vectors
from jflow_2019.changes import callee, member, passed, real

Operator = Callable[[object, object], object]
Rule = Callable[[object, object], tuple[object, object]]
Rules = dict[tuple[type, type], Rule]

NUMPY: set[type] = set()
"""NumPy's array and numeric scalar types, once it is imported."""

CAST: set[type] = set()
"""Those, and the types of other modules that hold an array and follow its rules."""

SEARCHED: dict[type, Callable[..., object]] = {}
"""For each type in which `in` compares and does not hash, what stands for it there."""

RULES: Rules = {}
"""For each pair of types that NumPy 1 promoted otherwise, what casts the two operands."""

QUOTIENT_RULES: Rules = {}
"""The same for `/`, which gave float32 between narrow integer scalars."""

SIGNED_RULES: Rules = {}
"""The same for `//`, `%`, `**` and bitwise operators, which widened unsigned arrays to signed."""

REFUSALS = (OverflowError, ValueError, TypeError) if table.REFUSES_VECTORS_OF_ONE else OverflowError
"""What an array raises for a value that NumPy 1 stored."""

WIDER: dict[type, Callable[[object], object]] = {}
"""What each narrow scalar type became beside a Python number."""


class Keeper:
    """At exit Python drops the added built-in names, and then runs the program's `__del__`s."""

    def __init__(self) -> None:
        self._builtins, self._runtime = vars(builtins), sys.modules[__name__]
        self._builtins.update(__jflow__=self._runtime, __jflow_keeper__=self)

    def __del__(self) -> None:
        self._builtins["__jflow__"] = self._runtime


def operands(left: object, right: object, rules: Rules = RULES) -> tuple[object, object]:
    """Cast two operands so that this NumPy gives their result the dtype that NumPy 1 did."""
    if type(left) in CAST or type(right) in CAST:
        rule = rules.get((type(left), type(right)))
        if rule is not None:
            return rule(left, right)
    return left, right


def widen(value: object) -> object:
    """Do as `operands` does beside a small number, which only a narrow scalar needs."""
    return WIDER[type(value)](value) if type(value) in WIDER else value


def update(total: object, value: object, rules: Rules = RULES) -> object:
    """Do as `operands` does for `total += value`, in which only the value can be replaced."""
    if type(total) in CAST or type(value) in CAST:
        rule = rules.get((type(total), type(value)))
        if rule is not None:
            if hasattr(total, "__iadd__"):  # An array, which has to change in place.
                return RULES[type(total), type(value)](total, value)[1]
            left, right = rule(total, value)
            return right if left is total else Operand(value, rules)
    return value


def casting(operate: Operator, rules: Rules = RULES) -> Operator:
    def cast(left: object, right: object) -> object:
        if type(left) in CAST or type(right) in CAST:
            left, right = operands(left, right, rules)
        return operate(left, right)

    return cast


def _equating(operate: Operator, if_unlike: bool) -> Operator:
    """An array was simply unequal to text, and to an array or a list of another shape."""

    def equate(left: object, right: object) -> object:
        if type(left) not in CAST and type(right) not in CAST:
            return operate(left, right)
        if type(left) in vectors.ARRAYS:
            if type(right) is str and left.dtype.kind in "biufc":  # type: ignore[attr-defined]
                return if_unlike
            if type(right) is list and not right and not left.size:  # type: ignore[attr-defined]
                return False  # The result was an empty array, which counted as false.
        try:
            return operate(*operands(left, right))
        except ValueError as error:
            if "could not be broadcast" not in str(error):
                raise
        return if_unlike

    return equate


lt, le, gt, ge = map(casting, (operator.lt, operator.le, operator.gt, operator.ge))  # type: ignore[arg-type]
eq, ne = _equating(operator.eq, False), _equating(operator.ne, True)


def searched(values: object) -> object:
    return SEARCHED[type(values)](values) if type(values) in SEARCHED else values


def _forward(operate: Operator) -> Callable[[Operand, object], object]:
    return lambda self, other: operate(*operands(self.value, unlinked(other), self.rules))


def _reflected(operate: Operator) -> Callable[[Operand, object], object]:
    return lambda self, other: operate(*operands(other, self.value, self.rules))


class Operand:
    """Stands for a value in an operator whose other operand cannot be reached in any other way."""

    __array_ufunc__ = None

    def __init__(self, value: object, rules: Rules = RULES) -> None:
        self.value, self.rules = value, rules

    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = map(_forward, (lt, le, gt, ge, eq, ne))  # type: ignore[assignment]
    __add__, __sub__, __mul__, __truediv__ = map(_forward, (add, sub, mul, truediv))
    __floordiv__, __mod__, __pow__ = map(_forward, (floordiv, mod, pow))
    __lshift__, __rshift__ = map(_forward, (lshift, rshift))
    __and__, __or__, __xor__ = map(_forward, (and_, or_, xor))
    __radd__, __rsub__, __rmul__, __rtruediv__ = map(_reflected, (add, sub, mul, truediv))
    __rfloordiv__, __rmod__, __rpow__ = map(_reflected, (floordiv, mod, pow))
    __rlshift__, __rrshift__ = map(_reflected, (lshift, rshift))
    __rand__, __ror__, __rxor__ = map(_reflected, (and_, or_, xor))


def link(value: object) -> object:
    """Prepare an operand of a chain of comparisons. Python's numbers defer to an `Operand`."""
    return value if type(value) is int or type(value) is float else Operand(value)


def unlinked(value: object) -> object:
    return value.value if type(value) is Operand else value


def update_item(totals: object, key: object, value: object) -> object:
    """Serve `totals[key] += value` in bytecode that an earlier release saved."""
    if type(totals) in NUMPY:
        return update(totals, value)
    if isinstance(totals, dict):
        return update(totals.get(key, 0), value)
    return update(totals[key], value) if type(totals) is list and type(key) is int else value


def formatted(values: object) -> object:
    """Let `"%f" % values` take vectors of one element."""
    return vectors.as_numbers(values)


def fitted(array: object, value: object) -> object:
    """After `array[index] = value` has failed, give what NumPy 1 stored, or else fail again."""
    if type(array) in NUMPY:
        if isinstance(sys.exception(), OverflowError):
            if (wide := sys.modules["numpy"].asarray(value)).dtype.kind in "iuf":
                return wide.astype(array.dtype)  # type: ignore[attr-defined]
        elif (element := stored(array, value)) is not value:
            return element
    raise


def stored(array: object, value: object) -> object:
    """Let `array[index] = value` put a vector of one element in a single place."""
    if type(value) in NUMPY and type(array) in NUMPY:
        return vectors.as_element(array, value)  # type: ignore[arg-type]
    return value


def index(key: object) -> object:
    """NumPy 1 took a list that has a slice for a tuple."""
    has_slice = type(key) is list and any(isinstance(item, slice) for item in key)
    return tuple(key) if has_slice else key  # type: ignore[arg-type]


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
