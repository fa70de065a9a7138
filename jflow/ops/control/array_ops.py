"""The TensorArray ops, with their gradients.

The array's value travels in the flow tensor. The handle only carries an empty gradient for the
array, which is where an op on a gradient starts when its flow is a plain number.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from jflow.graph import errors, raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.conversion import constant
from jflow.graph.dtypes import DType
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel, no_gradient, xla_lowering
from jflow.graph.scopes import control_dependencies
from jflow.graph.shape_rules import Operand, Shape, scalar
from jflow.graph.tensor import Tensor
from jflow.ops.control.array_values import ArraySpec, ArrayValue, elements_of

no_gradient("TensorArrayV3", "TensorArrayGradV3", "TensorArraySizeV3", "TensorArrayCloseV3")


def _new_shapes(size: Operand) -> list[Shape]:
    shape_rules.with_rank(size, 0)
    return [(2,), ()]


@kernel("TensorArrayV3", shape=_new_shapes, concrete=["size"], flows=True)
def _new(cx: Context, size: Array, *, op: Operation) -> tuple[ArrayValue, ArrayValue]:
    array = elements_of(_spec(op), [None] * _length(size))
    return array.zeros_like(), array


@xla_lowering("TensorArrayV3")
def _new_buffer(cx: Context, size: Array, *, op: Operation) -> tuple[ArrayValue, ArrayValue]:
    from jflow.ops.control._buffers import Buffer

    array = Buffer.empty(cx, _spec(op), _length(size))
    return array.zeros_like(), array


def _length(size: Array) -> int:
    if (length := size.item()) < 0:
        raise errors.invalid(f"cannot have size {length}.")
    return length


def _spec(op: Operation) -> ArraySpec:
    attrs = op._attrs
    return ArraySpec(
        op,
        attrs["dtype"]._numpy,
        attrs["element_shape"],
        is_dynamic=attrs["dynamic_size"],
        clears=attrs["clear_after_read"],
        is_uniform=attrs["identical_element_shapes"],
        is_list=bool(attrs.get("_is_list")),
    )


@kernel("TensorArrayGradV3", shape=lambda *_: [(2,), ()], ignores=["source"], flows=True)
def _gradient_handle(cx: Context, handle: ArrayValue, flow: Any) -> tuple[ArrayValue, Any]:
    return handle, flow


@kernel("TensorArrayCloseV3", flows=True)
def _close(cx: Context, handle: ArrayValue) -> tuple[()]:
    return ()


def _array(op: Operation, handle: ArrayValue, flow: Any) -> ArrayValue:
    """Find the array that an op works on."""
    if not isinstance(flow, ArrayValue):
        return handle
    source = op.inputs[0].op
    while source.type == "Identity":
        source = source.inputs[0].op
    wants_gradient = source.type == "TensorArrayGradV3"
    return flow.zeros_like() if wants_gradient and not flow.is_gradient else flow


def _gradient_of(op: Operation, arrived: Any) -> tuple[Tensor, Tensor]:
    """Make a handle and an empty flow for the gradient of the array that `op` works on."""
    # When this graph runs in TensorFlow, taking the handle fixes the size of the array.
    with control_dependencies([arrived]):
        flow = constant(0.0, name="gradient_flow")
    source = flow.op.name.partition("/")[0]
    return raw.TensorArrayGradV3(op.inputs[0], flow, source=source).grad_handle, flow


@kernel("TensorArraySizeV3", shape=scalar, flows=True)
def _size(cx: Context, handle: ArrayValue, flow: Any, *, op: Operation) -> Array:
    return _array(op, handle, flow).length()


def _read_shape(handle: Operand, index: Operand, flow: Operand) -> Shape:
    shape_rules.with_rank(index, 0)


@kernel("TensorArrayReadV3", shape=_read_shape, flows=True)
def _read(cx: Context, handle: ArrayValue, index: Array, flow: Any, *, op: Operation) -> Array:
    return _array(op, handle, flow).read(cx, index)


@gradient("TensorArrayReadV3")
def _read_gradient(op: Operation, grad: Any) -> tuple[Any, ...]:
    handle, flow = _gradient_of(op, grad)
    return None, None, raw.TensorArrayWriteV3(handle, op.inputs[1], grad, flow)


def _write_shape(handle: Operand, index: Operand, value: Operand, flow: Operand) -> Shape:
    return shape_rules.with_rank(index, 0)


@kernel("TensorArrayWriteV3", shape=_write_shape, flows=True)
def _write(
    cx: Context, handle: ArrayValue, index: Array, value: Array, flow: Any, *, op: Operation
) -> ArrayValue:
    return _array(op, handle, flow).write(cx, index, value)


@gradient("TensorArrayWriteV3")
def _write_gradient(op: Operation, flow: Tensor) -> tuple[Any, ...]:
    handle, _ = _gradient_of(op, flow)
    row = raw.TensorArrayReadV3(handle, op.inputs[1], flow, dtype=_dtype(op))
    if _is_list(op):
        # What the element held before this write has no part in its gradient.
        flow = raw.TensorArrayWriteV3(handle, op.inputs[1], -row, flow)
    return None, None, row, flow


def _is_list(op: Operation) -> bool:
    return bool(op.inputs[0].op._attrs.get("_is_list"))


def _dtype(op: Operation) -> DType:
    return op._attrs["T"]


def _gather_shape(handle: Operand, indices: Operand, _: Operand, *, element_shape: Shape) -> Shape:
    count = shape_rules.with_rank(indices, 1)
    return None if element_shape is None else count + element_shape


@kernel("TensorArrayGatherV3", shape=_gather_shape, flows=True)
def _gather(cx: Context, handle: ArrayValue, indices: Array, flow: Any, *, op: Operation) -> Array:
    return _array(op, handle, flow).gather(cx, indices, op._attrs["element_shape"])


@gradient("TensorArrayGatherV3")
def _gather_gradient(op: Operation, grad: Any) -> tuple[Any, ...]:
    handle, flow = _gradient_of(op, grad)
    return None, None, raw.TensorArrayScatterV3(handle, op.inputs[1], grad, flow)


def _scatter_shape(handle: Operand, indices: Operand, value: Operand, flow: Operand) -> Shape:
    rows = shape_rules.with_rank_at_least(value, 1) or (None,)
    shape_rules.merge_sizes(*shape_rules.with_rank(indices, 1), rows[0], what="indices and rows")
    return ()


@kernel("TensorArrayScatterV3", shape=_scatter_shape, flows=True)
def _scatter(
    cx: Context, handle: ArrayValue, indices: Array, value: Array, flow: Any, *, op: Operation
) -> ArrayValue:
    return _array(op, handle, flow).scatter(cx, indices, value)


@gradient("TensorArrayScatterV3")
def _scatter_gradient(op: Operation, flow: Tensor) -> tuple[Any, ...]:
    handle, _ = _gradient_of(op, flow)
    _, indices, value, _ = op.inputs
    shape = value._shape and value._shape[1:]
    rows = raw.TensorArrayGatherV3(handle, indices, flow, dtype=_dtype(op), element_shape=shape)
    if _is_list(op):
        flow = raw.TensorArrayScatterV3(handle, indices, -rows, flow)
    return None, None, rows, flow


def _concat_shapes(*_: Operand, element_shape_except0: Shape) -> list[Shape]:
    rest = element_shape_except0
    return [None if rest is None else (None, *rest), (None,)]


@kernel("TensorArrayConcatV3", shape=_concat_shapes, flows=True)
def _concat(cx: Context, handle: ArrayValue, flow: Any, *, op: Operation) -> tuple[Array, Array]:
    array = _array(op, handle, flow)
    return array.concat(cx, op._attrs["element_shape_except0"], op._attrs["dtype"]._numpy)


@gradient("TensorArrayConcatV3")
def _concat_gradient(op: Operation, grad: Any, _: Any) -> tuple[Any, ...]:
    handle, flow = _gradient_of(op, grad)
    return None, raw.TensorArraySplitV3(handle, grad, op.outputs[1], flow)


@kernel("TensorArraySplitV3", shape=scalar, concrete=["lengths"], flows=True)
def _split(
    cx: Context, handle: ArrayValue, value: Array, lengths: Array, flow: Any, *, op: Operation
) -> ArrayValue:
    if lengths.ndim != 1 or not value.ndim or lengths.sum() != len(value) or any(lengths < 0):
        raise errors.invalid(f"cannot split shape {list(value.shape)} into {lengths.tolist()}.")
    array, ends = _array(op, handle, flow), np.cumsum(lengths).tolist()
    cx.require(array.length() <= len(ends), "needs a length for each element of the array.")
    for index, (start, end) in enumerate(zip([0, *ends], ends)):
        array = array.write(cx, np.int32(index), value[start:end])
    return array


@gradient("TensorArraySplitV3")
def _split_gradient(op: Operation, flow: Tensor) -> tuple[Any, ...]:
    handle, _ = _gradient_of(op, flow)
    # The zeros have the length to which the split has grown a dynamic array.
    whole = raw.AddN([raw.ZerosLike(op.outputs[0]), flow])
    return None, raw.TensorArrayConcatV3(handle, whole, dtype=_dtype(op)).value, None, flow
