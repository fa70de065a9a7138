"""The feature classes, and the functions that parse Examples and SequenceExamples with them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from jflow.graph import dtypes, raw, shape_rules
from jflow.graph.arguments import listed
from jflow.graph.composite import SparseTensor
from jflow.graph.conversion import constant, convert
from jflow.graph.scopes import name_scope
from jflow.graph.shapes import to_shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.sparse.construction import sparse_merge

Parsed = dict[str, Any]


class FixedLenFeature(NamedTuple):
    """A feature to parse as a dense tensor, which must be present unless it has a default."""

    shape: Any
    dtype: Any
    default_value: Any = None


class FixedLenSequenceFeature(NamedTuple):
    """A feature to parse as any number of steps of `shape`, padded to a batch's longest."""

    shape: Any
    dtype: Any
    allow_missing: bool = False
    default_value: Any = None


class VarLenFeature(NamedTuple):
    """A feature of any length, to parse as a SparseTensor."""

    dtype: Any


class SparseFeature(NamedTuple):
    """A SparseTensor to parse from features that hold its indices and one with its values."""

    index_key: Any
    value_key: str
    dtype: Any
    size: Any
    already_sorted: bool = False


_EXAMPLE_KINDS = (FixedLenFeature, FixedLenSequenceFeature, VarLenFeature, SparseFeature)


class _Request:
    """A dictionary of features, sorted into the sparse and dense keys that the ops take."""

    def __init__(self, features: Mapping[str, Any] | None, kinds: tuple[type, ...]) -> None:
        self.features: dict[str, Any] = dict(sorted((features or {}).items()))
        self.sparse: dict[str, Any] = {}
        self.dense: dict[str, Any] = {}
        for key, feature in self.features.items():
            if not isinstance(feature, kinds):
                allowed = " or ".join(kind.__name__ for kind in kinds)
                raise ValueError(f"The feature '{key}' must be a {allowed}, not {feature!r}.")
            self._add(key, feature)
        if both := self.sparse.keys() & self.dense.keys():
            raise ValueError(f"The keys {sorted(both)} cannot be both dense and sparse.")

    def _add(self, key: str, feature: Any) -> None:
        if not feature.dtype:
            raise ValueError(f"The feature '{key}' needs a dtype.")
        if isinstance(feature, VarLenFeature):
            self._add_sparse(key, feature.dtype)
        elif isinstance(feature, SparseFeature):
            for index_key in listed(feature.index_key):
                self._add_sparse(index_key, dtypes.int64)
            self._add_sparse(feature.value_key, feature.dtype)
        elif shape_rules.is_known(to_shape(feature.shape)):
            self.dense[key] = feature
        else:
            raise ValueError(
                f"The feature '{key}' needs a fully known shape, not {feature.shape}. "
                "Use FixedLenSequenceFeature or VarLenFeature for one whose length varies."
            )

    def _add_sparse(self, key: str, dtype: Any) -> None:
        if self.sparse.setdefault(key, dtype) != dtype:
            raise ValueError(f"The feature '{key}' is asked for with two dtypes.")

    def attributes(self, prefix: str = "") -> dict[str, Any]:
        values = {
            "sparse_keys": list(self.sparse),
            "sparse_types": list(self.sparse.values()),
            "dense_keys": list(self.dense),
            "dense_shapes": [to_shape(feature.shape) for feature in self.dense.values()],
        }
        if prefix == "feature_list_":
            values["dense_types"] = [feature.dtype for feature in self.dense.values()]
        else:
            values["dense_defaults"] = [_default(*item) for item in self.dense.items()]
        if not prefix:
            values["dense_shapes"] = [_example_shape(f) for f in self.dense.values()]
        return {prefix + name: value for name, value in values.items()}

    def results(self, outputs: Iterable[list[Tensor]]) -> Parsed:
        """Key an op's lists of indices, values, dense shapes and dense tensors by feature."""
        *sparse, dense = outputs
        found = dict(zip([*self.sparse, *self.dense], [*map(SparseTensor, *sparse), *dense]))
        results = {key: tensor for key, tensor in found.items() if key in self.features}
        for key, feature in self.features.items():
            if isinstance(feature, SparseFeature):
                ids = [found[index_key] for index_key in listed(feature.index_key)]
                values, sizes = found[feature.value_key], listed(feature.size)
                results[key] = sparse_merge(ids, values, sizes, None, feature.already_sorted)
        return results


def _example_shape(feature: Any) -> Any:
    shape: Any = to_shape(feature.shape)
    return (None, *shape) if isinstance(feature, FixedLenSequenceFeature) else shape


def _default(key: str, feature: Any) -> Tensor:
    value, dtype = feature.default_value, dtypes.as_dtype(feature.dtype)
    if isinstance(feature, FixedLenSequenceFeature):
        if not feature.allow_missing:
            raise ValueError(f"Give the FixedLenSequenceFeature '{key}' allow_missing=True.")
        padding = ("" if dtype is dtypes.string else 0) if value is None else value
        return raw.Reshape(convert(padding, dtype), constant([], dtypes.int32))
    if value is None:
        return constant([], dtype)
    if isinstance(value, Tensor):
        return value
    return raw.Reshape(convert(value, dtype), constant(_example_shape(feature), dtypes.int32))


def _example_request(features: Mapping[str, Any]) -> _Request:
    if not features:
        raise ValueError(f"Parsing needs a dictionary of features, but got {features!r}.")
    return _Request(features, _EXAMPLE_KINDS)


def _or_empty(names: TensorLike) -> TensorLike:
    return [] if names is None else names


def parse_example(
    serialized: TensorLike,
    features: Mapping[str, Any],
    name: str | None = None,
    example_names: TensorLike = None,
) -> Parsed:
    """Parse a vector of serialized Examples into a dict like `features`, of batched tensors."""
    request = _example_request(features)
    with name_scope(name, "ParseExample", [serialized, example_names]):
        outputs = raw.ParseExample(serialized, _or_empty(example_names), **request.attributes())
        return request.results(outputs)


def parse_single_example(
    serialized: TensorLike,
    features: Mapping[str, Any],
    name: str | None = None,
    example_names: TensorLike = None,
) -> Parsed:
    """Parse one serialized Example into a dict like `features`, of tensors with no batch axis."""
    request = _example_request(features)
    with name_scope(name, "ParseSingleExample", [serialized]):
        attributes = request.attributes()
        outputs = raw.ParseSingleExample(serialized, num_sparse=len(request.sparse), **attributes)
        return request.results(outputs)


def _sequence_requests(context_features: Any, sequence_features: Any) -> tuple[_Request, _Request]:
    if not (context_features or sequence_features):
        raise ValueError("Parsing needs context_features, sequence_features or both.")
    context = _Request(context_features, (FixedLenFeature, VarLenFeature))
    steps = _Request(sequence_features, (FixedLenSequenceFeature, VarLenFeature))
    for key, feature in steps.dense.items():
        if feature.default_value is not None:
            raise ValueError(f"The feature list '{key}' cannot have a default_value.")
    return context, steps


def _sequence_attributes(context: _Request, steps: _Request) -> dict[str, Any]:
    optional = [key for key, feature in steps.dense.items() if feature.allow_missing]
    return {
        "feature_list_dense_missing_assumed_empty": optional,
        **context.attributes("context_"),
        **steps.attributes("feature_list_"),
    }


def parse_single_sequence_example(
    serialized: TensorLike,
    context_features: Mapping[str, Any] | None = None,
    sequence_features: Mapping[str, Any] | None = None,
    example_name: TensorLike = None,
    name: str | None = None,
) -> tuple[Parsed, Parsed]:
    """Parse a SequenceExample into two dicts: its context, and its lists with steps on axis 0."""
    context, steps = _sequence_requests(context_features, sequence_features)
    with name_scope(name, "ParseSingleSequenceExample", [serialized]):
        label = "" if example_name is None else example_name
        attributes = _sequence_attributes(context, steps)
        outputs = raw.ParseSingleSequenceExample(serialized, debug_name=label, **attributes)
        return context.results(outputs[:4]), steps.results(outputs[4:])


def parse_sequence_example(
    serialized: TensorLike,
    context_features: Mapping[str, Any] | None = None,
    sequence_features: Mapping[str, Any] | None = None,
    example_names: TensorLike = None,
    name: str | None = None,
) -> tuple[Parsed, Parsed, Parsed]:
    """Give the context, the padded feature lists, and the lengths of those that are dense."""
    context, steps = _sequence_requests(context_features, sequence_features)
    with name_scope(name, "ParseSequenceExample", [serialized]):
        *outputs, lengths = raw.ParseSequenceExample(
            serialized,
            _or_empty(example_names),
            Ncontext_sparse=len(context.sparse),
            Ncontext_dense=len(context.dense),
            Nfeature_list_sparse=len(steps.sparse),
            Nfeature_list_dense=len(steps.dense),
            **_sequence_attributes(context, steps),
        )
        by_key = dict(zip(steps.dense, lengths))
        return context.results(outputs[:4]), steps.results(outputs[4:]), by_key


def decode_json_example(json_examples: TensorLike, name: str | None = None) -> Tensor:
    """Turn Examples written as JSON into the binary strings that `parse_example` takes."""
    return raw.DecodeJSONExample(json_examples, name=name)
