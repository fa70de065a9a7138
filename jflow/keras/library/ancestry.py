"""Following a tensor back through the layers that gave it."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from jflow.graph import nest
from jflow.graph.tensor import Tensor
from jflow.layers.base import Layer


def layer_of(x: Tensor) -> Layer:
    return vars(x)["_keras_history"].layer


def _sources(x: Tensor) -> list[Tensor]:
    if not hasattr(x, "_keras_history"):
        return list(x.op.inputs)
    call = layer_of(x)._inbound_nodes[x._keras_history.node_index]
    given = nest.flatten([call.inputs, call.args, call.kwargs])
    return [source for source in given if isinstance(source, Tensor) and source is not x]


def lineage(
    outputs: list[Tensor], ends: Collection[Tensor] = ()
) -> Iterator[tuple[Tensor, list[Tensor]]]:
    """Give each tensor behind `outputs`, depth first, with those that it was made from."""
    seen, pending = set(), outputs[::-1]
    while pending:
        if (x := pending.pop()) not in seen:
            seen.add(x)
            sources = [] if x in ends else _sources(x)
            yield x, sources
            pending += reversed(sources)


def get_source_inputs(
    tensor: Tensor, layer: Layer | None = None, node_index: int | None = None
) -> Tensor | list[Tensor]:
    """List the outputs of `Input` from which a tensor is computed."""
    if not hasattr(tensor, "_keras_history"):
        return tensor
    found = (x for x, sources in lineage([tensor]) if not sources)
    return [x for x in found if hasattr(x, "_keras_history")]
