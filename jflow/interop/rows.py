"""An exported model as a function of Arrow columns, which is what SQL engines call."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Sequence
from typing import Any

import jax
import jax.export
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jflow.backends.xla import x64
from jflow.graph.shapes import show
from jflow.interop import artifact
from jflow.interop.exporting import export
from jflow.platform import storage
from jflow.platform.paths import as_path

# Rows are padded to one of these counts, so that few shapes are compiled. DuckDB gives up to 2048.
BATCH_SIZES = (32, 256, 1024, 2048)

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
# Arrow stores these as NumPy does. Its own conversions take longer than a small model.
_ARROW_TYPES = {np.dtype(code): pa.from_numpy_dtype(np.dtype(code)) for code in "bBhHiIqQefd"}
_NUMPY_DTYPES = {kind.id: dtype for dtype, kind in _ARROW_TYPES.items()}


def as_exported(model: Any, inputs: Any, outputs: Any, options: dict[str, Any]) -> Any:
    """Take an export or its file as it is, and export anything else."""
    if inputs is None and outputs is None and not options:
        if isinstance(model, jax.export.Exported):
            return model
        if isinstance(model, str | os.PathLike) and storage.isfile(as_path(model)):
            return artifact.load(model)
    return export(model, inputs, outputs, **options)


class RowFunction:
    """Takes a column for each input, with a row for each example, and gives one column.

    Several outputs are the fields of a struct. A row with a NULL anywhere gives NULL.
    """

    def __init__(self, exported: jax.export.Exported, name: str) -> None:
        self._name, self._exported = name, exported
        self._inputs, self._outputs = exported.in_avals, exported.out_avals
        if not self._inputs:
            raise ValueError(f"{name}() needs a model with at least one input.")
        batch: Any = self._inputs[0].shape[:1]
        for kind, arrays in (("input", self._inputs), ("output", self._outputs)):
            for number, array in enumerate(arrays, 1):
                if not batch or array.shape[:1] != batch:
                    raise ValueError(
                        f"{name}() needs the batch as the first axis of each input and output, but "
                        f"{kind} {number} has shape {show(array.shape)}. Fix a scalar in feed_dict."
                    )
                if not all(isinstance(size, int) for size in array.shape[1:]):
                    raise ValueError(
                        f"{name}() needs rows of one size, but {kind} {number} has shape "
                        f"{show(array.shape)}. Give the sizes with shapes=."
                    )
        self._batch_sizes = batch if isinstance(batch[0], int) else BATCH_SIZES
        self._fields = _field_names(exported.out_tree)
        self._programs: dict[int, jax.stages.Compiled] = {}
        self._takes_64_bits = any(array.dtype.itemsize > 4 for array in self._inputs)
        self.type = self._column([np.zeros((0, *a.shape[1:]), a.dtype) for a in self._outputs]).type
        self._schema = pa.schema({"result": self.type})

    def empty_table(self) -> pa.Table:
        return self._schema.empty_table()

    def table(self, *columns: pa.ChunkedArray) -> pa.Table:
        """DuckDB would make a table of a column, and more slowly."""
        return pa.Table.from_arrays([self(*columns)], schema=self._schema)

    def _flat_call(self, *arrays: Any) -> list[Any]:
        arguments, keywords = self._exported.in_tree.unflatten(arrays)
        return jax.tree.leaves(self._exported.call(*arguments, **keywords))

    def __call__(self, *columns: Any) -> pa.Array:
        if len(columns) != len(self._inputs):
            raise TypeError(
                f"{self._name}() takes {len(self._inputs)} arguments, not {len(columns)}."
            )
        columns = tuple(map(_whole, columns))
        count, levels = len(columns[0]), list(map(_levels, columns))
        if not count or any(level.null_count for each in levels for level in each):
            is_null = np.logical_or.reduce([_has_null(column) for column in columns])
            if is_null.all():
                return pa.nulls(count, self.type)
            if is_null.any():
                places = pa.array(np.cumsum(~is_null) - 1, mask=is_null)
                return self(*(column.filter(~is_null) for column in columns)).take(places)
        arrays = [self._array(number, each) for number, each in enumerate(levels)]
        if count <= (step := self._batch_sizes[-1]):
            return self._column(self._run(arrays))
        batches = [[a[at : at + step] for a in arrays] for at in range(0, count, step)]
        results = zip(*map(self._run, batches))
        return self._column([np.concatenate(parts) for parts in results])

    def _run(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        count = len(arrays[0])
        size = next(size for size in self._batch_sizes if size >= count)
        if size > count:
            arrays = [array.take(np.arange(size), 0, mode="clip") for array in arrays]
        if size not in self._programs:
            with x64.enabled():
                self._programs[size] = jax.jit(self._flat_call).lower(*arrays).compile()
        with x64.enabled() if self._takes_64_bits else contextlib.nullcontext():
            return [np.asarray(result)[:count] for result in self._programs[size](*arrays)]

    def _array(self, number: int, levels: list[pa.Array]) -> np.ndarray:
        """Read a column whose rows are nested as the input's are, or are flat lists."""
        shape, dtype = self._inputs[number].shape[1:], self._inputs[number].dtype
        column, values = levels[0], levels[-1]

        def wanted() -> str:
            return f"{self._name}() needs argument {number + 1} to be {_describe(shape, dtype)}"

        lengths = list(map(_length_range, levels[:-1]))
        if not _is_number(values.type) or (shape and not lengths and math.prod(shape) != 1):
            raise TypeError(
                f"{wanted()}, but it is {column.type}. Cast it, or build a list: [a, b]."
            )
        if lengths and lengths not in ([(n, n) for n in shape], [(math.prod(shape),) * 2]):
            described = " by ".join(f"{m}" if m == n else f"{m} to {n}" for m, n in lengths)
            raise ValueError(f"{wanted()}, but its lists have lengths {described}.")
        array = numbers = _to_numpy(values)
        if numbers.dtype != dtype:
            with np.errstate(all="ignore"):
                array = numbers.astype(dtype)
            if dtype.kind in "biu" and (array != numbers).any():
                raise ValueError(f"{wanted()}, but it holds {numbers[array != numbers][0]}.")
        return array.reshape(len(column), *shape)

    def _column(self, results: list[np.ndarray]) -> pa.Array:
        columns = list(map(_nested_lists, results))
        return pa.StructArray.from_arrays(columns, self._fields) if self._fields else columns[0]


def _field_names(layout: Any) -> list[str]:
    """Name each output by its keys, or its position. A lone array has no name."""
    paths = [
        path for path, _ in jax.tree.leaves_with_path(layout.unflatten(range(layout.num_leaves)))
    ]
    names = [jax.tree_util.keystr(path, simple=True, separator="_") for path in paths if path]
    return [f"output_{name}" if name[:1].isdigit() else name for name in names]


def _whole(column: Any) -> pa.Array:
    if isinstance(column, pa.ChunkedArray):
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, _LISTS)


def _levels(column: pa.Array) -> list[pa.Array]:
    """List a column, the items of its lists, the items of those, and so on."""
    levels = [column]
    while _is_list(kind := column.type):
        # Arrow's `flatten` is slower, and gives up the GIL to the engine's other threads.
        is_whole = isinstance(kind, pa.FixedSizeListType) and not column.null_count
        if is_whole and len(values := column.values) == len(column) * kind.list_size:
            levels.append(column := values)
        else:
            levels.append(column := column.flatten())
    return levels


def _length_range(lists: pa.Array) -> tuple[int | None, int | None]:
    if not len(lists):
        return None, None
    if isinstance(kind := lists.type, pa.FixedSizeListType):
        return kind.list_size, kind.list_size
    offsets = _to_numpy(lists.offsets)
    lengths = offsets[1:] - offsets[:-1]
    return int(lengths.min()), int(lengths.max())


def _to_numpy(values: pa.Array) -> np.ndarray:
    if (dtype := _NUMPY_DTYPES.get(values.type.id)) is not None and len(values):
        return np.frombuffer(
            values.buffers()[1], dtype, len(values), values.offset * dtype.itemsize
        )
    if pa.types.is_decimal(values.type):
        values = values.cast(pa.float64())
    return values.to_numpy(zero_copy_only=False)


def _from_numpy(array: np.ndarray) -> pa.Array:
    if (kind := _ARROW_TYPES.get(array.dtype)) is None:
        return pa.array(array)
    return pa.Array.from_buffers(kind, len(array), [None, pa.py_buffer(array)], 0)


def _is_number(kind: pa.DataType) -> bool:
    return kind.id in _NUMPY_DTYPES or pa.types.is_decimal(kind) or pa.types.is_boolean(kind)


def _has_null(column: pa.Array) -> np.ndarray:
    """Say of each row whether it is NULL or holds one."""
    found = np.zeros(len(column), bool)
    if column.null_count:
        found |= column.is_null().to_numpy(zero_copy_only=False)
    if _is_list(column.type) and (inner := _has_null(column.flatten())).any():
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        found[np.repeat(np.arange(len(column)), lengths)[inner]] = True
    return found


def _describe(shape: tuple[int, ...], dtype: Any) -> str:
    return f"a list of {' by '.join(map(str, shape))} {dtype.name}" if shape else dtype.name


def _nested_lists(array: np.ndarray) -> pa.Array:
    if array.dtype.kind == "c":
        raise TypeError("SQL has no complex numbers. Return tf.real and tf.imag of the output.")
    if array.dtype.kind not in "biu" and array.dtype.itemsize < 4:
        array = array.astype(np.float32)
    column = _from_numpy(array.ravel())
    for axis in range(array.ndim - 1, 0, -1):
        offsets = np.arange(math.prod(array.shape[:axis]) + 1, dtype=np.int32) * array.shape[axis]
        column = pa.ListArray.from_arrays(_from_numpy(offsets), column)
    return column
