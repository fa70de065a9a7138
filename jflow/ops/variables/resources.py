"""State other than variables, which a library registers so that a session starts it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from jflow.graph.keys import GraphKeys
from jflow.graph.operation import Operation
from jflow.graph.scopes import add_to_collection, get_collection, name_scope
from jflow.graph.tensor import Tensor
from jflow.ops.basic import group
from jflow.ops.variables.collections_ import names_not_ready


class Resource(NamedTuple):
    handle: Tensor
    create: Operation
    is_initialized: Tensor


def register_resource(
    handle: Tensor, create_op: Operation, is_initialized_op: Tensor, is_shared: bool = True
) -> None:
    key = GraphKeys.RESOURCES if is_shared else GraphKeys.LOCAL_RESOURCES
    add_to_collection(key, Resource(handle, create_op, is_initialized_op))


def shared_resources() -> list[Resource]:
    return get_collection(GraphKeys.RESOURCES)


def local_resources() -> list[Resource]:
    return get_collection(GraphKeys.LOCAL_RESOURCES)


def initialize_resources(resource_list: Sequence[Resource], name: str = "init") -> Operation:
    return group(*(resource.create for resource in resource_list), name=name)


def report_uninitialized_resources(
    resource_list: Sequence[Resource] | None = None, name: str = "report_uninitialized_resources"
) -> Tensor:
    listed = shared_resources() + local_resources() if resource_list is None else resource_list
    with name_scope(name):
        return names_not_ready([r.handle.name for r in listed], [r.is_initialized for r in listed])
