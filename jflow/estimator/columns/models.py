"""Building the first layer of a model from columns."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

from jflow.estimator.columns.base import (
    CategoricalColumn,
    DenseColumn,
    Features,
    Ids,
    MakeVariable,
    sorted_columns,
)
from jflow.estimator.columns.embedding import combined_rows
from jflow.graph import dtypes, raw
from jflow.graph.composite import SparseTensor
from jflow.graph.keys import GraphKeys
from jflow.graph.scopes import control_dependencies
from jflow.graph.tensor import Tensor
from jflow.ops.sparse.reshaping import sparse_reshape
from jflow.ops.variables.initializers import Zeros
from jflow.ops.variables.scope import get_variable, variable_scope
from jflow.train.checkpoints.saveables import parts_of


class Weights:
    """Makes the variables of one column, and lists them."""

    def __init__(self, collections: Iterable[str] | None, trainable: bool) -> None:
        standard = GraphKeys.GLOBAL_VARIABLES, GraphKeys.MODEL_VARIABLES
        self.collections: list[str] | None = list(dict.fromkeys([*(collections or ()), *standard]))
        self.trainable = trainable
        self.made: list[Any] = []
        self.kept: dict[str, object] = {}

    def __call__(self, name: str, shape: Any, initializer: Any, trainable: bool = True) -> Any:
        trainable = trainable and self.trainable
        variable = get_variable(
            name,
            shape,
            dtypes.float32,
            initializer,
            trainable=trainable,
            collections=self.collections,
        )
        self.made += parts_of(variable)
        return variable


def dense_columns(feature_columns: Any) -> list[DenseColumn]:
    columns = sorted_columns(feature_columns)
    for column in columns:
        if not isinstance(column, DenseColumn):
            raise ValueError(
                f"The column '{column.name}' is not dense. "
                "Wrap it in an embedding_column or an indicator_column."
            )
    return columns


def flattened(tensor: Tensor, column: DenseColumn, leading: int = 1) -> Tensor:
    sizes = raw.Shape(tensor)
    shape = [*(sizes[axis] for axis in range(leading)), math.prod(map(int, column.variable_shape))]
    return raw.Reshape(tensor, shape)


def _refuse_sequences(column: Any, features: Features) -> None:
    if column.sequence(features) is not None:
        raise ValueError(f"The column '{column.name}' is a sequence: use sequence_input_layer.")


def input_layer(
    features: Any,
    feature_columns: Any,
    weight_collections: Iterable[str] | None = None,
    trainable: bool = True,
    cols_to_vars: dict[Any, Any] | None = None,
    cols_to_output_tensors: dict[Any, Any] | None = None,
) -> Tensor:
    """Put the columns side by side, in order of name."""
    columns, inputs, outputs = dense_columns(feature_columns), Features(features), {}
    with variable_scope(None, "input_layer"):
        for column in columns:
            weights = Weights(weight_collections, trainable)
            with variable_scope(None, column.scope_name):
                outputs[column] = rows_of(column, inputs, weights)
            if cols_to_vars is not None:
                cols_to_vars[column] = weights.made
        return joined(outputs, cols_to_output_tensors)


def rows_of(column: DenseColumn, features: Features, make_variable: Any) -> Tensor:
    _refuse_sequences(column, features)
    return flattened(column.dense(features, make_variable), column)


def joined(outputs: dict[Any, Tensor], report: dict[Any, Any] | None) -> Tensor:
    if report is not None:
        report.update(outputs)
    return side_by_side(list(outputs.values()))


def side_by_side(tensors: list[Tensor]) -> Tensor:
    if len(tensors) == 1:
        return raw.Identity(tensors[0], name="concat")
    return raw.ConcatV2(tensors, -1, name="concat")


def sequence_input_layer(
    features: Any,
    feature_columns: Any,
    weight_collections: Iterable[str] | None = None,
    trainable: bool = True,
) -> tuple[Tensor, Tensor]:
    """Give the columns as [batch, time, width], and the number of steps in each example."""
    columns, inputs, found = dense_columns(feature_columns), Features(features), []
    with variable_scope(None, "sequence_input_layer"):
        for column in columns:
            with variable_scope(None, column.scope_name):
                found.append(steps_of(column, inputs, Weights(weight_collections, trainable)))
        return joined_sequences(found)


def steps_of(
    column: DenseColumn, features: Features, make_variable: MakeVariable
) -> tuple[Tensor, Tensor]:
    if (steps := column.sequence(features)) is None:
        raise ValueError(f"The column '{column.name}' is not a sequence column.")
    dense = flattened(column.dense(features, make_variable), column, leading=2)
    ends, rows = steps.indices[:, 1] + 1, steps.indices[:, 0]
    return dense, raw.Maximum(raw.UnsortedSegmentMax(ends, rows, steps.dense_shape[0]), 0)


def joined_sequences(found: list[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    outputs, lengths = map(list, zip(*found))
    agree = raw.All(raw.Equal(raw.Pack(lengths), lengths[0]), [0, 1])
    with control_dependencies([raw.Assert(agree, ["The columns differ in length:", *lengths])]):
        return side_by_side(outputs), raw.Identity(lengths[0])


def _by_example(ids: Any) -> Any:
    if ids is None or ids.shape.rank == 2:
        return ids
    if isinstance(ids, SparseTensor):
        return sparse_reshape(ids, [ids.dense_shape[0], raw.Prod(ids.dense_shape[1:], 0)])
    return raw.Reshape(ids, [raw.Shape(ids)[0], -1])


def _weighted_sum(
    column: Any, features: Features, weights: Weights, units: int, combiner: str
) -> Tensor:
    _refuse_sequences(column, features)
    if isinstance(column, CategoricalColumn):
        table = weights("weights", (column.num_buckets, units), Zeros())
        return combined_rows(table, Ids(*map(_by_example, column.ids(features))), combiner)
    matrix = weights("weights", (math.prod(map(int, column.variable_shape)), units), Zeros())
    inputs = flattened(column.dense(features, weights), column)
    return raw.MatMul(inputs, matrix, name="weighted_sum")


def _unused_scope_name(wanted: str) -> str:
    with variable_scope(None, wanted) as scope:
        return scope.name.rpartition("/")[2]


def linear_model(
    features: Any,
    feature_columns: Any,
    units: int = 1,
    sparse_combiner: str = "sum",
    weight_collections: Iterable[str] | None = None,
    trainable: bool = True,
    cols_to_vars: dict[Any, Any] | None = None,
) -> Tensor:
    columns, inputs, terms = sorted_columns(feature_columns), Features(features), []
    made = {} if cols_to_vars is None else cols_to_vars
    # As in TensorFlow, a column's scope is numbered among those of the caller, not of the model.
    names = [_unused_scope_name(column.scope_name) for column in columns]
    with variable_scope(None, "linear_model"):
        for column, name in zip(columns, names):
            weights = Weights(weight_collections, trainable)
            with variable_scope(name):
                terms.append(_weighted_sum(column, inputs, weights, units, sparse_combiner))
            made[column] = weights.made
        weights = Weights(weight_collections, trainable)
        bias = weights("bias_weights", [units], Zeros())
        made["bias"] = weights.made
        total = raw.AddN(terms, name="weighted_sum_no_bias")
        return raw.BiasAdd(total, bias, name="weighted_sum")
