"""Turning ids, and feature maps, into vectors."""

from __future__ import annotations

from typing import Any

from jflow.graph import raw
from jflow.graph.composite import SparseTensor
from jflow.graph.conversion import convert
from jflow.graph.tensor import Tensor
from jflow.layers.contrib.arg_scopes import add_arg_scope
from jflow.layers.contrib.arguments import channel_dimension
from jflow.layers.contrib.plain import dense_to_sparse
from jflow.layers.contrib.variables import get_variable_collections, model_variable
from jflow.layers.contrib.weighted import layout
from jflow.ops.arrays.expanding import meshgrid
from jflow.ops.arrays.grouping import unique as unique_ids
from jflow.ops.arrays.reshaping import reshape, transpose
from jflow.ops.maths.reductions import reduce_mean
from jflow.ops.maths.sequences import linspace
from jflow.ops.nn.embeddings import embedding_lookup
from jflow.ops.sparse.embeddings import safe_embedding_lookup_sparse
from jflow.ops.variables.initializers import Constant
from jflow.ops.variables.scope import variable_scope


def embedding_lookup_unique(
    params: Any, ids: Any, partition_strategy: str = "mod", name: str | None = None
) -> Tensor:
    ids = convert(ids)
    distinct, places = unique_ids(reshape(ids, [-1]))
    rows = embedding_lookup(params, distinct, partition_strategy)
    places = reshape(places, raw.Shape(ids))
    places.set_shape(ids.shape)
    return raw.GatherV2(rows, places, 0, name=name or "EmbeddingLookupUnique")


def _table(
    vocab_size: Any, embed_dim: Any, initializer: Any, regularizer: Any, trainable: bool
) -> Any:
    shape = [vocab_size, embed_dim] if vocab_size and embed_dim else None
    return model_variable(
        "embeddings",
        shape=shape,
        initializer=initializer,
        regularizer=regularizer,
        trainable=trainable,
    )


def embed_sequence(
    ids: Any,
    vocab_size: int | None = None,
    embed_dim: int | None = None,
    unique: bool = False,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    scope: Any = None,
    reuse: Any = None,
) -> Tensor:
    if not (reuse or (vocab_size and embed_dim)):
        raise ValueError("embed_sequence needs vocab_size and embed_dim, unless it reuses.")
    with variable_scope(scope, "EmbedSequence", [ids], reuse=reuse):
        table = _table(vocab_size, embed_dim, initializer, regularizer, trainable)
        return embedding_lookup_unique(table, ids) if unique else embedding_lookup(table, ids)


def bow_encoder(
    ids: Any,
    vocab_size: int,
    embed_dim: int,
    sparse_lookup: bool = True,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    scope: Any = None,
    reuse: Any = None,
) -> Tensor:
    """Average the embeddings of each row of ids. With `sparse_lookup`, id 0 is padding."""
    if not (vocab_size and embed_dim):
        raise ValueError("bow_encoder needs vocab_size and embed_dim.")
    is_sparse = isinstance(ids, SparseTensor)
    if is_sparse and not sparse_lookup:
        raise TypeError("bow_encoder needs sparse_lookup=True for ids in a SparseTensor.")
    with variable_scope(scope, "bow_encoder", [ids], reuse=reuse):
        table = _table(vocab_size, embed_dim, initializer, regularizer, trainable)
        if not sparse_lookup:
            return reduce_mean(embedding_lookup(table, ids), 1)
        ids = ids if is_sparse else dense_to_sparse(ids)
        return safe_embedding_lookup_sparse([table], ids, combiner="mean", default_id=0)


@add_arg_scope
def spatial_softmax(
    features: Any,
    temperature: float | None = None,
    name: Any = None,
    variables_collections: Any = None,
    trainable: bool = True,
    data_format: str = "NHWC",
) -> Tensor:
    """Give the expected (row, column) of each channel, in [-1, 1], under a softmax over pixels."""
    with variable_scope(name, "spatial_softmax"):
        channels = channel_dimension(features.shape, layout(data_format), min_rank=4)
        if layout(data_format) == "channels_last":
            features = transpose(features, [0, 3, 1, 2])
        height, width = raw.Shape(features)[2], raw.Shape(features)[3]
        grid = meshgrid(linspace(-1.0, 1.0, height), linspace(-1.0, 1.0, width), indexing="ij")
        temperature = model_variable(
            "temperature",
            shape=(),
            initializer=Constant(1.0 if temperature is None else temperature),
            collections=get_variable_collections(variables_collections, "temperature"),
            trainable=trainable,
        )
        attention = raw.Softmax(reshape(features, [-1, height * width]) / temperature)
        return reshape(attention @ reshape(raw.Pack(grid, axis=-1), [-1, 2]), [-1, 2 * channels])
