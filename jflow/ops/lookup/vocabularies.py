"""Tables between words and their ids, with hash buckets for the words outside the vocabulary."""

from __future__ import annotations

from typing import Any, NamedTuple

from jflow.graph import dtypes, raw
from jflow.graph.conversion import convert
from jflow.graph.operation import Operation
from jflow.graph.scopes import init_scope, name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.lookup.initializers import (
    KeyValueTensorInitializer,
    TextFileIdTableInitializer,
    TextFileIndex,
    TextFileStringTableInitializer,
)
from jflow.ops.lookup.tables import LookupInterface, StaticHashTable, on_values
from jflow.ops.maths.casts import cast


class HasherSpec(NamedTuple):
    hasher: str
    key: Any


FastHashSpec = HasherSpec("fasthash", None)
_HASHERS = {
    "fasthash": "StringToHashBucketFast",
    "legacy": "StringToHashBucket",
    "stronghash": "StringToHashBucketStrong",
}


class StrongHashSpec(HasherSpec):
    __slots__ = ()

    def __new__(cls, key: Any) -> Any:
        if len(key) != 2 or not all(isinstance(word, int) for word in key):
            raise ValueError(f"A strong hash needs a key of two integers, not {key}.")
        return super().__new__(cls, "stronghash", key)


def _stored_dtype(dtype: Any) -> Any:
    dtype = dtypes.as_dtype(dtype)
    if not (dtype.is_integer or dtype is dtypes.string):
        raise TypeError(f"The keys of a vocabulary must be integers or strings, not {dtype.name}.")
    return dtypes.int64 if dtype.is_integer else dtype


class IdTableWithHashBuckets(LookupInterface):
    """Gives a key that `table` lacks one of `num_oov_buckets` ids after those of the table."""

    def __init__(
        self,
        table: Any,
        num_oov_buckets: int,
        hasher_spec: HasherSpec = FastHashSpec,
        name: str | None = None,
        key_dtype: Any = None,
    ) -> None:
        super().__init__(key_dtype or (table.key_dtype if table else dtypes.string), dtypes.int64)
        stored = _stored_dtype(self.key_dtype)
        if table and (table.key_dtype, table.value_dtype) != (stored, dtypes.int64):
            raise TypeError(f"A vocabulary's table must map {stored.name} to int64.")
        if not table and num_oov_buckets <= 0:
            raise ValueError("Without a table, num_oov_buckets must be positive.")
        if not isinstance(hasher_spec, HasherSpec):
            raise TypeError(f"hasher_spec must be a HasherSpec, not {hasher_spec!r}.")
        if hasher_spec.hasher not in _HASHERS:
            raise ValueError(f"The hasher must be one of {list(_HASHERS)}: {hasher_spec}.")
        self._table, self._buckets, self._hasher = table, num_oov_buckets, hasher_spec
        self._name = (name or (table.name if table else "hash_bucket")).rstrip("/")
        self.resource_handle = table and table.resource_handle

    @property
    def name(self) -> str:
        return self._name.rpartition("/")[2]

    @property
    def initializer(self) -> Operation:
        return self._table.initializer if self._table else raw.NoOp(name="init")

    init = initializer

    def size(self, name: str | None = None) -> Tensor:
        with name_scope(name, f"{self.name}_Size"):
            return (self._table.size() if self._table else convert(0, dtypes.int64)) + self._buckets

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        with name_scope(name, f"{self.name}_Lookup"):
            return on_values(self._ids, keys)

    def _ids(self, keys: TensorLike) -> Tensor:
        keys = self._as_keys(keys)
        keys = cast(keys, dtypes.int64) if keys.dtype.is_integer else keys
        if not self._buckets:
            return self._table.lookup(keys)
        secret = {"key": self._hasher.key} if self._hasher.hasher == "stronghash" else {}
        texts = raw.AsString(keys) if keys.dtype.is_integer else keys
        buckets = raw.build(
            _HASHERS[self._hasher.hasher],
            texts,
            num_buckets=self._buckets,
            name="hash_bucket",
            **secret,
        )
        if not self._table:
            return buckets
        ids = self._table.lookup(keys)
        is_known = raw.NotEqual(ids, self._table.default_value)
        return raw.SelectV2(is_known, ids, buckets + self._table.size())


class StaticVocabularyTable(IdTableWithHashBuckets):
    def __init__(
        self,
        initializer: Any,
        num_oov_buckets: int,
        lookup_key_dtype: Any = None,
        name: str | None = None,
    ) -> None:
        if num_oov_buckets <= 0:
            raise ValueError(f"num_oov_buckets must be positive, not {num_oov_buckets}.")
        table = initializer and StaticHashTable(initializer, -1)
        super().__init__(table, num_oov_buckets, FastHashSpec, name, lookup_key_dtype)


def _id_table(initializer: Any, buckets: int, default: Any, hasher: HasherSpec, dtype: Any) -> Any:
    if buckets < 0:
        raise ValueError(f"num_oov_buckets cannot be negative, as {buckets} is.")
    table = StaticHashTable(initializer, default)
    return IdTableWithHashBuckets(table, buckets, hasher, key_dtype=dtype) if buckets else table


def index_table_from_file(
    vocabulary_file: TensorLike = None,
    num_oov_buckets: int = 0,
    vocab_size: int | None = None,
    default_value: int = -1,
    hasher_spec: HasherSpec = FastHashSpec,
    key_dtype: Any = dtypes.string,
    name: str | None = None,
    key_column_index: int = TextFileIndex.WHOLE_LINE,
    value_column_index: int = TextFileIndex.LINE_NUMBER,
    delimiter: str = "\t",
) -> Any:
    layout = key_column_index, value_column_index, vocab_size, delimiter
    with name_scope(name, "string_to_index"):
        stored = _stored_dtype(key_dtype)
        initializer = TextFileIdTableInitializer(vocabulary_file, *layout, "table_init", stored)
        return _id_table(initializer, num_oov_buckets, default_value, hasher_spec, key_dtype)


def _numbered(vocabulary: TensorLike) -> tuple[Tensor, Tensor]:
    if vocabulary is None:
        raise ValueError("A table from a tensor needs a vocabulary list.")
    with init_scope():
        words = convert(vocabulary)
        return words, cast(raw.Range(0, raw.Size(words), 1), dtypes.int64)


def index_table_from_tensor(
    vocabulary_list: TensorLike,
    num_oov_buckets: int = 0,
    default_value: int = -1,
    hasher_spec: HasherSpec = FastHashSpec,
    dtype: Any = dtypes.string,
    name: str | None = None,
) -> Any:
    with name_scope(name, "string_to_index"), init_scope():
        words, ids = _numbered(vocabulary_list)
        stored = _stored_dtype(dtype)
        keys = cast(words, stored) if words.dtype.is_integer and stored.is_integer else words
        if keys.dtype.base_dtype is not stored:
            raise ValueError(f"The vocabulary is {words.dtype.name}: pass that as `dtype`.")
        initializer = KeyValueTensorInitializer(keys, ids, name="table_init")
        return _id_table(initializer, num_oov_buckets, default_value, hasher_spec, dtype)


def index_to_string_table_from_file(
    vocabulary_file: TensorLike,
    vocab_size: int | None = None,
    default_value: str = "UNK",
    name: str | None = None,
    key_column_index: int = TextFileIndex.LINE_NUMBER,
    value_column_index: int = TextFileIndex.WHOLE_LINE,
    delimiter: str = "\t",
) -> StaticHashTable:
    layout = key_column_index, value_column_index, vocab_size, delimiter
    with name_scope(name, "index_to_string"):
        initializer = TextFileStringTableInitializer(vocabulary_file, *layout, "table_init")
        return StaticHashTable(initializer, default_value)


def index_to_string_table_from_tensor(
    vocabulary_list: TensorLike, default_value: str = "UNK", name: str | None = None
) -> StaticHashTable:
    with name_scope(name, "index_to_string"):
        words, ids = _numbered(vocabulary_list)
        initializer = KeyValueTensorInitializer(ids, words, None, dtypes.string, "table_init")
        return StaticHashTable(initializer, default_value)


# tf.contrib.lookup calls the vocabulary `mapping`.


def index_table_from_mapping(mapping: TensorLike, *args: Any, **kwargs: Any) -> Any:
    return index_table_from_tensor(mapping, *args, **kwargs)


def index_to_string_table_from_mapping(mapping: TensorLike, *args: Any, **kwargs: Any) -> Any:
    return index_to_string_table_from_tensor(mapping, *args, **kwargs)


def string_to_index(
    tensor: Any, mapping: TensorLike, default_value: int = -1, name: str | None = None
) -> Any:
    return index_table_from_tensor(mapping, default_value=default_value, name=name).lookup(tensor)


def index_to_string(
    tensor: Any, mapping: TensorLike, default_value: str = "UNK", name: str | None = None
) -> Any:
    return index_to_string_table_from_tensor(mapping, default_value, name).lookup(tensor)


def string_to_index_table_from_file(
    vocabulary_file: Any = None,
    num_oov_buckets: int = 0,
    vocab_size: int | None = None,
    default_value: int = -1,
    hasher_spec: HasherSpec = FastHashSpec,
    name: str | None = None,
) -> Any:
    return index_table_from_file(
        vocabulary_file, num_oov_buckets, vocab_size, default_value, hasher_spec, name=name
    )
