"""`tf.compat.v2.nn`. Its lookups in a partitioned table use the strategy "div"."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from jflow.compat.version_2.parameters import rearranged
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays import blocks
from jflow.ops.nn import (
    activations,
    convolutions,
    cross_entropy,
    embeddings,
    fractional_pooling,
    morphology,
    pooling,
    sampled_losses,
    windows,
)
from jflow.ops.nn import dropout as dropping
from jflow.ops.nn import moments as statistics
from jflow.ops.random.seeds import get_seed
from jflow.ops.sparse import embeddings as sparse_embeddings

_LAST = "data_format dilations name"
_TRANSPOSED = f"input=value filters output_shape strides padding {_LAST}"
_SAMPLED = """
    weights biases labels inputs num_sampled num_classes num_true sampled_values
    remove_accidental_hits
"""

conv1d = rearranged(convolutions.conv1d, f"input=value filters stride padding {_LAST}")
conv2d = rearranged(convolutions.conv2d, f"input filters strides padding {_LAST}")
conv3d = rearranged(convolutions.conv3d, f"input filters strides padding {_LAST}")
conv2d_transpose = rearranged(convolutions.conv2d_transpose, _TRANSPOSED)
conv3d_transpose = rearranged(convolutions.conv3d_transpose, _TRANSPOSED)
convolution = rearranged(
    convolutions.convolution, f"input filters=filter strides padding {_LAST}", padding="VALID"
)
depthwise_conv2d = rearranged(
    convolutions.depthwise_conv2d, f"input filter strides padding {_LAST}"
)
separable_conv2d = rearranged(
    convolutions.separable_conv2d,
    f"input depthwise_filter pointwise_filter strides padding {_LAST}",
)
avg_pool = rearranged(pooling.avg_pool, "input=value ksize strides padding data_format name")
max_pool_with_argmax = rearranged(
    pooling.max_pool_with_argmax,
    "input ksize strides padding data_format output_dtype include_batch_in_index name",
)
pool = rearranged(
    pooling.pool, f"input window_shape pooling_type strides padding {_LAST}", padding="VALID"
)
depth_to_space = rearranged(blocks.depth_to_space, "input block_size data_format name")
space_to_depth = rearranged(blocks.space_to_depth, "input block_size data_format name")

crelu = rearranged(activations.crelu, "features axis name")
dropout = rearranged(dropping.dropout, "x rate noise_shape seed name")
moments = rearranged(statistics.moments, "x axes shift keepdims name")
sufficient_statistics = rearranged(statistics.sufficient_statistics, "x axes shift keepdims name")
weighted_moments = rearranged(statistics.weighted_moments, "x axes frequency_weights keepdims name")
batch_norm_with_global_normalization = rearranged(
    statistics.batch_norm_with_global_normalization,
    "input mean variance beta gamma variance_epsilon scale_after_normalization name",
)

sigmoid_cross_entropy_with_logits = rearranged(
    cross_entropy.sigmoid_cross_entropy_with_logits, "labels logits name"
)
softmax_cross_entropy_with_logits_v2 = rearranged(
    cross_entropy.softmax_cross_entropy_with_logits_v2, "labels logits axis name"
)
sparse_softmax_cross_entropy_with_logits = rearranged(
    cross_entropy.sparse_softmax_cross_entropy_with_logits, "labels logits name"
)

embedding_lookup = rearranged(
    embeddings.embedding_lookup, "params ids max_norm name", partition_strategy="div"
)
embedding_lookup_sparse = rearranged(
    sparse_embeddings.embedding_lookup_sparse,
    "params sp_ids sp_weights combiner max_norm name",
    partition_strategy="div",
)
safe_embedding_lookup_sparse = rearranged(
    sparse_embeddings.safe_embedding_lookup_sparse,
    "embedding_weights sparse_ids sparse_weights combiner default_id max_norm name",
)
nce_loss = rearranged(sampled_losses.nce_loss, f"{_SAMPLED} name", partition_strategy="div")
sampled_softmax_loss = rearranged(
    sampled_losses.sampled_softmax_loss, f"{_SAMPLED} seed name", partition_strategy="div"
)


def _check_channels_last(function: str, data_format: str) -> None:
    if data_format != "NHWC":
        raise ValueError(f"{function} needs data_format='NHWC', not {data_format!r}.")


def dilation2d(
    input: TensorLike,
    filters: TensorLike,
    strides: Sequence[int],
    padding: str,
    data_format: str,
    dilations: Sequence[int],
    name: str | None = None,
) -> Tensor:
    """Give the maximum of `input + filters` over each window, for NHWC images only."""
    _check_channels_last("dilation2d", data_format)
    return morphology.dilation2d(input, filters, strides, dilations, padding, name)


def erosion2d(
    value: TensorLike,
    filters: TensorLike,
    strides: Sequence[int],
    padding: str,
    data_format: str,
    dilations: Sequence[int],
    name: str | None = None,
) -> Tensor:
    """Give the minimum of `value` less the mirrored `filters` over each window, for NHWC only."""
    _check_channels_last("erosion2d", data_format)
    return morphology.erosion2d(value, filters, strides, dilations, padding, name)


def _with_one_seed(pool: Callable[..., Sequence[Tensor]]) -> Callable[..., Sequence[Tensor]]:
    def fractional_pool(
        value: TensorLike,
        pooling_ratio: float | Sequence[float],
        pseudo_random: bool = False,
        overlapping: bool = False,
        seed: int = 0,
        name: str | None = None,
    ) -> Sequence[Tensor]:
        ratios = windows.for_each_axis(pooling_ratio, 2, "NHWC", "pooling_ratio")
        seeds = get_seed(seed) if seed else (0, 0)
        return pool(value, ratios, pseudo_random, overlapping, bool(seed), *seeds, name=name)

    fractional_pool.__doc__ = pool.__doc__
    return fractional_pool


fractional_avg_pool = _with_one_seed(fractional_pooling.fractional_avg_pool)
fractional_max_pool = _with_one_seed(fractional_pooling.fractional_max_pool)
