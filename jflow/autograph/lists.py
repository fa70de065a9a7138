"""Lists that a loop of the graph can grow, for `Feature.LISTS`. They are TensorArrays."""

from __future__ import annotations

from collections.abc import MutableMapping, Sequence
from typing import cast

from jflow.autograph.state import is_staged
from jflow.graph import dtypes, raw
from jflow.graph.conversion import convert
from jflow.graph.dtypes import DType
from jflow.graph.eager import executing_eagerly
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.control.tensor_array import TensorArray


def typed_list(
    entity: Sequence[TensorLike] | TensorArray, dtype: DType, shape: Sequence[int] | None = None
) -> object:
    if not isinstance(entity, list) or executing_eagerly():
        return entity
    array = TensorArray(dtype, 0, dynamic_size=True, element_shape=shape)
    array._make_list()
    for index, element in enumerate(entity):
        array = array.write(index, element)
    return array


def append(target: list[object] | TensorArray, element: TensorLike) -> object:
    if isinstance(target, TensorArray):
        return target.write(target.size(), element)
    target.append(element)
    return target


def get_item(target: object, key: TensorLike) -> object:
    if isinstance(target, TensorArray):
        return target.read(key)
    if isinstance(target, Tensor) and target.dtype is dtypes.string and target._shape == ():
        return raw.Substr(target, key, 1)
    return cast(MutableMapping[object, object], target)[key]


def set_item(target: object, key: TensorLike, value: TensorLike) -> object:
    if isinstance(target, TensorArray):
        return target.write(key, value)
    if is_staged(target):
        return raw.TensorScatterUpdate(convert(target), [[key]], [value])
    cast(MutableMapping[object, object], target)[key] = value
    return target


def stack(
    list_or_tensor: object, element_dtype: DType | None = None, strict: bool = True
) -> object:
    """Stack a list of the graph. Unless `strict`, give anything else back."""
    if isinstance(list_or_tensor, TensorArray):
        return list_or_tensor.stack()
    if strict and not isinstance(list_or_tensor, Tensor):
        raise ValueError(
            f"{list_or_tensor!r:.80} must be stackable when strict=True. Convert with "
            "Feature.LISTS and call set_element_type on the list, or use tf.stack."
        )
    return list_or_tensor
