"""What can be known while building: static shapes, and the values of constant tensors."""

from __future__ import annotations

from typing import Any

import numpy as np

from jflow.graph import errors, registry, shape_rules
from jflow.graph.context import Context
from jflow.graph.eager import EagerTensor
from jflow.graph.operation import Operation
from jflow.graph.shape_rules import Operand, is_known
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor

# Shapes, axes and paddings are small. Anything larger is left for the session to compute.
_FOLD_LIMIT = 4096
# A GraphDef may store a huge constant as one repeated value, which folding would expand.
_MOST_REPEATS = 1 << 24
_CONSTANTS = Context()


class _StaticOperand(Operand):
    __slots__ = ("_tensor",)

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor
        self.shape = operand_shape(tensor)

    @property
    def name(self) -> str:  # type: ignore[override]
        return self._tensor.name

    @property
    def value(self) -> Any:
        return fold(self._tensor)

    @property
    def partial(self) -> Any:
        return partial_value(self._tensor)


def operand_shape(tensor: Tensor) -> Any:
    """Give the static shape of what a kernel receives, which for a handle is the variable."""
    is_handle = tensor._variable is not None and tensor.dtype.name == "resource"
    return tensor._variable._attrs["shape"] if is_handle else tensor._shape  # type: ignore[union-attr]


def infer_shapes(op: Operation) -> None:
    """Give a new op's outputs their static shapes, or raise ValueError."""
    kernel = registry.OPS.get(op.type)
    if kernel is None:
        return
    operands = op._arguments([_StaticOperand(tensor) for tensor in op.inputs])
    try:
        found = registry.bind(kernel.declared_shape or kernel.shape, op)(*operands)
    except ValueError as error:
        raise ValueError(op._explain(str(error))) from None
    for index, tensor in enumerate(op.outputs):
        tensor._shape = found[index] if isinstance(found, list) else found


def fold(tensor: Tensor) -> Any:
    """Compute a tensor that depends only on constants and static shapes; else return None."""
    if isinstance(tensor, EagerTensor):
        return tensor._on_host()
    known = tensor.graph._folded
    pending = [tensor.op]
    while pending:
        op = pending[-1]
        if op in known:
            pending.pop()
            continue
        needed = _needed_inputs(op)
        if needed is None or any(known.get(t.op, ()) is None for t in needed):
            known[op] = None
        elif waiting := [t.op for t in needed if t.op not in known]:
            pending.append(waiting[0])
        else:
            known[op] = _compute(op, known)
    values = known[tensor.op]
    return None if values is None else values[tensor.value_index]


def _needed_inputs(op: Operation) -> tuple[Tensor, ...] | None:
    kernel = registry.OPS.get(op.type)
    if op.type == "Const":
        value = op._attrs["value"]
        return () if value.size <= _MOST_REPEATS or any(value.strides) else None
    if kernel is None or op._owner is not None:
        return None
    if kernel.placeholder or kernel.gives_dead or kernel.takes_dead:
        return None
    if kernel.jax_only or registry.is_stateful(op):
        return None
    if not op.outputs or any((shape_rules.size(t._shape) or 0) > _FOLD_LIMIT for t in op.outputs):
        return None
    if kernel.shape_only:
        needs_sizes = op.type != "Rank"
        shapes = [t._shape for t in op.inputs]
        return () if all(is_known(s) if needs_sizes else s is not None for s in shapes) else None
    return op.inputs


def _compute(op: Operation, known: dict[Operation, Any]) -> list[Any] | None:
    kernel = registry.OPS[op.type]
    if kernel.shape_only:
        sizes = ([size or 0 for size in t._shape] for t in op.inputs)
        values = [np.broadcast_to(np.int8(0), shape) for shape in sizes]
    else:
        values = [known[t.op][t.value_index] for t in op.inputs]
    try:
        with np.errstate(all="ignore"):
            result = registry.bind(kernel.kernel, op)(_CONSTANTS, *op._arguments(values))
    except (errors.OpError, ValueError, IndexError):
        return None  # The error belongs to whichever run needs this op.
    outputs = op._signature.outputs
    results = [result] if len(outputs) == 1 and not outputs[0].is_list else result
    return [np.asarray(value, t.dtype._numpy) for value, t in zip(results, op.outputs)]


def partial_value(tensor: Tensor) -> list[Any] | None:
    """List the elements of an integer vector or scalar, with None for each that is unknown."""
    value = fold(tensor)
    if value is not None:
        return value.ravel().tolist()
    op, found = tensor.op, None
    if op.type in ("Shape", "ShapeN"):
        shape = op.inputs[tensor.value_index]._shape
        found = None if shape is None else list(shape)
    elif op.type == "Cast" and op.inputs[0].dtype.is_integer:
        found = partial_value(op.inputs[0])
    elif tensor._shape is not None and len(tensor._shape) == 1:
        found = _partial_vector(op)
    count = shape_rules.size(tensor._shape)
    if found is None and count is not None and count <= _FOLD_LIMIT:
        return [None] * count
    return found


def known_elements(operand: Operand, tensor: Tensor) -> list[Any] | None:
    """Like `operand.partial`, for an input of a running op that need not be concrete as a whole."""
    return (
        operand.partial if operand.value is not None else partial_value(tensor) or operand.partial
    )


def _partial_vector(op: Operation) -> list[Any] | None:
    if op.type == "Pack":
        return [None if (value := fold(t)) is None else value.item() for t in op.inputs]
    if op.type == "ConcatV2":
        parts: list[Any] = [partial_value(tensor) for tensor in op.inputs[:-1]]
        return None if None in parts else [element for part in parts for element in part]
    if op.type == "StridedSlice" and op.inputs[0]._shape and len(op.inputs[0]._shape) == 1:
        attrs, whole = op._attrs, partial_value(op.inputs[0])
        begin, end, stride = bounds = [fold(tensor) for tensor in op.inputs[1:]]
        plain = not (attrs["ellipsis_mask"] or attrs["new_axis_mask"] or attrs["shrink_axis_mask"])
        if plain and whole is not None and all(bound is not None for bound in bounds):
            start = None if attrs["begin_mask"] else begin[0]
            return whole[start : None if attrs["end_mask"] else end[0] : stride[0]]
    return None


def constant_value(tensor: Any, partial: bool = False) -> Any:
    """Return the value of `tensor` if it can be computed without a session, else None.

    With `partial`, a vector gives an object array that has None for each unknown element.
    Once a value has been seen the tensor cannot be fed, since the graph may now rely on it.
    """
    if not isinstance(tensor, Tensor):
        return None if hasattr(tensor, "graph") else tensor
    value = fold(tensor)
    if value is not None:
        tensor.graph.prevent_feeding(tensor)
        return value.copy() if value.ndim else value[()]
    if partial and tensor.op.type == "Pack" and (found := _partial_vector(tensor.op)) is not None:
        return np.array(found, object)
    return None


def constant_value_as_shape(tensor: Tensor) -> TensorShape:
    """Read an integer vector as a shape, in which -1 and unknown elements become None."""
    sizes = partial_value(tensor)
    if sizes is None or (tensor._shape == () and sizes == [-1]):
        return TensorShape(None)
    return TensorShape([None if size is None or size < 0 else size for size in sizes])
