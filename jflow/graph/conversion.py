"""`constant` and `convert_to_tensor`: how values enter a graph."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from jflow.graph import dtypes, literals
from jflow.graph.defaults import get_default_graph
from jflow.graph.dtypes import DType, as_dtype
from jflow.graph.eager import EagerTensor, WithValue, executing_eagerly
from jflow.graph.operation import Operation
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Operators, Tensor, TensorLike

_Converter = Callable[..., Any]
_converters: list[tuple[int, Any, _Converter]] = []
# The types of plain values for which no converter is registered.
_plain_types = {int, float, list, tuple, np.ndarray}


def constant(
    value: Any,
    dtype: Any = None,
    shape: Any = None,
    name: str | None = "Const",
    verify_shape: bool = False,
) -> Tensor:
    """Make a tensor from a copy of `value`. If `shape` is larger, the last element repeats."""
    dtype = None if dtype is None else as_dtype(dtype).base_dtype
    if shape is None and (plain := literals.plain_array(value, dtype)):
        return from_array(*plain, name or "Const")
    if _holds_tensor(value) and _holds_tensor(value := _value_of(value)):
        raise TypeError("tf.constant takes values, not tensors. Use tf.convert_to_tensor.")
    array = literals.to_array(value, dtype)
    if dtype is None and isinstance(value, list | tuple) and executing_eagerly():
        array = literals.by_first_item(value, array)
    if shape is not None:
        array = literals.with_shape(array, shape, verify_shape)
    return from_array(array, dtype or as_dtype(array.dtype), name or "Const")


def _value_of(item: object) -> object:
    if isinstance(item, list | tuple):
        return list(map(_value_of, item))
    is_known = isinstance(item, EagerTensor) or (
        isinstance(item, WithValue) and executing_eagerly()
    )
    return item.numpy() if is_known else item  # type: ignore[attr-defined]


def from_array(array: np.ndarray, dtype: DType, name: str) -> Tensor:
    """Make a constant that owns `array`."""
    array.setflags(write=False)
    graph = get_default_graph()
    if graph._scopes.is_eager:
        return EagerTensor(array, dtype)
    attrs = {"value": array, "dtype": dtype}
    return graph._add_op("Const", (), attrs, graph._scope_for(name)).outputs[0]


def convert_to_tensor(
    value: TensorLike,
    dtype: Any = None,
    name: str | None = None,
    preferred_dtype: Any = None,
    dtype_hint: Any = None,
) -> Tensor:
    """Return `value` as a tensor. A tensor is never cast: the wrong dtype is an error."""
    if dtype is None and type(value) in (Tensor, EagerTensor):
        return value
    return convert(value, dtype, name, dtype_hint if preferred_dtype is None else preferred_dtype)


def convert(
    value: TensorLike,
    dtype: Any = None,
    name: str | None = None,
    preferred_dtype: Any = None,
    as_ref: bool = False,
) -> Tensor:
    """Like `convert_to_tensor`; with `as_ref` a variable gives its mutable tensor."""
    if type(value) is EagerTensor and (dtype is None or dtype is value.dtype):
        return value
    if dtype is None and preferred_dtype is not None and _may_take(value, preferred_dtype):
        try:
            return convert(value, preferred_dtype, name, as_ref=as_ref)
        except (TypeError, ValueError):
            pass
    dtype = None if dtype is None else as_dtype(dtype).base_dtype
    if type(value) in _plain_types and (plain := literals.plain_array(value, dtype)):
        return from_array(*plain, name or "Const")
    tensor = value if isinstance(value, Tensor) else _convert_other(value, dtype, name, as_ref)
    if dtype is not None and tensor.dtype.base_dtype is not dtype:
        raise ValueError(
            f"Tensor conversion requested dtype {dtype.name} for '{tensor.name}', which has dtype "
            f"{tensor.dtype.base_dtype.name}. Use tf.cast to change a dtype."
        )
    return tensor


def _may_take(value: object, preferred_dtype: object) -> bool:
    """Tensors keep their dtype, but for floats in a list of sizes, as in `[size / 2, -1]`."""
    if (first := _first_tensor(value)) is None:
        return True
    return first is not value and first.dtype.is_floating and as_dtype(preferred_dtype).is_integer


def _convert_other(value: Any, dtype: DType | None, name: str | None, as_ref: bool) -> Tensor:
    for _, kinds, function in _converters:
        if isinstance(value, kinds):
            tensor = function(value, dtype=dtype, name=name, as_ref=as_ref)
            if tensor is not NotImplemented:
                return tensor
    if isinstance(value, Operation):
        raise TypeError(f"Can't convert Operation '{value.name}' to Tensor: use its outputs.")
    if _holds_tensor(value):
        return _pack(value, dtype, name or "packed")
    return constant(value, dtype, name=name)


def _holds_tensor(value: Any) -> bool:
    return _first_tensor(value) is not None


def _first_tensor(value: Any) -> Any:
    if isinstance(value, list | tuple):
        found = (_first_tensor(item) for item in value if type(item) not in (int, float))
        return next((tensor for tensor in found if tensor is not None), None)
    return value if isinstance(value, Operators) else None


def _pack(items: Any, dtype: DType | None, name: str) -> Tensor:
    """Stack a nested list that has tensors in it. All are cast if the first is not of `dtype`."""
    first = _first_tensor(items)
    if dtype is not None and dtype is not first.dtype.base_dtype:
        first = _first_tensor(items := _cast_tensors(items, dtype))
    dtype = first.dtype.base_dtype
    with name_scope(name, values=[first]) as scope:
        parts = []
        for index, item in enumerate(items):
            if isinstance(item, Operators) and item.dtype.base_dtype is not dtype:  # type: ignore[attr-defined]
                raise TypeError(f"Cannot stack {item!r} with {dtype.name} values. Use tf.cast.")
            parts.append(convert(item, dtype, str(index)))
        attrs = {"N": len(parts), "T": dtype, "axis": 0}
        return get_default_graph()._add_op("Pack", parts, attrs, scope[:-1]).outputs[0]


def _cast_tensors(item: object, dtype: DType) -> object:
    if isinstance(item, list | tuple):
        return [_cast_tensors(each, dtype) for each in item]
    if not isinstance(item, Operators) or (tensor := convert(item)).dtype.base_dtype is dtype:
        return item
    graph = get_default_graph()
    attrs = {"SrcT": tensor.dtype.base_dtype, "DstT": dtype, "Truncate": False}
    return graph._add_op("Cast", [tensor], attrs, graph._scope_for("Cast")).outputs[0]


def convert_n_to_tensor(
    values: Iterable[TensorLike],
    dtype: Any = None,
    name: str | None = None,
    preferred_dtype: Any = None,
) -> list[Tensor]:
    return [
        convert(value, dtype, name and f"{name}_{index}", preferred_dtype)
        for index, value in enumerate(values)
    ]


def register_tensor_conversion_function(
    base_type: Any, conversion_func: _Converter, priority: int = 100
) -> None:
    """Teach `convert_to_tensor` a class, by `function(value, dtype, name, as_ref)`."""
    if not callable(conversion_func):
        raise TypeError("conversion_func must be callable.")
    _converters.append((priority, base_type, conversion_func))
    _converters.sort(key=lambda entry: entry[0])
    _plain_types.difference_update([kind for kind in _plain_types if issubclass(kind, base_type)])


def shape_tensor(shape: Any, name: str = "shape") -> Tensor:
    """Convert a shape argument, for which an empty list means int32 and not float32."""
    empty = isinstance(shape, list | tuple) and not shape
    return convert(shape, dtypes.int32 if empty else None, name)
