"""Summaries of groups of tensors."""

from __future__ import annotations

import functools
import re
from typing import Any

from jflow.graph.keys import GraphKeys
from jflow.graph.scopes import get_collection
from jflow.graph.tensor import Tensor
from jflow.ops.maths.casts import to_float
from jflow.ops.maths.reductions import reduce_mean
from jflow.ops.summaries import builders


def summarize_tensor(tensor: Any, tag: str | None = None) -> Tensor:
    summarize = builders.scalar if tensor.shape.ndims == 0 else builders.histogram
    return summarize(tag or f"{tensor.op.name}_summary", tensor)


def summarize_activation(op: Tensor) -> Tensor:
    name = op.op.name
    if op.op.type in ("Relu", "Softplus", "Relu6"):
        builders.scalar(f"{name}/zeros", reduce_mean(to_float(op <= 0)))
    if op.op.type == "Relu6":
        builders.scalar(f"{name}/sixes", reduce_mean(to_float(op >= 6)))
    return builders.histogram(f"{name}/activation", op)


def summarize_tensors(tensors: Any, summarizer: Any = summarize_tensor) -> list[Tensor]:
    return list(map(summarizer, tensors))


def summarize_collection(
    collection: Any, name_filter: str | None = None, summarizer: Any = summarize_tensor
) -> list[Tensor]:
    chosen = [x for x in get_collection(collection) if re.match(name_filter or "", x.op.name)]
    return summarize_tensors(chosen, summarizer)


summarize_variables = functools.partial(summarize_collection, GraphKeys.GLOBAL_VARIABLES)
summarize_weights = functools.partial(summarize_collection, GraphKeys.WEIGHTS)
summarize_biases = functools.partial(summarize_collection, GraphKeys.BIASES)


def summarize_activations(
    name_filter: str | None = None, summarizer: Any = summarize_activation
) -> list[Tensor]:
    return summarize_collection(GraphKeys.ACTIVATIONS, name_filter, summarizer)
