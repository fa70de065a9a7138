"""Turning the keys of a `feed_dict` into tensors, and its values into arrays."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from typing import Any

import numpy as np

from jflow.graph import literals, nest, shapes, source
from jflow.graph.composite import CompositeTensor, is_tensor
from jflow.graph.context import Array
from jflow.graph.graph import Graph
from jflow.graph.tensor import Tensor
from jflow.ops.host.session_handles import TensorHandle


class Feeds:
    """The tensors that some keys stand for. A key may be a name, a sparse tensor or a tuple."""

    def __init__(self, graph: Graph, keys: Iterable[Any]) -> None:
        self._keys = list(keys)
        self.tensors = [_tensor(graph, leaf) for key in self._keys for leaf in _leaves(key)]
        self.is_flat = not any(isinstance(k, tuple | list | CompositeTensor) for k in self._keys)
        self._accepted: list[Any] = [None] * len(self.tensors)

    def arrays(self, values: Iterable[Any]) -> list[Array]:
        if not self.is_flat:
            values = [leaf for key, v in zip(self._keys, values) for leaf in _spread(key, v)]
        arrays = []
        for index, value in enumerate(values):
            tensor = self.tensors[index]
            dtype = tensor.dtype._numpy
            if type(value) is not np.ndarray or value.dtype is not dtype or dtype.hasobject:
                value = _convert(tensor, value)
            if value.shape != self._accepted[index]:
                _check_shape(tensor, value.shape)
                self._accepted[index] = value.shape
            # Being a view marks an array as someone else's: see `context.kept`.
            arrays.append(value.view())
        return arrays


def _leaves(key: Any) -> list[Any]:
    if isinstance(key, CompositeTensor):
        return key._components()
    if isinstance(key, tuple | list):
        return [leaf for item in key for leaf in _leaves(item)]
    return [key]


def _spread(key: Any, value: Any) -> list[Any]:
    """Take a value apart as `_leaves` does its key."""
    if isinstance(key, CompositeTensor):
        return key._fed_parts(value)
    if not isinstance(key, tuple | list):
        return [value]
    if not (nest.is_sequence(value) or np.ndim(value)) or len(value) != len(key):
        raise ValueError(f"The feed for a tuple of {len(key)} tensors must have as many values.")
    return [leaf for pair in zip(key, value) for leaf in _spread(*pair)]


def _tensor(graph: Graph, key: Any) -> Tensor:
    try:
        tensor = graph.as_graph_element(key, allow_operation=False)
    except (TypeError, ValueError, KeyError) as error:
        raise TypeError("Cannot interpret feed_dict key as Tensor: " + error.args[0]) from None
    if not graph.is_feedable(tensor):
        raise ValueError(
            tensor.op._explain(
                "may not be fed.\nIt is inside a loop or branch, or the graph was built on its "
                "value. Feed a placeholder instead."
            )
        )
    return tensor


def _convert(tensor: Tensor, value: Any) -> np.ndarray:
    if is_tensor(value):
        raise TypeError(
            f"The value of a feed cannot be a tf.Tensor object, but '{tensor.name}' was fed "
            f"{value!r}. Feed a NumPy array, a list or a number: session.run gives one."
        )
    if isinstance(value, TensorHandle):
        value = value._value()
    dtype = tensor.dtype.base_dtype
    try:
        if dtype.name == "string":
            return literals.to_strings(value)
        return _numbers(value, dtype._numpy)
    except (TypeError, ValueError, OverflowError, NotImplementedError) as error:
        kind = TypeError if isinstance(error, TypeError | OverflowError) else ValueError
        raise kind(
            f"Cannot feed this {type(value).__name__} to '{tensor.name}', which is {dtype.name}: "
            f"{error}{source.describe(tensor.op._line)}"
        ) from None


def _numbers(value: Any, dtype: np.dtype[Any]) -> np.ndarray:
    try:
        return np.asarray(value, dtype)
    except OverflowError:
        # TensorFlow refuses a lone integer that does not fit, but wraps those in a list.
        if isinstance(value, int) or dtype.kind not in "iu":
            raise
        return literals.wrapped(value, dtype)
    except ValueError:
        # The NumPy of TensorFlow 1 took an array of one element for a number, as in a list of
        # rewards of which some came from a model.
        return np.asarray(_unboxed(value), dtype)


def _unboxed(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.item() if value.size == 1 else value
    return list(map(_unboxed, value)) if isinstance(value, list | tuple | deque) else value


def _check_shape(tensor: Tensor, shape: tuple[int, ...]) -> None:
    if not shapes.compatible(tensor._shape, shape):
        raise ValueError(
            f"Cannot feed value of shape {shape} for Tensor '{tensor.name}', which has shape "
            f"'{tensor.shape}'{source.describe(tensor.op._line)}\n"
            "  Reshape the value, or give the placeholder None for each size that varies."
        )
