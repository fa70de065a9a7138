"""The dtypes, shapes and names that describe the elements of a queue or staging area."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from jflow.graph.conversion import convert_to_tensor
from jflow.graph.dtypes import DType, as_dtype
from jflow.graph.shapes import TensorShape, as_shape
from jflow.graph.tensor import Tensor


def as_list(items: Any) -> list[Any]:
    return list(items) if isinstance(items, list | tuple) else [items]


def dtype_list(dtypes: Any) -> list[DType]:
    if dtypes is None:
        raise TypeError("A queue needs the dtypes of its components.")
    return [as_dtype(dtype) for dtype in as_list(dtypes)]


def shape_list(shapes: Any) -> list[TensorShape] | None:
    """Read a list of shapes, or one shape given as a list of sizes."""
    if shapes is None:
        return None
    if isinstance(shapes, TensorShape):
        return [shapes]
    if not isinstance(shapes, list | tuple):
        raise TypeError(f"shapes must be a list with a shape for each component, not {shapes!r}.")
    if all(size is None or isinstance(size, int) for size in shapes):
        shapes = [shapes]
    return [as_shape(shape) for shape in shapes]


class Components:
    """A base class for what holds elements, which are dictionaries if there are `names`."""

    def __init__(self, dtypes: Sequence[DType], shapes: Any, names: Any) -> None:
        self._dtypes = list(dtypes)
        self._shapes = [as_shape(s) for s in ([None] * len(dtypes) if shapes is None else shapes)]
        self._names = None if names is None else as_list(names)
        for what, items in (("shapes", self._shapes), ("names", self._names)):
            if items is not None and len(items) != len(dtypes):
                raise ValueError(f"There are {len(dtypes)} dtypes but {len(items)} {what}.")

    @property
    def dtypes(self) -> list[DType]:
        return self._dtypes

    @property
    def shapes(self) -> list[TensorShape]:
        return self._shapes

    @property
    def names(self) -> list[str] | None:
        return self._names

    def _flat(self, values: Any) -> list[Any]:
        if isinstance(values, dict) != bool(self._names):
            wanted = f"a dictionary of {self._names}" if self._names else "a list: it has no names"
            raise ValueError(f"This {type(self).__name__} takes {wanted}.")
        if self._names and sorted(values) != sorted(self._names):
            raise ValueError(f"An element needs the keys {self._names}, not {list(values)}.")
        return [values[name] for name in self._names] if self._names else as_list(values)

    def _converted(self, values: list[Any]) -> list[Tensor]:
        return [
            convert_to_tensor(value, dtype, f"component_{index}")
            for index, (value, dtype) in enumerate(zip(values, self._dtypes))
        ]

    def _packed(self, tensors: list[Tensor], leading: Sequence[int | None] = ()) -> Any:
        for tensor, shape in zip(tensors, self._shapes):
            tensor.set_shape(TensorShape(leading).concatenate(shape))
        if self._names:
            return dict(zip(self._names, tensors))
        return tensors[0] if len(tensors) == 1 else list(tensors)
