"""Values made of several tensors: `IndexedSlices` and `SparseTensor`."""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence
from typing import Any

from jflow.graph import defaults, dtypes, raw, shape_rules, static
from jflow.graph.conversion import convert, register_tensor_conversion_function
from jflow.graph.dtypes import DType
from jflow.graph.graph import Graph
from jflow.graph.operation import Operation
from jflow.graph.scopes import name_scope
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Operators, Tensor, TensorLike

IndexedSlicesValue = collections.namedtuple("IndexedSlicesValue", "values indices dense_shape")
SparseTensorValue = collections.namedtuple("SparseTensorValue", "indices values dense_shape")
SparseTensorValue.__doc__ = "The three arrays that feed a SparseTensor, or that fetching one gives."


class CompositeTensor:
    """Several tensors that are fed, fetched and passed through control flow together.

    A library's subclass has a `_type_spec`, which takes it apart and puts it together.
    """

    values: Any
    indices: Any
    dense_shape: Any
    _value_type: Any
    _type_spec: Any

    def _components(self) -> list[Tensor]:
        from jflow.graph import nest

        return nest.flatten(self._type_spec._to_components(self), True)

    def _with_components(self, tensors: Sequence[Tensor]) -> Any:
        from jflow.graph import nest

        parts = nest.pack_sequence_as(self._type_spec._to_components(self), tensors, True)
        return self._type_spec._from_components(parts)

    def _as_value(self, arrays: Sequence[Any]) -> Any:
        return self._with_components(arrays)

    def _fed_parts(self, value: Any) -> list[Any]:
        """Take apart a value that is fed, as `_components` does this."""
        return value._components()


class ValuesComposite(CompositeTensor):
    """A composite tensor with the dtype and the place of its `values`."""

    def _components(self) -> list[Tensor]:
        parts = (getattr(self, field) for field in self._value_type._fields)
        return [part for part in parts if part is not None]

    def _with_components(self, tensors: Sequence[Tensor]) -> Any:
        return type(self)(*tensors)

    def _as_value(self, arrays: Sequence[Any]) -> Any:
        return self._value_type(*arrays, *[None] * (3 - len(arrays)))

    def _fed_parts(self, value: Any) -> list[Any]:
        if not isinstance(value, tuple | list) or len(value) != 3:
            fields = ", ".join(self._value_type._fields)
            raise TypeError(f"A {type(self).__name__} is fed a tuple of ({fields}).")
        return list(value[: len(self._components())])

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def op(self) -> Operation:
        return self.values.op

    @property
    def graph(self) -> Graph:
        return self.values.graph


class IndexedSlices(ValuesComposite):
    """Some rows of a larger tensor, which is zero elsewhere: the gradient of a gather."""

    _value_type = IndexedSlicesValue
    _unsummed: IndexedSlices | None = None

    def __init__(self, values: Any, indices: Any, dense_shape: Any = None) -> None:
        self.values, self.indices, self.dense_shape = values, indices, dense_shape

    @property
    def name(self) -> str:
        return self.values.name

    @property
    def device(self) -> str:
        return self.values.device

    @property
    def _terms(self) -> IndexedSlices:
        """The same tensor in its cheapest form, in which rows may repeat that here do not."""
        return self._unsummed or self

    def __neg__(self) -> IndexedSlices:
        return IndexedSlices(-self.values, self.indices, self.dense_shape)

    def __str__(self) -> str:
        shape = "" if self.dense_shape is None else f", dense_shape={self.dense_shape}"
        return f"IndexedSlices(indices={self.indices}, values={self.values}{shape})"


def linear_in_slices(
    function: Callable[[Sequence[IndexedSlices]], IndexedSlices], parts: Sequence[IndexedSlices]
) -> IndexedSlices:
    """Apply a function that adds or scales slices, both to them and to their `_terms`."""
    result = function(parts)
    if any(part._unsummed for part in parts):
        result._unsummed = function([part._terms for part in parts])
    return result


class SparseTensor(ValuesComposite):
    """A tensor given by the coordinates and values of its non-zero elements."""

    _value_type = SparseTensorValue

    def __init__(self, indices: TensorLike, values: TensorLike, dense_shape: TensorLike) -> None:
        with name_scope(None, "SparseTensor", [indices, values, dense_shape]):
            self.indices = convert(indices, dtypes.int64, "indices")
            self.values = convert(values, None, "values")
            self.dense_shape = convert(dense_shape, dtypes.int64, "dense_shape")
        count, rank = self.indices.shape.with_rank(2)
        count.merge_with(self.values.shape.with_rank(1)[0])
        rank.merge_with(self.dense_shape.shape.with_rank(1)[0])

    @classmethod
    def from_value(cls, sparse_tensor_value: Any) -> SparseTensor:
        value = sparse_tensor_value
        if not isinstance(value, SparseTensor | SparseTensorValue):
            raise TypeError(f"Neither a SparseTensor nor a SparseTensorValue: {value!r}.")
        return cls(value.indices, value.values, value.dense_shape)

    @property
    def shape(self) -> TensorShape:
        return static.constant_value_as_shape(self.dense_shape)

    def get_shape(self) -> TensorShape:
        return self.shape

    def consumers(self) -> list[Operation]:
        return list(dict.fromkeys(op for part in self._components() for op in part.consumers()))

    def eval(self, feed_dict: Any = None, session: Any = None) -> SparseTensorValue:
        return defaults.session_for(self.graph, session, "evaluate a tensor").run(self, feed_dict)

    def __str__(self) -> str:
        parts = (f"{field}={getattr(self, field)}" for field in SparseTensorValue._fields)
        return f"SparseTensor({', '.join(parts)})"


def _densify(value: IndexedSlices, dtype: Any = None, name: Any = None, as_ref: Any = False) -> Any:
    if value.dense_shape is None:
        raise ValueError(f"Cannot make a tensor from IndexedSlices without dense_shape: {value}")
    shape = convert(value.dense_shape)
    dense = raw.UnsortedSegmentSum(value._terms.values, value._terms.indices, shape[0], name=name)
    sizes = static.partial_value(shape)
    if sizes is not None and shape_rules.compatible(dense._shape, tuple(sizes)):
        dense.set_shape(sizes)
    return dense


def _refuse_sparse(value: SparseTensor, **_: Any) -> Tensor:
    raise TypeError(
        "Failed to convert a SparseTensor to a Tensor. Use the tf.sparse form of this op, "
        "or tf.sparse.to_dense."
    )


register_tensor_conversion_function(IndexedSlices, _densify)
register_tensor_conversion_function(SparseTensor, _refuse_sparse)


def convert_to_tensor_or_indexed_slices(
    value: Any, dtype: Any = None, name: str | None = None
) -> Any:
    """Convert `value` to a tensor unless it is an IndexedSlices or a SparseTensor."""
    if not isinstance(value, CompositeTensor):
        return convert(value, dtype, name)
    if isinstance(value, ValuesComposite):
        convert(value.values, dtype)
    return value


def convert_to_tensor_or_sparse_tensor(
    value: Any, dtype: Any = None, name: str | None = None
) -> Any:
    """Convert to a Tensor, except that a SparseTensor or a SparseTensorValue stays sparse."""
    if isinstance(value, SparseTensorValue):
        value = SparseTensor.from_value(value)
    if isinstance(value, SparseTensor):
        return convert_to_tensor_or_indexed_slices(value, dtype)
    return convert(value, dtype, name)


TENSOR_LIKE_TYPES: list[type] = []
"""The classes of other libraries that count as dense tensors."""


def is_tensor(x: Any) -> bool:
    """Say whether `x` is a tensor, variable or composite tensor; a NumPy array is not."""
    kinds = Operators, CompositeTensor, *TENSOR_LIKE_TYPES
    return isinstance(x, kinds) or getattr(x, "is_tensor_like", False) is True
