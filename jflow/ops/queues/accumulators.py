"""Accumulators, which sum the gradients of one step from many workers and drop stale ones."""

from __future__ import annotations

import threading
from typing import Any

import numpy as np

from jflow.graph import dtypes, errors, raw, shape_rules
from jflow.graph.composite import IndexedSlices
from jflow.graph.context import Array, Context, kept
from jflow.graph.conversion import convert_to_tensor
from jflow.graph.operation import Operation
from jflow.graph.shape_rules import Operand, Shape, show
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.queues.kernels import handle_kernel, stateful_kernel
from jflow.ops.queues.layout import boxed


def _int64(value: TensorLike) -> Tensor:
    tensor = convert_to_tensor(value)
    return tensor if tensor.dtype is dtypes.int64 else raw.Cast(tensor, DstT=dtypes.int64)


class ConditionalAccumulatorBase:
    """A gradient is stale if its `local_step` is behind the step, which each take advances."""

    def __init__(self, dtype: Any, shape: Any, accumulator_ref: Tensor) -> None:
        self.dtype = dtype
        self.accumulator_ref = accumulator_ref
        self.name = accumulator_ref.op.name.rpartition("/")[2]
        self._shape = TensorShape(shape)

    def _create(
        self, kind: str, dtype: Any, shape: Any, shared_name: str | None, name: str, reduction: str
    ) -> None:
        attrs = {"shared_name": shared_name, "reduction_type": reduction, "name": name}
        handle = raw.build(f"{kind}ConditionalAccumulator", dtype=dtype, shape=shape, **attrs)
        ConditionalAccumulatorBase.__init__(self, dtype, shape, handle)

    def num_accumulated(self, name: str | None = None) -> Tensor:
        return self._build("NumAccumulated", name=name or f"{self.name}_NumAccumulated")

    def set_global_step(self, new_global_step: TensorLike, name: str | None = None) -> Operation:
        return self._build("SetGlobalStep", _int64(new_global_step), name=name)

    def _build(self, action: str, *inputs: Any, **options: Any) -> Any:
        kind = "Resource" if self.accumulator_ref.dtype is dtypes.resource else ""
        return raw.build(f"{kind}Accumulator{action}", self.accumulator_ref, *inputs, **options)


class ConditionalAccumulator(ConditionalAccumulatorBase):
    """Gathers dense gradients for `take_grad`, dropping those whose `local_step` is stale."""

    def __init__(
        self,
        dtype: Any,
        shape: Any = None,
        shared_name: str | None = None,
        name: str = "conditional_accumulator",
        reduction_type: str = "MEAN",
    ) -> None:
        self._create("Resource", dtype, shape, shared_name, name, reduction_type)

    def apply_grad(
        self, grad: TensorLike, local_step: TensorLike = 0, name: str | None = None
    ) -> Operation:
        grad = convert_to_tensor(grad, self.dtype)
        grad.shape.assert_is_compatible_with(self._shape)
        return self._build("ApplyGradient", _int64(local_step), grad, name=name)

    def take_grad(self, num_required: TensorLike, name: str | None = None) -> Tensor:
        """Wait for at least `num_required` gradients, and give the mean or sum of all there are."""
        total = self._build("TakeGradient", num_required, dtype=self.dtype, name=name)
        total.set_shape(self._shape)
        return total


class SparseConditionalAccumulator(ConditionalAccumulatorBase):
    """Its mean divides each row by the number of gradients that had that row."""

    def __init__(
        self,
        dtype: Any,
        shape: Any = None,
        shared_name: str | None = None,
        name: str = "sparse_conditional_accumulator",
        reduction_type: str = "MEAN",
    ) -> None:
        self._create("Sparse", dtype, shape, shared_name, name, reduction_type)

    def apply_indexed_slices_grad(
        self, grad: IndexedSlices, local_step: TensorLike = 0, name: str | None = None
    ) -> Operation:
        return self.apply_grad(grad.indices, grad.values, grad.dense_shape, local_step, name)

    def apply_grad(
        self,
        grad_indices: TensorLike,
        grad_values: TensorLike,
        grad_shape: Any = None,
        local_step: TensorLike = 0,
        name: str | None = None,
    ) -> Operation:
        return raw.SparseAccumulatorApplyGradient(
            self.accumulator_ref,
            _int64(local_step),
            _int64(grad_indices),
            grad_values,
            _int64([] if grad_shape is None else grad_shape),
            has_known_shape=grad_shape is not None,
            name=name,
        )

    def take_grad(self, num_required: TensorLike, name: str | None = None) -> Any:
        return raw.SparseAccumulatorTakeGradient(
            self.accumulator_ref, num_required, dtype=self.dtype, name=name
        )

    def take_indexed_slices_grad(
        self, num_required: TensorLike, name: str | None = None
    ) -> IndexedSlices:
        indices, values, shape = self.take_grad(num_required, name)
        return IndexedSlices(values, indices, shape)


class _Accumulator:
    """`total` is a dense sum, or a list of the indices and values of each sparse gradient."""

    def __init__(self, op: Operation) -> None:
        self.op = op
        self._changed = threading.Condition()
        self.is_mean = op._attrs["reduction_type"] == "MEAN"
        self.step = self.count = 0
        self.total: Any = None
        self._shape: Shape = op._attrs["shape"]

    def add(self, local_step: Array, shape: Shape, gradient: Any) -> None:
        with self._changed:
            if local_step < self.step:
                return
            if not shape_rules.compatible(shape, self._shape):
                held = f"'{self.op.name}' holds {show(self._shape)}"
                raise errors.invalid(f"has a gradient of shape {show(shape)}, but {held}.")
            self._shape = shape_rules.merge(shape, self._shape)
            self.total = self.total + gradient if self.count else gradient
            self.count += 1
            self._changed.notify_all()

    def take(self, cx: Context, required: Array) -> tuple[Any, int]:
        cx.require(required > 0, f"needs num_required to be positive, not {required}.")
        with self._changed:
            cx.wait(self._changed, lambda: self.count >= required)
            taken = self.total, self.count
            self.total, self.count, self._shape = None, 0, self.op._attrs["shape"]
            self.step += 1
            return taken


def _divided(total: Array, counts: Any) -> Array:
    return (total / np.asarray(counts, total.dtype)).astype(total.dtype)


def _takes_number(handle: Operand, number: Operand, *_: Operand) -> Shape:
    shape_rules.with_rank(number, 0)


@handle_kernel("ConditionalAccumulator", "ResourceConditionalAccumulator")
@handle_kernel("SparseConditionalAccumulator")
def _accumulator(cx: Context, *, op: Operation) -> Array:
    return boxed(cx.resource(op, lambda: _Accumulator(op)))


@stateful_kernel(
    "AccumulatorApplyGradient",
    "ResourceAccumulatorApplyGradient",
    shape=_takes_number,
    ends_waits=True,
)
def _apply(cx: Context, handle: Array, local_step: Array, gradient: Array) -> tuple[()]:
    handle.item().add(local_step, gradient.shape, kept(gradient))
    return ()


@stateful_kernel(
    "AccumulatorTakeGradient", "ResourceAccumulatorTakeGradient", shape=_takes_number, may_wait=True
)
def _take(cx: Context, handle: Array, required: Array) -> Array:
    total, count = handle.item().take(cx, required)
    return _divided(total, count) if handle.item().is_mean else total


@stateful_kernel("SparseAccumulatorApplyGradient", shape=_takes_number, ends_waits=True)
def _apply_sparse(
    cx: Context,
    handle: Array,
    local_step: Array,
    indices: Array,
    values: Array,
    shape: Array,
    *,
    has_known_shape: bool,
) -> tuple[()]:
    cx.require(values.ndim and indices.shape == values.shape[:1], "needs an index for each row.")
    accumulator = handle.item()
    declared = accumulator.op._attrs["shape"]
    if declared and declared[0] is not None:
        cx.require(indices < declared[0], f"has an index past the {declared[0]} rows it holds.")
    if has_known_shape:
        fits = shape_rules.compatible(tuple(shape.tolist()), declared)
        cx.require(fits, f"has a gradient of shape {shape.tolist()}, not {show(declared)}.")
    accumulator.add(local_step, (None, *values.shape[1:]), [(kept(indices), kept(values))])
    return ()


@stateful_kernel("SparseAccumulatorTakeGradient", shape=_takes_number, may_wait=True)
def _take_sparse(cx: Context, handle: Array, required: Array) -> list[Array]:
    accumulator = handle.item()
    indices, values = map(np.concatenate, zip(*accumulator.take(cx, required)[0]))
    rows, places, counts = np.unique(indices, return_inverse=True, return_counts=True)
    total = np.zeros((len(rows), *values.shape[1:]), values.dtype)
    np.add.at(total, places, values)
    if accumulator.is_mean:
        total = _divided(total, counts.reshape(-1, *[1] * (total.ndim - 1)))
    height = (accumulator.op._attrs["shape"] or [None])[0]
    return [rows, total, np.array([-1 if height is None else height, *total.shape[1:]], np.int64)]


@stateful_kernel(
    "AccumulatorNumAccumulated", "ResourceAccumulatorNumAccumulated", shape=shape_rules.scalar
)
def _count(cx: Context, handle: Array) -> Array:
    return np.int32(handle.item().count)


@stateful_kernel(
    "AccumulatorSetGlobalStep", "ResourceAccumulatorSetGlobalStep", shape=_takes_number
)
def _set_step(cx: Context, handle: Array, step: Array) -> tuple[()]:
    handle.item().step = step.item()
    return ()
