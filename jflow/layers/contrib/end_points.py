"""Naming the outputs of layers, so that a network can return them in a dictionary."""

from __future__ import annotations

import collections as containers
from typing import Any, NamedTuple

from jflow.graph.scopes import add_to_collections, get_collection_ref


class NamedOutputs(NamedTuple):
    name: str
    outputs: Any


def append_tensor_alias(tensor: Any, alias: str) -> Any:
    vars(tensor).setdefault("aliases", []).append(alias.removesuffix("/"))
    return tensor


def collect_named_outputs(collections: Any, alias: str, outputs: Any) -> Any:
    if collections:
        add_to_collections(collections, append_tensor_alias(outputs, alias))
    return outputs


def get_tensor_aliases(tensor: Any) -> list[str]:
    return getattr(tensor, "aliases", None) or [tensor.name.removesuffix(":0")]


def gather_tensors_aliases(tensors: Any) -> list[str]:
    return [alias for tensor in tensors for alias in get_tensor_aliases(tensor)]


def convert_collection_to_dict(collection: Any, clear_collection: bool = False) -> dict[str, Any]:
    """Map each alias of a collection's tensors, usually a layer's scope, to its tensor."""
    tensors = get_collection_ref(collection)
    named = containers.OrderedDict((alias, x) for x in tensors for alias in get_tensor_aliases(x))
    if clear_collection:
        tensors.clear()
    return named
