"""Loops over the first axis of tensors: `map_fn`, `scan`, `foldl` and `foldr`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from jflow.graph import nest, raw, shape_rules
from jflow.graph.composite import SparseTensor
from jflow.graph.conversion import constant, convert
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor
from jflow.ops.control import loops
from jflow.ops.control.tensor_array import TensorArray

Function = Callable[..., Any]


class _Rows:
    """Nested tensors of one length, read a row at a time."""

    def __init__(self, elems: Any, fn: Function) -> None:
        if not callable(fn):
            raise TypeError("fn must be callable.")
        if isinstance(elems, SparseTensor):
            raise TypeError("Cannot map over a SparseTensor. Map over its values instead.")
        self._structure = elems
        self.tensors = [convert(leaf, name="elem") for leaf in nest.flatten(elems)]
        if any(tensor._shape == () for tensor in self.tensors):
            raise ValueError("elems must be tensors of rank 1 or more, not scalars.")
        lengths = (tensor._shape and tensor._shape[0] for tensor in self.tensors)
        self.static_count = shape_rules.merge_sizes(*lengths, what="lengths of elems")
        known = self.static_count
        self.count = raw.Shape(self.tensors[0])[0] if known is None else constant(known)
        self._arrays = [
            TensorArray(tensor.dtype, self.count, clear_after_read=False).unstack(tensor)
            for tensor in self.tensors
        ]

    def __getitem__(self, index: Any) -> Any:
        return nest.pack_sequence_as(self._structure, [array.read(index) for array in self._arrays])

    def stacked(self, array: TensorArray) -> Tensor:
        tensor = array.stack()
        if tensor._shape is not None:
            tensor.set_shape((self.static_count, *tensor._shape[1:]))
        return tensor


def map_fn(
    fn: Function,
    elems: Any,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    name: str | None = None,
) -> Any:
    """Stack `fn(row)` for each row. `dtype` is needed when the results are unlike the rows."""
    with name_scope(name, "map", nest.flatten(elems)):
        rows = _Rows(elems, fn)
        structure = elems if dtype is None else dtype
        kinds = [tensor.dtype for tensor in rows.tensors] if dtype is None else nest.flatten(dtype)
        arrays = [TensorArray(kind, rows.count, infer_shape=infer_shape) for kind in kinds]

        def body(index: Tensor, arrays: list[TensorArray]) -> tuple[Any, ...]:
            values = fn(rows[index])
            nest.assert_same_structure(structure, values)
            return index + 1, [a.write(index, v) for a, v in zip(arrays, nest.flatten(values))]

        _, arrays = loops.while_loop(
            lambda index, _: index < rows.count, body, (0, arrays), back_prop=back_prop
        )
        return nest.pack_sequence_as(structure, [rows.stacked(array) for array in arrays])


def _accumulate(
    fn: Function, rows: _Rows, initializer: Any, reverse: bool, back_prop: bool, **keeping: bool
) -> tuple[Any, list[TensorArray]]:
    """Fold `fn` over the rows. With options for a TensorArray, keep each accumulator in one."""

    def row(number: Any) -> Any:
        return rows.count - 1 - number if reverse else number

    def kept(arrays: list[TensorArray], number: Any, value: Any) -> list[TensorArray]:
        return [array.write(row(number), v) for array, v in zip(arrays, nest.flatten(value))]

    def body(number: Tensor, value: Any, arrays: list[TensorArray]) -> tuple[Any, ...]:
        result = fn(value, rows[row(number)])
        nest.assert_same_structure(value, result, check_types=False)
        result = nest.pack_sequence_as(value, nest.flatten(result))
        return number + 1, result, kept(arrays, number, result)

    start = int(initializer is None)
    first = rows[row(0)] if start else nest.map_structure(convert, initializer)
    leaves = nest.flatten(first) if keeping else []
    arrays = [TensorArray(leaf.dtype, rows.count, **keeping) for leaf in leaves]  # type: ignore[arg-type]
    loop_vars = (start, first, kept(arrays, 0, first) if start else arrays)
    return loops.while_loop(lambda n, *_: n < rows.count, body, loop_vars, back_prop=back_prop)[1:]


def scan(
    fn: Function,
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    reverse: bool = False,
    name: str | None = None,
) -> Any:
    """Stack every value of `total = fn(total, row)`.

    >>> tf.Session().run(tf.scan(lambda total, x: total + x, tf.range(4))).tolist()
    [0, 1, 3, 6]
    """
    with name_scope(name, "scan", nest.flatten(elems)):
        rows = _Rows(elems, fn)
        last, arrays = _accumulate(
            fn, rows, initializer, reverse, back_prop, infer_shape=infer_shape
        )
        return nest.pack_sequence_as(last, [rows.stacked(array) for array in arrays])


def _fold(default_name: str, reverse: bool, *, doc: str) -> Function:
    def fold(
        fn: Function,
        elems: Any,
        initializer: Any = None,
        parallel_iterations: int = 10,
        back_prop: bool = True,
        swap_memory: bool = False,
        name: str | None = None,
    ) -> Any:
        with name_scope(name, default_name, nest.flatten(elems)):
            return _accumulate(fn, _Rows(elems, fn), initializer, reverse, back_prop)[0]

    fold.__name__ = fold.__qualname__ = default_name
    fold.__doc__ = doc
    return fold


foldl = _fold(
    "foldl",
    reverse=False,
    doc="Give the last value of `total = fn(total, row)`, going from the first row to the last.",
)
foldr = _fold(
    "foldr",
    reverse=True,
    doc="Give the last value of `total = fn(total, row)`, going from the last row to the first.",
)
