"""Building the first layer of a model from contrib's columns, and parsing what they read."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping

from jflow.estimator.columns import contrib
from jflow.estimator.columns.base import (
    DenseColumn,
    FeatureColumn,
    Features,
    Ids,
    make_parse_example_spec,
)
from jflow.estimator.columns.contrib import Column, IdColumn, RealValuedColumn, Spec, Transformed
from jflow.estimator.columns.contrib_embeddings import EmbeddingColumn, OneHotColumn
from jflow.estimator.columns.embedding import combined_rows
from jflow.estimator.columns.models import Weights, flattened, side_by_side
from jflow.graph import dtypes, raw
from jflow.graph.composite import SparseTensor, convert_to_tensor_or_sparse_tensor
from jflow.graph.tensor import Tensor
from jflow.ops.basic import placeholder
from jflow.ops.parsing.features import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    parse_example,
    parse_single_sequence_example,
)
from jflow.ops.sparse.construction import sparse_placeholder
from jflow.ops.sparse.reshaping import sparse_reshape
from jflow.ops.variables.initializers import Zeros
from jflow.ops.variables.scope import VariableScope, variable_scope
from jflow.ops.variables.variable import Variable
from jflow.train.checkpoints.loading import init_from_checkpoint

Inputs = (
    Mapping[str, Tensor | SparseTensor]
    | Mapping[Column, Transformed]
    | Mapping[str | Column, Transformed]
)
Columns = Iterable[FeatureColumn]
ScopeName = str | VariableScope | None


class _Features(Features):
    """Features whose axes after the first `leading` are made into one."""

    def __init__(self, features: Inputs, leading: int = 1) -> None:
        super().__init__(features)
        self._leading = leading

    def __getitem__(self, key: str) -> Tensor | SparseTensor:
        x = super().__getitem__(key)
        if x.shape.rank == self._leading + 1 or (x.shape.rank is None and self._leading == 1):
            return x
        if isinstance(x, SparseTensor):
            kept, rest = x.dense_shape[: self._leading], x.dense_shape[self._leading :]
            shape = raw.ConcatV2([kept, [raw.Prod(rest, 0)]], 0)
            shape.set_shape([self._leading + 1])
            return sparse_reshape(x, shape)
        return _with_one_last_axis(x, self._leading)


def _with_one_last_axis(x: Tensor, leading: int) -> Tensor:
    sizes, width = raw.Shape(x), x.shape[leading:].num_elements()
    last = raw.Prod(sizes[leading:], 0) if width is None else width
    return raw.Reshape(x, [*(sizes[axis] for axis in range(leading)), last])


def _sort_key(column: FeatureColumn) -> str:
    if not isinstance(column, FeatureColumn):
        raise ValueError(f"Each of feature_columns must be a feature column, unlike {column!r}.")
    return column.key if isinstance(column, Column) else column.name


def check_feature_columns(feature_columns: Columns) -> None:
    """Refuse a dictionary of columns, or a column that is listed twice."""
    if isinstance(feature_columns, Mapping):
        raise ValueError("feature_columns must be a list of columns, not a dictionary.")
    columns = sorted(feature_columns, key=_sort_key)
    for first, second in itertools.pairwise(columns):
        if first == second:
            raise ValueError(f"The column '{first.name}' is there twice. List each once.")


def _sorted(feature_columns: Columns) -> list[FeatureColumn]:
    check_feature_columns(feature_columns)
    return sorted(feature_columns, key=_sort_key)


def _input_layer(
    features: Inputs, columns: Columns, weights: Weights, leading: int
) -> dict[FeatureColumn, Tensor]:
    inputs = _Features(features, leading)
    outputs: dict[FeatureColumn, Tensor] = {}
    for column in _sorted(columns):
        if not isinstance(column, DenseColumn):
            raise ValueError(
                f"The column '{column.name}' is not dense. "
                "Wrap it in an embedding_column or a one_hot_column."
            )
        with variable_scope(None, column.name):
            values = column.dense(inputs, weights)
            # A real-valued feature is taken whole, whatever `dimension` its column declares.
            is_whole = isinstance(column, RealValuedColumn)
            outputs[column] = values if is_whole else flattened(values, column, leading)
    return outputs


def input_from_feature_columns(
    columns_to_tensors: Inputs,
    feature_columns: Columns,
    weight_collections: Iterable[str] | None = None,
    trainable: bool = True,
    scope: ScopeName = None,
    cols_to_outs: dict[FeatureColumn, Tensor] | None = None,
) -> Tensor:
    """Put the columns side by side: buckets, embeddings, one-hot ones, and then real values."""
    with variable_scope(scope, "input_from_feature_columns"):
        weights = Weights(weight_collections, trainable)
        outputs = _input_layer(columns_to_tensors, feature_columns, weights, 1)
        if cols_to_outs is not None:
            cols_to_outs.update(outputs)
        return side_by_side(list(outputs.values()))


def sequence_input_from_feature_columns(
    columns_to_tensors: Inputs,
    feature_columns: Columns,
    weight_collections: Iterable[str] | None = None,
    trainable: bool = True,
    scope: ScopeName = None,
) -> Tensor:
    """Put the columns side by side for each step, as [batch, time, width]."""
    kinds = OneHotColumn, EmbeddingColumn, RealValuedColumn
    if others := [column.name for column in feature_columns if not isinstance(column, kinds)]:
        raise ValueError(f"A sequence takes one-hot, embedding and real columns, unlike {others}.")
    with variable_scope(scope, "sequence_input_from_feature_columns"):
        weights = Weights(weight_collections, trainable)
        outputs = _input_layer(columns_to_tensors, feature_columns, weights, 2)
        return side_by_side(list(outputs.values()))


def _term(column: FeatureColumn, inputs: Features, weights: Weights, units: int) -> Tensor:
    if isinstance(column, IdColumn):
        table = weights("weights", (column.num_buckets, units), Zeros())
        if isinstance(column, contrib.CrossedColumn) and column.tensor_name_in_ckpt:
            init_from_checkpoint(
                column.ckpt_to_load_from, {column.tensor_name_in_ckpt: weights.made}
            )
        return combined_rows(table, column.ids(inputs), column.combiner)
    if not isinstance(column, RealValuedColumn):
        raise ValueError(f"A linear model cannot take '{column.name}'. Give it the sparse column.")
    values = column.dense(inputs)
    width = values.shape[1:].num_elements() or column.dimension
    return raw.MatMul(values, weights("weight", (width, units), Zeros()), name="matmul")


def _with_bias(total: Tensor, units: int, weights: Weights) -> tuple[Tensor, Variable]:
    bias = weights("bias_weight", [units], Zeros())
    return raw.BiasAdd(total, bias), bias


def weighted_sum_from_feature_columns(
    columns_to_tensors: Inputs,
    feature_columns: Columns,
    num_outputs: int,
    weight_collections: Iterable[str] | None = None,
    trainable: bool = True,
    scope: ScopeName = None,
) -> tuple[Tensor, dict[FeatureColumn, list[Variable]], Variable]:
    """Build a linear model, and give its predictions, each column's variables and the bias."""
    inputs, terms, variables = _Features(columns_to_tensors), [], {}
    with variable_scope(scope, "weighted_sum_from_feature_columns"):
        for column in _sorted(feature_columns):
            weights = Weights(weight_collections, trainable)
            with variable_scope(None, column.name):
                terms.append(_term(column, inputs, weights, num_outputs))
            variables[column] = weights.made
        weights = Weights(weight_collections, trainable)
        predictions, bias = _with_bias(raw.AddN(terms), num_outputs, weights)
    return predictions, variables, bias


def joint_weighted_sum_from_feature_columns(
    columns_to_tensors: Inputs,
    feature_columns: Columns,
    num_outputs: int,
    weight_collections: Iterable[str] | None = None,
    trainable: bool = True,
    scope: ScopeName = None,
) -> tuple[Tensor, list[Variable], Variable]:
    """Build a linear model of columns of ids, whose weights are all in one variable."""
    inputs, found, size = _Features(columns_to_tensors), [], 0
    with variable_scope(scope, "joint_weighted_sum_from_feature_columns"):
        for column in _sorted(feature_columns):
            if not isinstance(column, IdColumn):
                raise NotImplementedError(
                    f"'{column.name}' has no ids. Use weighted_sum_from_feature_columns."
                )
            ids, scales = column.sparse(inputs)
            assert scales is None and column.combiner == "sum", f"'{column.name}' is no plain sum."
            found.append(SparseTensor(ids.indices, ids.values + size, ids.dense_shape))
            size += column.num_buckets
        weights = Weights(weight_collections, trainable)
        with variable_scope(None, "linear_weights"):
            table = weights("weights", (size, num_outputs), Zeros())
        parts = list(weights.made)
        total = raw.AddN([combined_rows(table, Ids(ids), "sum") for ids in found])
        predictions, bias = _with_bias(total, num_outputs, weights)
    return predictions, parts, bias


def transform_features(features: Inputs, feature_columns: Columns) -> dict[Column, Transformed]:
    """Give the values or ids of each column, which a model can take in place of the features."""
    inputs = Features(features)
    return {column: inputs.get(column) for column in _sorted(feature_columns)}  # type: ignore[misc]


def create_feature_spec_for_parsing(feature_columns: Columns | Mapping[str, Column]) -> Spec:
    """Describe the features that the columns read, for `tf.parse_example`."""
    is_named = isinstance(feature_columns, Mapping)
    return make_parse_example_spec(feature_columns.values() if is_named else feature_columns)  # type: ignore[union-attr, arg-type]


def make_place_holder_tensors_for_base_features(
    feature_columns: Columns,
) -> dict[str, Tensor | SparseTensor]:
    """Make a placeholder for a batch of each feature that the columns read."""
    return {
        key: placeholder(feature.dtype, (None, *feature.shape), f"Placeholder_{key}")
        if isinstance(feature, FixedLenFeature)
        else sparse_placeholder(feature.dtype, name=f"Placeholder_{key}")
        for key, feature in create_feature_spec_for_parsing(feature_columns).items()
    }


def parse_feature_columns_from_examples(
    serialized: Tensor,
    feature_columns: Columns,
    name: str | None = None,
    example_names: Tensor | None = None,
) -> Inputs:
    """Parse a batch of examples, and give the features by name and the columns' values too."""
    spec = create_feature_spec_for_parsing(feature_columns)
    features = parse_example(serialized, spec, name=name, example_names=example_names)
    return features | transform_features(features, feature_columns)


def parse_feature_columns_from_sequence_examples(
    serialized: Tensor,
    context_feature_columns: Columns | None,
    sequence_feature_columns: Columns | None,
    name: str | None = None,
    example_name: Tensor | None = None,
) -> tuple[Inputs, Inputs]:
    """Parse one `SequenceExample` into the features of its context and those of its steps."""
    steps = {
        key: FixedLenSequenceFeature(f.shape, f.dtype, f.default_value is not None)
        if isinstance(f, FixedLenFeature)
        else f
        for key, f in create_feature_spec_for_parsing(sequence_feature_columns or ()).items()
    }
    context = create_feature_spec_for_parsing(context_feature_columns or ())
    return parse_single_sequence_example(
        raw.Reshape(serialized, []), context, steps, example_name, name
    )


def infer_real_valued_columns(features: Tensor | Mapping[str, Tensor]) -> list[RealValuedColumn]:
    """Make a real-valued column for each tensor, of which a lone one has the name ""."""
    columns = []
    for name, feature in (features if isinstance(features, Mapping) else {"": features}).items():
        x = convert_to_tensor_or_sparse_tensor(feature)
        if isinstance(x, SparseTensor) or x.dtype.base_dtype is dtypes.string:
            raise ValueError(
                f"The feature '{name}' is not of dense numbers. Make its column yourself."
            )
        dimension = math.prod(x.shape.as_list()[1:])
        columns.append(contrib.real_valued_column(name, dimension, dtype=x.dtype.base_dtype))
    return columns
