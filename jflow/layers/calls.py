"""The record of each use of a layer, which Keras calls a node."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple, Protocol

from jflow.graph import nest
from jflow.graph.conversion import convert
from jflow.graph.shapes import TensorShape, to_shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.ragged.tensor import RaggedTensor


class Named(Protocol):
    @property
    def name(self) -> str: ...


class History(NamedTuple):
    """Which output of which call of a layer a tensor is."""

    layer: Any
    node_index: int
    tensor_index: int


@dataclasses.dataclass(eq=False)
class Call:
    """One use of a layer. Each output's `_keras_history` leads back to it."""

    inputs: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    outputs: Any
    outbound_layer: Named | None = None

    def iterate_inbound(self) -> list[tuple[Any, int, int, Tensor]]:
        """List the tensors that the call took from other calls, each after its history."""
        given = nest.flatten([self.inputs, self.args, self.kwargs])
        made = set(map(id, nest.flatten(self.outputs)))
        traced = (x for x in given if hasattr(x, "_keras_history") and id(x) not in made)
        return [(*x._keras_history, x) for x in traced]

    def _column(self, index: int) -> object:
        column = [row[index] for row in self.iterate_inbound()]
        is_like_inputs = len(column) == len(nest.flatten(self.inputs))
        return nest.pack_sequence_as(self.inputs, column) if is_like_inputs else column

    inbound_layers = property(lambda self: self._column(0))
    node_indices = property(lambda self: self._column(1))
    tensor_indices = property(lambda self: self._column(2))
    input_tensors = property(lambda self: self.inputs)
    output_tensors = property(lambda self: self.outputs)
    input_shapes = property(lambda self: shapes_of(self.inputs))
    output_shapes = property(lambda self: shapes_of(self.outputs))
    arguments = property(lambda self: self.kwargs)

    def get_config(self) -> dict[str, object]:
        return {
            "outbound_layer": self.outbound_layer and self.outbound_layer.name,
            "inbound_layers": nest.map_structure(lambda layer: layer.name, self.inbound_layers),
            "node_indices": self.node_indices,
            "tensor_indices": self.tensor_indices,
        }


_SYMBOLIC_TYPES: tuple[type, ...] = ()


def register_symbolic_tensor_type(cls: type) -> None:
    """Let layers give and take instances of a class that converts to a tensor."""
    global _SYMBOLIC_TYPES
    _SYMBOLIC_TYPES += (cls,)


def is_wirable(x: object) -> bool:
    return isinstance(x, (Tensor, RaggedTensor, *_SYMBOLIC_TYPES))


def as_tensor(x: TensorLike) -> TensorLike:
    """Give the tensor that an instance of a registered class stands for. Leave all else."""
    return convert(x) if isinstance(x, _SYMBOLIC_TYPES) else x


def shapes_of(tensors: TensorLike) -> Any:
    return nest.map_structure(lambda x: to_shape(x.shape), tensors)


def masks_of(tensors: TensorLike) -> Any:
    """Give the mask of each tensor, or None if none has one."""
    masks = [getattr(x, "_keras_mask", None) for x in nest.flatten(tensors)]
    return None if all(mask is None for mask in masks) else nest.pack_sequence_as(tensors, masks)


def has_history(x: object) -> bool:
    """Say whether a layer gave a tensor, or plain ops lead to it from the `Input` of a model."""
    if hasattr(x, "_keras_history"):
        return True
    pending = [x] if type(x) is Tensor else []
    seen: set[Tensor] = set()
    while pending:
        tensor = pending.pop()
        if hasattr(getattr(tensor, "_keras_history", [None])[0], "is_placeholder"):
            return True
        pending += (earlier := set(tensor.op.inputs) - seen)
        seen |= earlier
    return False


def as_shapes(shapes: Any) -> Any:
    """Make a TensorShape of each shape in a structure. A tuple or list of sizes is one shape."""
    if isinstance(shapes, dict):
        return {key: as_shapes(shape) for key, shape in shapes.items()}
    if isinstance(shapes, list | tuple) and any(
        isinstance(item, TensorShape) or nest.is_sequence(item) for item in shapes
    ):
        return nest._sequence_like(shapes, map(as_shapes, shapes))
    return TensorShape(shapes)
