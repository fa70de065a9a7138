"""What layers written outside TensorFlow import from the modules of `python.keras.utils`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable

from jflow.graph.shapes import Dimension, TensorShape
from jflow.layers.base import Layer


def normalize_padding(value: str | list | tuple) -> str | list | tuple:
    if isinstance(value, str) and value.lower() not in ("valid", "same", "causal"):
        raise ValueError(f"padding must be 'valid', 'same', 'causal' or a list, not {value!r}.")
    return value.lower() if isinstance(value, str) else value


def has_arg(fn: Callable[..., object], name: str, accept_all: bool = False) -> bool:
    spec = inspect.getfullargspec(fn)
    return name in spec.args or (accept_all and spec.varkw is not None)


def to_list(x: object) -> list:
    return x if isinstance(x, list) else [x]


def convert_shapes(input_shape: object, to_tuples: bool = True) -> object:
    """Turn each shape in a structure into a tuple, or else into a TensorShape."""
    if isinstance(input_shape, dict):
        return {key: convert_shapes(shape, to_tuples) for key, shape in input_shape.items()}
    if isinstance(input_shape, list | tuple) and not all(
        size is None or isinstance(size, int | Dimension) for size in input_shape
    ):
        return type(input_shape)(convert_shapes(shape, to_tuples) for shape in input_shape)
    shape = TensorShape(input_shape)
    return tuple(shape.as_list()) if to_tuples else shape


def shape_type_conversion(fn: Callable[[Layer, object], object]) -> Callable[..., object]:
    """Give a layer's method its shapes as tuples, and make TensorShapes of those it returns."""

    @functools.wraps(fn)
    def method(layer: Layer, input_shape: object) -> object:
        result = fn(layer, None if input_shape is None else convert_shapes(input_shape))
        return None if result is None else convert_shapes(result, to_tuples=False)

    return method
