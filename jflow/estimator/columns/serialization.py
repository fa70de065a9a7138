"""Columns to and from the dictionaries that a Keras configuration holds."""

from __future__ import annotations

import dataclasses

from jflow.estimator.columns import categorical, crossed, embedding, numeric
from jflow.estimator.columns.base import FeatureColumn
from jflow.graph import dtypes
from jflow.layers import identifiers
from jflow.layers.keras.objects import Config, deserialize_keras_object

_KINDS = {
    name: kind
    for module in (categorical, crossed, embedding, numeric)
    for name, kind in vars(module).items()
    if dataclasses.is_dataclass(kind) and isinstance(kind, type)
}


def _described(value: object) -> object:
    if isinstance(value, FeatureColumn):
        return describe_column(value)
    if isinstance(value, tuple):
        return tuple(map(_described, value))
    if isinstance(value, dtypes.DType):
        return value.name
    # A function stays itself, so a copy needs no custom_objects. A file gets its name.
    return identifiers.describe(value) if hasattr(value, "get_config") else value


def describe_column(column: FeatureColumn) -> Config:
    fields = {field.name: getattr(column, field.name) for field in dataclasses.fields(column)}  # type: ignore[arg-type]
    if isinstance(column, categorical.IdentityCategoricalColumn):
        del fields["dtype"]
    if isinstance(column, embedding.EmbeddingColumn):
        fields["initializer"] = column.initializer_in_use
    config = {name: _described(value) for name, value in fields.items()}
    return {"class_name": type(column).__name__, "config": config}


def _revived(value: object) -> object:
    if isinstance(value, list | tuple):
        return tuple(map(_revived, value))
    return column_from(value) if isinstance(value, dict) else value


def column_from(description: Config) -> FeatureColumn:
    if (kind := _KINDS.get(description["class_name"])) is None:
        raise ValueError(f"Unknown feature column {description['class_name']!r}.")
    readers = {
        "dtype": dtypes.as_dtype,
        "initializer": identifiers.get_initializer,
        "normalizer_fn": lambda name: deserialize_keras_object(name, None, None, "normalizer_fn"),
    }
    fields = {key: readers.get(key, _revived)(x) for key, x in description["config"].items()}  # type: ignore[operator]
    if kind is categorical.IdentityCategoricalColumn:
        fields["dtype"] = dtypes.int64
    return kind(**fields)  # type: ignore[return-value]
