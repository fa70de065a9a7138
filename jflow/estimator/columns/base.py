"""The kinds of column, and the features that columns read."""

from __future__ import annotations

import abc
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Protocol

from jflow.graph import dtypes, raw
from jflow.graph.composite import SparseTensor, convert_to_tensor_or_sparse_tensor
from jflow.graph.tensor import Tensor
from jflow.ops.maths.casts import cast
from jflow.ops.sparse.reshaping import sparse_reshape


class MakeVariable(Protocol):
    """Makes the variables of one column. `kept` lasts as long as they do."""

    trainable: bool
    collections: list[str] | None
    kept: dict[str, object]

    def __call__(self, name: str, shape: Any, initializer: Any, trainable: bool = True) -> Any: ...


class FeatureColumn(abc.ABC):
    @property
    @abc.abstractmethod
    def name(self) -> str: ...

    @property
    @abc.abstractmethod
    def parse_example_spec(self) -> dict[str, Any]: ...

    @property
    def scope_name(self) -> str:
        """The variable scope of the column's weights."""
        return self.name


class DenseColumn(FeatureColumn):
    @property
    @abc.abstractmethod
    def variable_shape(self) -> tuple[int, ...]:
        """The shape of what `dense` gives for one example."""

    @abc.abstractmethod
    def dense(self, features: Features, make_variable: MakeVariable) -> Tensor: ...

    def sequence(self, features: Features) -> SparseTensor | None:
        """For a column of sequences, give a sparse tensor whose second axis is time."""
        return None


class Ids(NamedTuple):
    """The categories of each example, along the last axis. A negative id stands for none.

    They stay dense if the feature was, which keeps every shape in a step fixed, so that it
    compiles as one program. Weights have the same form as their ids.
    """

    ids: Any
    weights: Any = None


class Factor(NamedTuple):
    """A matrix of values for a cross, and if any may be missing, which of them are there."""

    values: Tensor
    is_present: Tensor | None = None


class CategoricalColumn(FeatureColumn):
    @property
    @abc.abstractmethod
    def num_buckets(self) -> int: ...

    @abc.abstractmethod
    def sparse(self, features: Features) -> Ids: ...

    def ids(self, features: Features) -> Ids:
        """Give the ids in whichever form is cheaper."""
        return self.sparse(features)

    def factor(self, features: Features) -> Factor | None:
        """Give the ids that `sparse` does in a dense form, if they have one."""
        return None

    def sequence(self, features: Features) -> SparseTensor | None:
        return None


class Features:
    """The features of a batch, each of rank 2 or more, and what has been made from them."""

    def __init__(self, features: Mapping[Any, Any]) -> None:
        if not hasattr(features, "keys"):
            raise ValueError(f"Feature columns read a dictionary of tensors, not {features!r}.")
        self._given = features
        self._made: dict[Any, Any] = {}

    def once(self, key: Any, build: Callable[[], Any]) -> Any:
        if key not in self._made:
            self._made[key] = build()
        return self._made[key]

    def has(self, column: FeatureColumn) -> bool:
        """Say whether the program gave a column's values, as `transform_features` makes them."""
        return column in self._given

    def get(self, key: Any, state_manager: object = None) -> Any:
        """Give a feature, or what a column of the program's own makes of the features."""
        if isinstance(key, str):
            return self[key]
        if self.has(key):
            return self._given[key]
        if not hasattr(key, "transformed"):
            raise TypeError(f"Ask for a feature's name, or a column of your own, not {key!r}.")
        return self.once((key, "transformed"), lambda: key.transformed(self, state_manager))

    def __getitem__(self, key: str) -> Any:
        if key not in self._given:
            raise ValueError(
                f"Feature {key} is not in features dictionary, which has {list(self._given)}."
            )
        return self.once(key, lambda: _as_matrix(key, self._given[key]))


def _as_matrix(key: str, feature: Any) -> Any:
    tensor = convert_to_tensor_or_sparse_tensor(feature)
    rank = tensor.shape.rank
    if rank == 0:
        raise ValueError(f"Feature (key: {key}) cannot have rank 0. Batch the input.")
    if rank is not None and rank > 1:
        return tensor
    is_sparse = isinstance(tensor, SparseTensor)
    if rank == 1 and not is_sparse:
        return raw.ExpandDims(tensor, -1)
    shape = tensor.dense_shape if is_sparse else raw.Shape(tensor, out_type=dtypes.int64)
    added = cast(raw.Equal(raw.Size(shape), 1), dtypes.int32)
    wider = raw.ConcatV2([shape, raw.OnesLike(shape)[:added]], 0)
    return (sparse_reshape if is_sparse else raw.Reshape)(tensor, wider)


def is_present(tensor: Tensor) -> Tensor:
    """Find the elements of a dense feature that are not its dtype's mark for a missing value."""
    dtype = tensor.dtype.base_dtype
    if dtype.is_unsigned:
        return raw.Fill(raw.Shape(tensor), True)
    return raw.NotEqual(tensor, "" if dtype is dtypes.string else -1 if dtype.is_integer else 0)


def as_sparse(feature: Any) -> SparseTensor:
    if isinstance(feature, SparseTensor):
        return feature
    indices, shape = raw.Where(is_present(feature)), raw.Shape(feature, out_type=dtypes.int64)
    return SparseTensor(indices, raw.GatherNd(feature, indices), shape)


def width_of(values: Tensor | SparseTensor) -> int | None:
    """Count the columns of a dense matrix, if the graph knows them."""
    shape = None if isinstance(values, SparseTensor) else values._shape
    return shape[1] if shape is not None and len(shape) == 2 else None


def sorted_columns(columns: Any) -> list[Any]:
    """Check the columns of a model, and put them in order of name."""
    if isinstance(columns, Mapping):
        raise ValueError("feature_columns must be a list of columns, not a dictionary.")
    by_name: dict[str, FeatureColumn] = {}
    for column in columns if isinstance(columns, Iterable) else [columns]:
        if not isinstance(column, FeatureColumn):
            raise ValueError(
                f"Each of feature_columns must be a feature column, unlike {column!r}."
            )
        if column.name in by_name:
            raise ValueError(f"Two feature columns are named '{column.name}'. List each once.")
        by_name[column.name] = column
    if not by_name:
        raise ValueError("feature_columns must not be empty.")
    return [by_name[name] for name in sorted(by_name)]


def make_parse_example_spec(feature_columns: Iterable[FeatureColumn]) -> dict[str, Any]:
    spec: dict[str, Any] = {}
    for column in feature_columns:
        if not isinstance(column, FeatureColumn):
            raise ValueError(
                f"Each of feature_columns must be a feature column, unlike {column!r}."
            )
        for key, feature in column.parse_example_spec.items():
            if spec.setdefault(key, feature) != feature:
                raise ValueError(f"Columns parse '{key}' both as {spec[key]} and as {feature}.")
    return spec
