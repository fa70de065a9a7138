"""The Keras backend's CTC functions, which take batch-major probabilities and padded labels."""

from __future__ import annotations

from typing import Any

from jflow.graph import raw
from jflow.graph.composite import SparseTensor
from jflow.graph.conversion import convert
from jflow.graph.tensor import Tensor
from jflow.layers.keras.state import epsilon
from jflow.ops.arrays.reshaping import reshape, transpose
from jflow.ops.maths.casts import cast
from jflow.ops.sparse import ctc_decoders
from jflow.ops.sparse.ctc_loss import ctc_loss


def _logits(probabilities: Any) -> Tensor:
    return raw.Log(transpose(probabilities, [1, 0, 2]) + epsilon())


def _lengths(lengths: Any) -> Tensor:
    return cast(reshape(lengths, [-1]), "int32")


def ctc_label_dense_to_sparse(labels: Any, label_lengths: Any) -> SparseTensor:
    labels = convert(labels)
    shape = raw.Shape(labels)
    indices = raw.Where(raw.Range(0, shape[1], 1) < _lengths(label_lengths)[:, None])
    return SparseTensor(indices, raw.GatherNd(labels, indices), cast(shape, "int64"))


def ctc_batch_cost(y_true: Any, y_pred: Any, input_length: Any, label_length: Any) -> Tensor:
    labels = ctc_label_dense_to_sparse(cast(y_true, "int32"), label_length)
    return raw.ExpandDims(ctc_loss(labels, _logits(y_pred), _lengths(input_length)), 1)


def ctc_decode(
    y_pred: Any, input_length: Any, greedy: bool = True, beam_width: int = 100, top_paths: int = 1
) -> tuple[list[Tensor], Tensor]:
    """Give the best paths, padded with -1, and their scores."""
    logits, lengths = _logits(y_pred), _lengths(input_length)
    if greedy:
        paths, scores = ctc_decoders.ctc_greedy_decoder(logits, lengths)
    else:
        paths, scores = ctc_decoders.ctc_beam_search_decoder(logits, lengths, beam_width, top_paths)
    return [raw.SparseToDense(p.indices, p.dense_shape, p.values, -1) for p in paths], scores
