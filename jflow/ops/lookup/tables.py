"""The table classes: static, mutable and dense."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from jflow.graph import raw
from jflow.graph.composite import SparseTensor
from jflow.graph.conversion import convert
from jflow.graph.dtypes import DType
from jflow.graph.eager import executing_eagerly_outside_functions
from jflow.graph.keys import GraphKeys
from jflow.graph.operation import Operation
from jflow.graph.scopes import add_to_collection, init_scope, name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.lookup.initializers import Typed


def on_values(function: Callable[[Any], Tensor], keys: Any) -> Any:
    """Apply `function` to a tensor, or to the values of a sparse one."""
    if isinstance(keys, SparseTensor):
        return SparseTensor(keys.indices, function(keys.values), keys.dense_shape)
    return function(keys)


class LookupInterface(Typed):
    resource_handle: Any = None

    @property
    def name(self) -> str:
        return self.resource_handle.op.name.rpartition("/")[2]

    def size(self, name: str | None = None) -> Tensor:
        with name_scope(name, f"{self.name}_Size", [self.resource_handle]):
            return raw.LookupTableSizeV2(self.resource_handle)

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define lookup().")

    def _gather_saveables_for_checkpoint(self) -> dict[str, Callable[..., _Saveable]]:
        """Name what a `tf.train.Checkpoint` stores, each with a function of its key, `name`."""
        return {}

    def _as_keys(self, keys: TensorLike) -> Tensor:
        if isinstance(keys, Tensor) and keys.dtype.base_dtype is not self.key_dtype:
            raise TypeError(
                f"The keys of the table '{self.name}' are {self.key_dtype.name}, but "
                f"'{keys.name}' is {keys.dtype.name}. Use tf.cast."
            )
        return convert(keys, self.key_dtype, "keys")


class InitializableLookupTableBase(LookupInterface):
    """A table that is one op in the graph, with a value for the keys that it lacks."""

    default_value: Tensor

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        with name_scope(name, f"{self.name}_Lookup", [self.resource_handle]):
            return on_values(self._find, keys)

    def _find(self, keys: TensorLike) -> Tensor:
        return raw.LookupTableFindV2(self.resource_handle, self._as_keys(keys), self.default_value)

    def export(self, name: str | None = None) -> tuple[Tensor, Tensor]:
        with name_scope(name, f"{self.name}_Export", [self.resource_handle]):
            kinds = {"Tkeys": self.key_dtype, "Tvalues": self.value_dtype}
            keys, values = raw.LookupTableExportV2(self.resource_handle, **kinds)
        return keys, values

    def _dtypes(self) -> dict[str, DType]:
        return {"key_dtype": self.key_dtype, "value_dtype": self.value_dtype}


class StaticHashTable(InitializableLookupTableBase):
    _shared_name: str | None = None

    def __init__(self, initializer: Any, default_value: Any, name: str | None = None) -> None:
        super().__init__(initializer.key_dtype, initializer.value_dtype)
        with init_scope():
            self.default_value = convert(default_value, self.value_dtype)
            self.default_value.shape.assert_has_rank(0)
            self.resource_handle = raw.HashTableV2(
                shared_name=self._shared_name, name=name or "hash_table", **self._dtypes()
            )
            self.initializer = self.init = initializer.initialize(self)


class HashTable(StaticHashTable):
    def __init__(
        self,
        initializer: Any,
        default_value: Any,
        shared_name: str | None = None,
        name: str | None = None,
    ) -> None:
        self._shared_name = shared_name
        super().__init__(initializer, default_value, name)


class _Spec(NamedTuple):
    name: str
    tensor: Tensor
    dtype: DType
    slice_spec: str = ""
    device: str = ""


class _Saveable:
    """A table's keys and values, as a Saver stores them."""

    def __init__(self, table: _ChangingTable, name: str) -> None:
        self.op, self.name = table, name
        parts = zip(("keys", "values"), table.export())
        self.specs = [_Spec(f"{name}-{part}", tensor, tensor.dtype) for part, tensor in parts]

    def restore(self, restored_tensors: list[Tensor], restored_shapes: Any) -> Operation:
        return raw.LookupTableImportV2(self.op.resource_handle, *restored_tensors)


class _ChangingTable(InitializableLookupTableBase):
    def _adopt(self, handle: Tensor, name: str, checkpoint: bool) -> None:
        self.resource_handle = handle
        if checkpoint and not executing_eagerly_outside_functions():
            add_to_collection(GraphKeys.SAVEABLE_OBJECTS, _Saveable(self, name))

    def _gather_saveables_for_checkpoint(self) -> dict[str, Callable[..., _Saveable]]:
        return {"table": functools.partial(_Saveable, self)}

    def insert(self, keys: TensorLike, values: TensorLike, name: str | None = None) -> Operation:
        with name_scope(name, f"{self.name}_lookup_table_insert", [self.resource_handle]):
            entries = convert(keys, self.key_dtype), convert(values, self.value_dtype)
            return raw.LookupTableInsertV2(self.resource_handle, *entries)

    def remove(self, keys: TensorLike, name: str | None = None) -> Operation:
        with name_scope(name, f"{self.name}_lookup_table_remove", [self.resource_handle]):
            return raw.LookupTableRemoveV2(self.resource_handle, self._as_keys(keys))


class MutableHashTable(_ChangingTable):
    def __init__(
        self,
        key_dtype: Any,
        value_dtype: Any,
        default_value: TensorLike,
        name: str = "MutableHashTable",
        checkpoint: bool = True,
    ) -> None:
        super().__init__(key_dtype, value_dtype)
        with init_scope():
            self.default_value = convert(default_value, self.value_dtype)
            if shape := self.default_value._shape:
                handle = raw.MutableHashTableOfTensorsV2(
                    value_shape=shape, name=name, **self._dtypes()
                )
            else:
                handle = raw.MutableHashTableV2(name=name, **self._dtypes())
            self._adopt(handle, name, checkpoint)


class DenseHashTable(_ChangingTable):
    """A mutable table whose keys may be vectors. `export` gives every bucket, used or not."""

    insert_or_assign, erase = _ChangingTable.insert, _ChangingTable.remove

    def __init__(
        self,
        key_dtype: Any,
        value_dtype: Any,
        default_value: TensorLike,
        empty_key: TensorLike,
        deleted_key: TensorLike,
        initial_num_buckets: int | None = None,
        name: str = "MutableDenseHashTable",
        checkpoint: bool = True,
    ) -> None:
        super().__init__(key_dtype, value_dtype)
        with init_scope():
            self.default_value = convert(default_value, self.value_dtype, "default_value")
            empty_key = convert(empty_key, self.key_dtype, "empty_key")
            handle = raw.MutableDenseHashTableV2(
                empty_key,
                deleted_key,
                value_dtype=self.value_dtype,
                value_shape=self.default_value.shape,
                initial_num_buckets=initial_num_buckets,
                name=name,
            )
            self._adopt(handle, name, checkpoint)
