"""A session's hash tables, and the kernels of the ops on them. A handle's value is the table."""

from __future__ import annotations

import itertools
import math
import threading
from typing import Any

import numpy as np

from jflow.graph import errors
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.shape_rules import Operand, Shape, scalar, show
from jflow.ops.lookup import buckets
from jflow.ops.lookup.buckets import Key
from jflow.ops.queues.kernels import handle_shape


class Table:
    """A dictionary from each key to its row in an array of values.

    One that is static is filled exactly once, and cannot be read before.
    """

    def __init__(self, op: Operation, reserved: tuple[Array, ...]) -> None:
        self.name, self.is_static = op.name, op.type in ("HashTable", "HashTableV2")
        self.key_dtype, self.value_dtype = op._attrs["key_dtype"], op._attrs["value_dtype"]
        self._key_shape = reserved[0].shape if reserved else ()
        self._value_shape = op._attrs.get("value_shape", ())
        self._reserved = {key for marker in reserved for key in self._keys(marker)}
        self._rows: dict[Key, int] | None = None if self.is_static else {}
        self._values = np.empty((0, *self._value_shape), self.value_dtype._numpy)
        self._free: list[int] = []
        self._lock = threading.Lock()

    @property
    def size(self) -> int:
        return len(self._rows or ())

    @property
    def rows(self) -> dict[Key, int]:
        if self._rows is None:
            message = (
                f"cannot read '{self.name}'. Table not initialized.\n"
                "Run tf.tables_initializer() first."
            )
            raise errors.FailedPreconditionError(None, None, message)
        return self._rows

    def _keys(self, keys: Array) -> list[Any]:
        _check_dtype("keys", keys, self.key_dtype)
        if not self._key_shape:
            return keys.ravel().tolist()
        if keys.shape[-len(self._key_shape) :] != self._key_shape:
            shapes = f"{show(self._key_shape)}, but was given {show(keys.shape)}"
            raise errors.invalid(f"needs keys that end in the shape of the empty_key, {shapes}.")
        return list(map(tuple, keys.reshape(-1, math.prod(self._key_shape)).tolist()))

    def _usable_keys(self, keys: Array) -> list[Any]:
        listed = self._keys(keys)
        if self._reserved and not self._reserved.isdisjoint(listed):
            raise errors.invalid("cannot use the table's empty_key or deleted_key as a key.")
        return listed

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
        fallback, listed = self._as_rows(default), self._usable_keys(keys)
        with self._lock:
            rows = self._rows_of(listed)
            if not len(self._values):
                return fallback.repeat(len(rows), 0).reshape(self._shape_for(keys))
            found = self._values.take(rows, 0)
        found[rows < 0] = fallback
        return found.reshape(self._shape_for(keys))

    def _rows_of(self, keys: list[Key]) -> np.ndarray:
        return np.fromiter(map(self.rows.get, keys, itertools.repeat(-1)), np.intp, len(keys))

    def insert(self, keys: Array, values: Array) -> None:
        if values.shape != self._shape_for(keys):
            raise errors.invalid(
                f"needs values of shape {show(self._shape_for(keys))}, not {show(values.shape)}."
            )
        listed, values = self._usable_keys(keys), self._as_rows(values)
        with self._lock:
            rows = self._rows_of(listed)
            if len(absent := (rows < 0).nonzero()[0]):
                new = [listed[index] for index in absent.tolist()]
                self._add(list(dict.fromkeys(new)))
                rows[absent] = self._rows_of(new)
            self._values[rows] = values

    def _add(self, keys: list[Key]) -> None:
        if len(self._free) < len(keys):
            old, more = len(self._values), max(len(keys), len(self._values) // 2)
            self._values = np.concatenate(
                [self._values, np.empty_like(self._values, shape=(more, *self._value_shape))]
            )
            self._free += range(old + more - 1, old - 1, -1)
        self.rows.update(zip(keys, reversed(self._free)))
        del self._free[-len(keys) :]

    def remove(self, keys: Array) -> None:
        with self._lock:
            rows = (self.rows.pop(key, None) for key in self._usable_keys(keys))
            self._free += [row for row in rows if row is not None]

    def fill(self, keys: Array, values: Array, source: str = "its keys") -> None:
        """Replace the contents. A static table accepts again only what it already has."""
        listed, values = self._keys(keys), self._as_rows(values).copy()
        if len(listed) != len(values):
            raise errors.invalid(f"has {len(listed)} keys but {len(values)} values.")
        rows = dict(zip(listed, range(len(listed))))
        if self.is_static and len(rows) < len(listed):
            for key, value in zip(listed, values.tolist()):
                if (last := values.item(rows[key])) != value:
                    message = (
                        f"found the key {key!r} twice in {source}, with the values {value!r} and "
                        f"{last!r}.\nList each key once."
                    )
                    raise errors.FailedPreconditionError(None, None, message)
        # A dense table is saved with its unused buckets.
        for key in self._reserved:
            rows.pop(key, None)
        with self._lock:
            is_filled = self.is_static and self._rows is not None
            if is_filled and _entries(rows, values) != _entries(self.rows, self._values):
                message = f"cannot fill '{self.name}', which was initialized with different data."
                raise errors.FailedPreconditionError(None, None, message)
            self._rows, self._values, self._free = rows, values, []

    def export(self) -> list[Array]:
        with self._lock:
            keys = np.array(list(self.rows), self.key_dtype._numpy)
            values = self._values.take(list(self.rows.values()), 0)
        return [keys.reshape(len(values), *self._key_shape), values]


def _entries(rows: dict[Key, int], values: np.ndarray) -> dict[Key, object]:
    return dict(zip(rows, values.take(list(rows.values()), 0).tolist()))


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
