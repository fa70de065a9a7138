"""Python's arithmetic, comparison and logical operators, for tensors, variables and ragged tensors.

`==` compares identity, so that a tensor can be a feed's key, until `equality.py` changes that.
"""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jflow.graph import dtypes, raw
from jflow.graph.conversion import convert
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Operators, Tensor, TensorLike
from jflow.ops.maths import binary, logic, unary
from jflow.ops.ragged import dispatch, subscripts
from jflow.ops.ragged.tensor import RaggedTensor

_PLAIN = (Operators, numbers.Number, Sequence, np.ndarray, np.generic)


def _add(x: TensorLike, y: TensorLike, name: str) -> Tensor:
    tensor: Any = x if isinstance(x, Operators) else y
    return raw.build(
        "Add" if tensor.dtype.base_dtype is dtypes.string else "AddV2", x, y, name=name
    )


def _matmul(x: TensorLike, y: TensorLike, name: str) -> Tensor:
    from jflow.ops.linalg import products

    return products.matmul(x, y, name=name)


def _following(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Give a Python operand the dtype of the tensor, for a builder that would not."""

    def build(x: TensorLike, y: TensorLike, name: str) -> Tensor:
        with name_scope(name, values=[x, y]) as scope:
            if not isinstance(x, Operators):
                x = convert(x, y.dtype, "x")
            elif not isinstance(y, Operators):
                y = convert(y, x.dtype, "y")  # type: ignore[attr-defined]
            return function(x, y, scope)

    return build


_ARITHMETIC: dict[str, Callable[..., Tensor]] = {
    "add": _add,
    "sub": binary.subtract,
    "mul": binary.multiply,
    "truediv": binary.truediv,
    "floordiv": binary.floor_div,
    "div": _following(binary.div),
    "mod": binary.floormod,
    "pow": binary.pow,
    "matmul": _following(_matmul),
    "and": logic.logical_and,
    "or": logic.logical_or,
    "xor": logic.logical_xor,
}
_DIRECT: dict[str, Callable[..., Tensor]] = {
    "neg": unary.negative,
    "abs": unary.abs,
    "invert": logic.logical_not,
    "lt": logic.less,
    "le": logic.less_equal,
    "gt": logic.greater,
    "ge": logic.greater_equal,
}


def _attach(name: str, function: Callable[..., Tensor]) -> None:
    def forward(self: Operators, other: Any) -> Any:
        try:
            return function(self, other, name)
        except (TypeError, ValueError):
            # A class that cannot be a tensor may know how to combine itself with one.
            if not isinstance(other, _PLAIN) and hasattr(type(other), f"__r{name}__"):
                return NotImplemented
            raise

    def reflected(self: Operators, other: Any) -> Tensor:
        return function(other, self, name)

    setattr(Operators, f"__{name}__", forward)
    setattr(Operators, f"__r{name}__", reflected)
    if name != "matmul":
        pair = functools.partial(dispatch.each_pair, lambda x, y: function(x, y, name))
        setattr(RaggedTensor, f"__{name}__", lambda self, other: pair({"x": self, "y": other}))
        setattr(RaggedTensor, f"__r{name}__", lambda self, other: pair({"x": other, "y": self}))
    Tensor.OVERLOADABLE_OPERATORS |= {f"__{name}__", f"__r{name}__"}


for _name, _function in _ARITHMETIC.items():
    _attach(_name, _function)
for _name, _function in _DIRECT.items():
    setattr(Operators, f"__{_name}__", _function)
    setattr(RaggedTensor, f"__{_name}__", _function)
    Tensor.OVERLOADABLE_OPERATORS.add(f"__{_name}__")
RaggedTensor.__getitem__ = subscripts.subscript  # type: ignore[method-assign, assignment]
