"""A session's hash tables, and the kernels of the ops on them. A handle's value is the table."""

from __future__ import annotations

import math
import threading
from typing import Any

import numpy as np

from jflow.graph import errors
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.shape_rules import Operand, Shape, scalar, show
from jflow.ops.arrays.appearances import numbered
from jflow.ops.arrays.combining import put_rows
from jflow.ops.lookup import buckets
from jflow.ops.lookup.indexes import ABSENT, Index, new_index
from jflow.ops.queues.kernels import handle_shape

_LEAST_COMPACTED = 256


class Table:
    """An index from each key to its row in an array of values, whose last row is spare.

    A key that is removed keeps its row, until half of all rows are such. A table that is static is
    filled exactly once, and cannot be read before.
    """

    def __init__(self, op: Operation, reserved: tuple[Array, ...]) -> None:
        self.name, self.is_static = op.name, op.type in ("HashTable", "HashTableV2")
        self.key_dtype, self.value_dtype = op._attrs["key_dtype"], op._attrs["value_dtype"]
        self._key_shape = reserved[0].shape if reserved else ()
        self._value_shape = op._attrs.get("value_shape", ())
        self._key_width = math.prod(self._key_shape)
        self._reserved = [self._keys(marker).copy() for marker in reserved]
        self._is_ready = not self.is_static
        self._adopt(self._new_index(), self._spare_rows(1))
        self._lock = threading.Lock()

    def _new_index(self) -> Index:
        return new_index(self.key_dtype._numpy, self._key_width)

    def _spare_rows(self, count: int) -> np.ndarray:
        return np.empty((count, *self._value_shape), self.value_dtype._numpy)

    def _adopt(self, index: Index, values: np.ndarray) -> None:
        self._index, self._values = index, values
        self._is_removed, self._removed = np.zeros(len(values), bool), 0

    @property
    def size(self) -> int:
        with self._lock:
            return len(self._index) - self._removed

    def _require_ready(self) -> None:
        if not self._is_ready:
            message = (
                f"cannot read '{self.name}'. Table not initialized.\n"
                "Run tf.tables_initializer() first."
            )
            raise errors.FailedPreconditionError(None, None, message)

    def _keys(self, keys: Array) -> np.ndarray:
        """Give a matrix with a row for each key."""
        _check_dtype("keys", keys, self.key_dtype)
        if self._key_shape and keys.shape[-len(self._key_shape) :] != self._key_shape:
            shapes = f"{show(self._key_shape)}, but was given {show(keys.shape)}"
            raise errors.invalid(f"needs keys that end in the shape of the empty_key, {shapes}.")
        return keys.reshape(-1, self._key_width)

    def _are_reserved(self, keys: np.ndarray) -> np.ndarray:
        empty, *deleted = ((keys == marker).all(1) for marker in self._reserved)
        return empty | deleted[0] if deleted else empty

    def _rows_of(self, keys: np.ndarray) -> np.ndarray:
        self._require_ready()
        rows = self._index.find(keys)
        if self._reserved and len(absent := (rows == ABSENT).nonzero()[0]):  # noqa: SIM102
            if np.count_nonzero(self._are_reserved(keys.take(absent, 0))):
                raise errors.invalid("cannot use the table's empty_key or deleted_key as a key.")
        return rows

    def _shape_for(self, keys: Array) -> Shape:
        return keys.shape[: keys.ndim - len(self._key_shape)] + self._value_shape

    def _as_rows(self, values: Array) -> np.ndarray:
        _check_dtype("values", values, self.value_dtype)
        if not self._value_shape:
            return values.ravel()
        count = math.prod(values.shape[: -len(self._value_shape)])
        if values.size != count * math.prod(self._value_shape):
            shapes = f"{show(self._value_shape)}, but was given {show(values.shape)}"
            raise errors.invalid(f"needs values that end in the shape {shapes}.")
        return values.reshape(count, *self._value_shape)

    def find(self, keys: Array, default: Array) -> Array:
        if default.shape != self._value_shape:
            shapes = f"{show(self._value_shape)} like the table's values, not {show(default.shape)}"
            raise errors.invalid(f"needs a default_value of shape {shapes}.")
        _check_dtype("values", default, self.value_dtype)
        matrix = self._keys(keys)
        with self._lock:
            rows = self._rows_of(matrix)
            if self._removed:
                rows[self._is_removed.take(rows)] = ABSENT
            self._values[ABSENT:] = default
            return self._values.take(rows, 0).reshape(self._shape_for(keys))

    def insert(self, keys: Array, values: Array) -> None:
        if values.shape != self._shape_for(keys):
            raise errors.invalid(
                f"needs values of shape {show(self._shape_for(keys))}, not {show(values.shape)}."
            )
        matrix, values = self._keys(keys), self._as_rows(values)
        with self._lock:
            rows = self._rows_of(matrix)
            if self._removed:
                self._removed -= self._mark(rows, is_removed=False)
            if len(absent := (rows == ABSENT).nonzero()[0]):
                self._make_room(len(self._index) + len(absent))
                rows[absent] = self._index.add(matrix.take(absent, 0))
            put_rows(self._values, rows, values)

    def _make_room(self, count: int) -> None:
        if count >= len(self._values):
            more = count + 1 - len(self._values) // 2
            self._values = np.concatenate([self._values, self._spare_rows(more)])
            self._is_removed = np.concatenate([self._is_removed, np.zeros(more, bool)])

    def _mark(self, rows: np.ndarray, is_removed: bool) -> int:
        """Say of some rows whether they are removed, and count those for which that is news."""
        changed = rows[(rows != ABSENT) & (self._is_removed.take(rows) != is_removed)]
        self._is_removed[changed] = is_removed
        return len(numbered(changed)[0])

    def remove(self, keys: Array) -> None:
        with self._lock:
            self._removed += self._mark(self._rows_of(self._keys(keys)), is_removed=True)
            if self._removed > max(len(self._index) // 2, _LEAST_COMPACTED):
                self._adopt(*self._indexed(*self._entries(), "its keys"))

    def fill(self, keys: Array, values: Array, source: str = "its keys") -> None:
        """Replace the contents. A static table accepts again only what it already has."""
        matrix, values = self._keys(keys), self._as_rows(values)
        if len(matrix) != len(values):
            raise errors.invalid(f"has {len(matrix)} keys but {len(values)} values.")
        if self._reserved:  # A dense table is saved with its unused buckets.
            is_used = ~self._are_reserved(matrix)
            matrix, values = matrix[is_used], values[is_used]
        index, stored = self._indexed(matrix, values, source)
        with self._lock:
            if self.is_static and self._is_ready and not self._holds(matrix, values, len(index)):
                message = f"cannot fill '{self.name}', which was initialized with different data."
                raise errors.FailedPreconditionError(None, None, message)
            self._adopt(index, stored)
            self._is_ready = True

    def _indexed(
        self, keys: np.ndarray, values: np.ndarray, source: str
    ) -> tuple[Index, np.ndarray]:
        index = self._new_index()
        rows, stored = index.add(keys), self._spare_rows(len(index) + 1)
        put_rows(stored, rows, values)
        if self.is_static and len(index) < len(keys):
            for at in (stored.take(rows) != values).nonzero()[0][:1]:
                message = (
                    f"found the key {keys.item(at)!r} twice in {source}, with the values "
                    f"{values.item(at)!r} and {stored.item(rows[at])!r}.\nList each key once."
                )
                raise errors.FailedPreconditionError(None, None, message)
        return index, stored

    def _holds(self, keys: np.ndarray, values: np.ndarray, count: int) -> bool:
        rows = self._index.find(keys)
        is_alike = count == len(self._index) and ABSENT not in rows
        return is_alike and np.array_equal(self._values.take(rows), values)

    def _entries(self) -> tuple[np.ndarray, np.ndarray]:
        rows = (~self._is_removed[: len(self._index)]).nonzero()[0]
        return self._index.keys().take(rows, 0), self._values.take(rows, 0)

    def export(self) -> list[Array]:
        with self._lock:
            self._require_ready()
            keys, values = self._entries()
        return [keys.reshape(len(values), *self._key_shape), values]


class DenseTable(Table):
    """Exports every bucket, since TensorFlow imports them without hashing the keys again."""

    def __init__(self, op: Operation, reserved: tuple[Array, ...]) -> None:
        super().__init__(op, reserved)
        self._empty_key = np.array(reserved[0]).reshape(-1)
        self._sizing = op._attrs["initial_num_buckets"], op._attrs["max_load_factor"]
        if not 0 < self._sizing[1] < 1:
            raise errors.invalid(f"needs a max_load_factor between 0 and 1, not {self._sizing[1]}.")

    def export(self) -> list[Array]:
        used_keys, used_values = super().export()
        count, places = buckets.place(self._keys(used_keys), *self._sizing)
        keys = np.tile(self._empty_key, (count, 1))
        blank = b"" if used_values.dtype.hasobject else 0
        values = np.full((count, math.prod(self._value_shape)), blank, used_values.dtype)
        for table, used in ((keys, used_keys), (values, used_values)):
            table[places] = used.reshape(len(places), table.shape[1])
        return [keys, values]


def _check_dtype(what: str, given: Array, dtype: Any) -> None:
    if given.dtype != dtype._numpy:
        raise errors.invalid(f"needs the table's {what} to be {dtype.name}. Use tf.cast.")


def table_kernel(*op_types: str, **traits: Any) -> Any:
    """Register a kernel for both generations of each op, whose handles differ only in dtype."""
    both = [op_type + suffix for op_type in op_types for suffix in ("", "V2")]
    no_gradient(*both)
    return kernel(*both, stateful=True, **traits)


_KINDS = "HashTable", "MutableHashTable", "MutableHashTableOfTensors", "MutableDenseHashTable"


def _layout(op: Operation) -> tuple[int, Shape] | None:
    """Find the rank of a key and the shape of a value, if the graph shows which table `op` uses."""
    table = op.inputs[0].op
    key_shape = table.inputs[0]._shape if table.inputs else ()
    if table.type.removesuffix("V2") not in _KINDS or key_shape is None:
        return None
    return len(key_shape), table._attrs.get("value_shape", ())


def _found_shape(table: Operand, keys: Operand, default: Operand, *, op: Operation) -> Shape:
    key_rank, value_shape = _layout(op) or (0, None)
    if keys.shape is None or value_shape is None:
        return None
    return keys.shape[: keys.rank - key_rank] + value_shape


def _exported_shapes(table: Operand, *, op: Operation) -> Shape:
    if op.inputs[0].op.type in ("MutableDenseHashTable", "MutableDenseHashTableV2"):
        # These are matrices, but TensorFlow infers other ranks and refuses a graph that disagrees.
        return None
    key_rank, value_shape = _layout(op) or (0, None)
    return None if value_shape is None else [(None,) * (1 + key_rank), (None, *value_shape)]


@table_kernel(*_KINDS, shape=scalar, declared_shape=handle_shape, allows_saving=True)
def _table(cx: Context, *reserved: Array, op: Operation) -> Table:
    return cx.resource(op, lambda: (DenseTable if reserved else Table)(op, reserved))


@table_kernel("LookupTableFind", shape=_found_shape, read_only=True, allows_saving=True)
def _find(cx: Context, table: Table, keys: Array, default: Array) -> Array:
    return table.find(keys, default)


@table_kernel("LookupTableSize", shape=scalar, read_only=True, allows_saving=True)
def _size(cx: Context, table: Table) -> Array:
    return np.int64(table.size)


@table_kernel("LookupTableExport", shape=_exported_shapes, read_only=True, allows_saving=True)
def _export(cx: Context, table: Table) -> list[Array]:
    return table.export()


@table_kernel("InitializeTable", "LookupTableImport")
def _import(cx: Context, table: Table, keys: Array, values: Array) -> tuple[()]:
    table.fill(keys, values)
    return ()


def _mutable(table: Table) -> Table:
    if table.is_static:
        message = f"cannot change the static table '{table.name}'. Use a MutableHashTable."
        raise errors.UnimplementedError(None, None, message)
    return table


@table_kernel("LookupTableInsert", always_runs=True)
def _insert(cx: Context, table: Table, keys: Array, values: Array) -> tuple[()]:
    _mutable(table).insert(keys, values)
    return ()


@kernel("LookupTableRemoveV2")
def _remove(cx: Context, table: Table, keys: Array) -> tuple[()]:
    _mutable(table).remove(keys)
    return ()
