"""`tf.compat.v2.feature_column`."""

from __future__ import annotations

from jflow.compat.version_2.parameters import rearranged
from jflow.estimator.columns import categorical

categorical_column_with_vocabulary_file = rearranged(
    categorical.categorical_column_with_vocabulary_file,
    "key vocabulary_file vocabulary_size dtype default_value num_oov_buckets",
)
