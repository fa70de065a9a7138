"""The questions that libraries put to TensorFlow's C API. Here each handle is the object itself."""

from __future__ import annotations

import functools

import numpy as np

from jflow.formats import protos
from jflow.graph import protobuf, signatures, static
from jflow.graph.graph import Graph
from jflow.graph.protobuf import Message
from jflow.graph.tensor import Tensor


@functools.cache
def registered_ops() -> dict[str, Message]:
    return {op_type: protobuf.codec.op_def(op_type) for op_type in signatures._LINES}


def all_op_list() -> bytes:
    return protos.OpList(op=registered_ops().values()).SerializeToString()


def buffer_contents(buffer: bytes) -> bytes:
    return buffer


def try_evaluate_constant(graph: Graph, output: Tensor) -> np.ndarray | np.generic | None:
    value = static.fold(output)
    return None if value is None else value.copy()[()]


class ApiDefMap:
    def get_op_def(self, op_name: str) -> Message:
        if op_name not in registered_ops():
            raise ValueError(f"There is no op named {op_name}.")
        return registered_ops()[op_name]

    def op_names(self) -> list[str]:
        return list(registered_ops())
