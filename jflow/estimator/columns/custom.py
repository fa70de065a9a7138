"""Columns that a program or a library, such as Hub, derives from TensorFlow's base classes.

Version 1's methods start with an underscore. A class that has both versions is used by the second.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence
from typing import Any

from jflow.estimator.columns import base
from jflow.estimator.columns.base import Features, Ids, MakeVariable
from jflow.graph import dtypes
from jflow.graph.composite import SparseTensor
from jflow.graph.tensor import Tensor
from jflow.ops.variables.variable import Variable

IdWeightPair = collections.namedtuple("IdWeightPair", "id_tensor weight_tensor")


class StateManager:
    """Keeps the variables and other resources of one column."""

    def __init__(self, layer: MakeVariable, trainable: bool) -> None:
        self._make, self._trainable = layer, trainable
        self._kept: dict[tuple[object, str], Any] = {}

    def create_variable(
        self,
        feature_column: object,
        name: str,
        shape: Sequence[int],
        dtype: dtypes.DType | None = None,
        trainable: bool = True,
        use_resource: bool = True,
        initializer: object = None,
    ) -> Variable:
        if dtype not in (None, dtypes.float32):
            raise NotImplementedError(f"jflow's columns have float32 variables, not dtype={dtype}.")
        self.add_resource(feature_column, name, self._make(name, shape, initializer, trainable))
        return self.get_resource(feature_column, name)

    def add_resource(self, feature_column: object, name: str, resource: object) -> None:
        self._kept[feature_column, name] = resource

    def get_resource(self, feature_column: object, name: str) -> Any:
        if (feature_column, name) not in self._kept:
            raise ValueError(f"The column has nothing called '{name}'. Make it in create_state.")
        return self._kept[feature_column, name]

    add_variable, get_variable = add_resource, get_resource


class FeatureColumnV1(base.FeatureColumn):
    _parse_example_spec: dict[str, Any]
    _transform_feature: Callable[[Features], object]

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return self._parse_example_spec

    @property
    def scope_name(self) -> str:
        return getattr(self, "_var_scope_name", self.name)

    def transformed(self, features: Features, state: object) -> object:
        if isinstance(self, FeatureColumnV2):
            return self.transform_feature(features, state)
        return self._transform_feature(features)


class FeatureColumnV2(base.FeatureColumn):
    transform_feature: Callable[[Features, object], object]

    def create_state(self, state_manager: StateManager) -> None:
        pass

    def transformed(self, features: Features, state: object) -> object:
        return self.transform_feature(features, state)


class DenseColumnV1(FeatureColumnV1, base.DenseColumn):
    _variable_shape: Sequence[int]
    _get_dense_tensor: Callable[..., Tensor]

    @property
    def variable_shape(self) -> tuple[int, ...]:
        return tuple(self._variable_shape)

    def dense(self, features: Features, make_variable: MakeVariable) -> Tensor:
        if isinstance(self, DenseColumnV2):
            return DenseColumnV2.dense(self, features, make_variable)
        where = {"weight_collections": make_variable.collections}
        return self._get_dense_tensor(features, trainable=make_variable.trainable, **where)


class DenseColumnV2(FeatureColumnV2, base.DenseColumn):
    get_dense_tensor: Callable[[Features, object], Tensor]

    def dense(self, features: Features, make_variable: MakeVariable) -> Tensor:
        if "state" not in make_variable.kept:
            state = StateManager(make_variable, make_variable.trainable)
            make_variable.kept["state"] = state
            self.create_state(state)
        return self.get_dense_tensor(features, make_variable.kept["state"])


class CategoricalColumnV1(FeatureColumnV1, base.CategoricalColumn):
    IdWeightPair = IdWeightPair
    _num_buckets: int
    _get_sparse_tensors: Callable[[Features], tuple[SparseTensor, SparseTensor | None]]

    @property
    def num_buckets(self) -> int:
        return self._num_buckets

    def sparse(self, features: Features) -> Ids:
        return Ids(*self._get_sparse_tensors(features))


class CategoricalColumnV2(FeatureColumnV2, base.CategoricalColumn):
    IdWeightPair = IdWeightPair
    get_sparse_tensors: Callable[[Features, None], tuple[SparseTensor, SparseTensor | None]]

    def sparse(self, features: Features) -> Ids:
        return Ids(*self.get_sparse_tensors(features, None))
