"""What `tf.parse_example` needs to read the features, weights and labels of a ready-made model."""

from __future__ import annotations

from collections.abc import Iterable

from jflow.estimator.columns.base import FeatureColumn, make_parse_example_spec
from jflow.estimator.heads.checks import WeightColumn, as_column
from jflow.graph import dtypes
from jflow.graph.dtypes import DType
from jflow.graph.tensor import TensorLike
from jflow.ops.parsing.features import FixedLenFeature


def regressor_parse_example_spec(
    feature_columns: Iterable[FeatureColumn],
    label_key: str,
    label_dtype: DType = dtypes.float32,
    label_default: TensorLike | None = None,
    label_dimension: int = 1,
    weight_column: WeightColumn = None,
) -> dict[str, object]:
    weights = [] if weight_column is None else [as_column(weight_column)]
    spec = make_parse_example_spec([*feature_columns, *weights])
    if label_key in spec:
        raise ValueError(f"The label '{label_key}' cannot also be a feature.")
    return spec | {label_key: FixedLenFeature((label_dimension,), label_dtype, label_default)}


def classifier_parse_example_spec(
    feature_columns: Iterable[FeatureColumn],
    label_key: str,
    label_dtype: DType = dtypes.int64,
    label_default: TensorLike | None = None,
    weight_column: WeightColumn = None,
) -> dict[str, object]:
    label = label_key, label_dtype, label_default
    return regressor_parse_example_spec(feature_columns, *label, weight_column=weight_column)
