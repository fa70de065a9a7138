"""What layers written outside TensorFlow import from the modules of `python.keras.utils`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable

from jflow.graph import nest
from jflow.layers.base import Layer
from jflow.layers.calls import as_shapes
from jflow.layers.keras.bytecode import describe_function, take_function
from jflow.layers.keras.objects import CustomObjectScope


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
    shapes = as_shapes(input_shape)
    return nest.map_structure(lambda shape: tuple(shape.as_list()), shapes) if to_tuples else shapes


def shape_type_conversion(fn: Callable[[Layer, object], object]) -> Callable[..., object]:
    """Give a layer's method its shapes as tuples, and make TensorShapes of those it returns."""

    @functools.wraps(fn)
    def method(layer: Layer, input_shape: object) -> object:
        result = fn(layer, None if input_shape is None else convert_shapes(input_shape))
        return None if result is None else convert_shapes(result, to_tuples=False)

    return method


def make_batches(size: int, batch_size: int) -> list[tuple[int, int]]:
    return [(start, min(size, start + batch_size)) for start in range(0, size, batch_size)]


def slice_arrays(
    arrays: object, start: int | list[int] | None = None, stop: int | None = None
) -> object:
    """Take the rows from `start` to `stop`, or those that `start` lists."""
    if isinstance(arrays, list):
        return [x if x is None else slice_arrays(x, start, stop) for x in arrays]
    if not hasattr(arrays, "__getitem__"):
        return [None]
    return arrays[list(start) if isinstance(start, Iterable) else slice(start, stop)]


def is_all_none(structure: object) -> bool:
    return all(item is None for item in nest.flatten(structure))


def func_dump(func: Callable[..., object]) -> object:
    return describe_function("function", func)["function"]


def func_load(
    code: str | tuple,
    defaults: object = None,
    closure: object = None,
    globs: dict[str, object] | None = None,
) -> object:
    stored = (code, defaults, closure) if isinstance(code, str) else code
    with CustomObjectScope(globs or {}):
        return take_function({"function": stored, "function_type": "lambda"}, "function")
