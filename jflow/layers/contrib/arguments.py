"""What the authors of layers use to read sizes and flags: the two `utils` modules of TensorFlow."""

from __future__ import annotations

from typing import Any

from jflow.graph import static
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor
from jflow.layers.configured import sizes_per_axis
from jflow.layers.standard import spatial
from jflow.ops.control import conditionals


def _known_size(shape: Any, axis: int, min_rank: int) -> int:
    shape = TensorShape(shape)
    if shape.ndims is None or shape.ndims < min_rank or shape.as_list()[axis] is None:
        raise ValueError(
            f"Shape {shape} must have at least {min_rank} axes, and a known size on axis {axis}."
        )
    return shape.as_list()[axis]


def last_dimension(shape: Any, min_rank: int = 1) -> int:
    return _known_size(shape, -1, min_rank)


def channel_dimension(shape: Any, data_format: str, min_rank: int = 1) -> int:
    return _known_size(shape, 1 if data_format == "channels_first" else -1, min_rank)


def n_positive_integers(n: int, value: Any) -> tuple[int, ...]:
    sizes = sizes_per_axis(value, n, "The value")
    if min(sizes) < 1:
        raise ValueError(f"Expected positive integers, but got {value!r}.")
    return sizes


def two_element_tuple(int_or_tuple: Any) -> tuple[int, ...]:
    return sizes_per_axis(int_or_tuple, 2, "The value")


def normalize_tuple(value: Any, n: int, name: str) -> tuple[int, ...]:
    return sizes_per_axis(value, n, name)


def convert_data_format(data_format: str, ndim: int) -> str:
    return spatial.op_format(ndim - 2, data_format)


def deconv_output_length(
    input_length: int | None, filter_size: int, padding: str, stride: int
) -> int | None:
    return spatial.deconv_output_length(input_length, filter_size, padding, None, stride)


def constant_value(value_or_tensor_or_var: Any, dtype: Any = None) -> Any:
    """Give the value if it is known while building, and else None."""
    value = value_or_tensor_or_var
    if value is None:
        raise ValueError("constant_value needs a value, a tensor or a variable, not None.")
    if not hasattr(value, "graph"):
        return value
    if dtype and value.dtype != dtype:
        raise ValueError(f"{value!r} does not have dtype {dtype}.")
    return static.constant_value(value) if isinstance(value, Tensor) else None


def static_cond(pred: Any, fn1: Any, fn2: Any) -> Any:
    return conditionals.smart_cond(bool(pred), fn1, fn2)


def smart_cond(pred: Any, fn1: Any, fn2: Any, name: str | None = None) -> Any:
    return conditionals.smart_cond(pred, fn1, fn2, name)
