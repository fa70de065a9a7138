"""Assert, and the assertions about the values of a tensor."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.graph import errors, raw, source, static
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.operation import Operation
from jflow.graph.registry import kernel
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import show
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.host import display

Assertion = Callable[..., Operation]

_COMPARISONS = {
    "==": "Equal",
    "!=": "NotEqual",
    "<": "Less",
    "<=": "LessEqual",
    ">": "Greater",
    ">=": "GreaterEqual",
}

# jflow can fold more than TensorFlow, but must not refuse to build a graph that TensorFlow builds:
# a false assertion is harmless in a branch that is never taken.
_KNOWN_EARLY = ("Const", "Shape", "Size", "Rank")


def assert_(
    condition: TensorLike, data: Any, summarize: int | None = None, name: str | None = None
) -> Operation:
    """Fail the step with `data` in the message, unless `condition` holds. This compiles."""
    with name_scope(name, "Assert", [condition, data]):
        return raw.Assert(condition, data, summarize=summarize, name="Assert")


def _failure(data: list[Array], summarize: int) -> str:
    return "assertion failed: " + " ".join(f"[{display.first_entries(x, summarize)}]" for x in data)


@kernel("Assert", read_only=True, always_runs=True, allows_saving=True)
def _assert(cx: Context, condition: Array, data: list[Array], *, summarize: int) -> tuple[()]:
    if np.shape(condition) not in ((), (1,)):
        raise errors.invalid(
            f"needs a scalar condition, not one of shape {show(np.shape(condition))}.\n"
            "Pass tf.reduce_all(condition)."
        )
    cx.require(condition, lambda: f"stopped the step: {_failure(data, summarize)}")
    return ()


def all_true(flags: Tensor) -> Tensor:
    return flags if flags._shape == () else raw.All(raw.Reshape(flags, [-1]), 0)


def _assert_all(
    flags: Tensor, claim: str, operands: dict[str, Tensor], data: Any, summarize: Any, message: Any
) -> Operation:
    """Assert every one of `flags`, and at once if the `operands` that they compare are known."""
    if data is None:
        data = [f"Condition {claim} did not hold element-wise:"]
        for label, operand in operands.items():
            data += [f"{label} ({operand.name}) = ", operand]
    data = list(data) if message is None else [message, *data]
    if all(operand.op.type in _KNOWN_EARLY for operand in operands.values()):
        known = static.fold(flags)
        if known is not None and not known.all():
            values = [static.fold(convert(item)) for item in data]
            text = _failure([v for v in values if v is not None], summarize or 3)
            raise errors.invalid(text + source.describe(source.user_line()))
    return assert_(all_true(flags), data, summarize)


def _named(function: Assertion, name: str, claim: str) -> Assertion:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"Make an op that fails the step unless {claim} for every element."
    return function


def _comparison(default_name: str, symbol: str) -> Assertion:
    def assertion(
        x: Any,
        y: Any,
        data: Any = None,
        summarize: Any = None,
        message: Any = None,
        name: Any = None,
    ) -> Operation:
        with name_scope(name, default_name, [x, y, data]):
            x, y = convert(x, name="x"), convert(y, name="y")
            flags = raw.build(_COMPARISONS[symbol], x, y)
            return _assert_all(flags, f"x {symbol} y", {"x": x, "y": y}, data, summarize, message)

    return _named(assertion, default_name, f"x {symbol} y")


def _sign(default_name: str, symbol: str) -> Assertion:
    def assertion(
        x: Any, data: Any = None, summarize: Any = None, message: Any = None, name: Any = None
    ) -> Operation:
        with name_scope(name, default_name, [x, data]):
            x = convert(x, name="x")
            flags = raw.build(_COMPARISONS[symbol], x, 0)
            return _assert_all(flags, f"x {symbol} 0", {"x": x}, data, summarize, message)

    return _named(assertion, default_name, f"x {symbol} 0")


assert_equal = _comparison("assert_equal", "==")
assert_none_equal = _comparison("assert_none_equal", "!=")
assert_less = _comparison("assert_less", "<")
assert_less_equal = _comparison("assert_less_equal", "<=")
assert_greater = _comparison("assert_greater", ">")
assert_greater_equal = _comparison("assert_greater_equal", ">=")
assert_negative = _sign("assert_negative", "<")
assert_non_positive = _sign("assert_non_positive", "<=")
assert_positive = _sign("assert_positive", ">")
assert_non_negative = _sign("assert_non_negative", ">=")


def assert_near(
    x: Any,
    y: Any,
    rtol: Any = None,
    atol: Any = None,
    data: Any = None,
    summarize: int | None = None,
    message: str | None = None,
    name: str | None = None,
) -> Operation:
    """Assert `|x - y| < atol + rtol * |y|`. Both tolerances default to ten times the epsilon."""
    with name_scope(name, "assert_near", [x, y, rtol, atol, data]):
        x = convert(x, name="x")
        y = convert(y, x.dtype.base_dtype, name="y")
        real = x.dtype.base_dtype.real_dtype
        default = 10 * np.finfo(real._numpy).eps
        rtol = convert(default if rtol is None else rtol, real, name="rtol")
        atol = convert(default if atol is None else atol, real, name="atol")
        if data is None:
            claim = f"x and y not equal to tolerance rtol = {rtol.name}, atol = {atol.name}"
            data = [message or "", claim, f"x ({x.name}) = ", x, f"y ({y.name}) = ", y]
        return assert_(all_true(abs(x - y) < atol + rtol * abs(y)), data, summarize)


def is_numeric_tensor(tensor: Any) -> bool:
    """Give a Python bool: whether this is a Tensor of numbers, which booleans are not."""
    if not isinstance(tensor, Tensor):
        return False
    dtype = tensor.dtype
    return dtype.is_floating or dtype.is_integer or dtype.is_complex or dtype.is_quantized


def _is_ordered(x: TensorLike, comparison: str) -> Tensor:
    flat = raw.Reshape(x, [-1])
    if not is_numeric_tensor(flat):
        raise TypeError(f"Only numbers can be in order, and this is {flat.dtype.name}.")
    return raw.All(raw.build(comparison, flat[:-1], flat[1:]), 0)


def is_non_decreasing(x: TensorLike, name: str | None = None) -> Tensor:
    """Give a boolean scalar: whether `x[i] <= x[i + 1]` all through the flattened tensor."""
    with name_scope(name, "is_non_decreasing", [x]):
        return _is_ordered(x, "LessEqual")


def is_strictly_increasing(x: TensorLike, name: str | None = None) -> Tensor:
    """Give a boolean scalar: whether `x[i] < x[i + 1]` all through the flattened tensor."""
    with name_scope(name, "is_strictly_increasing", [x]):
        return _is_ordered(x, "Less")
