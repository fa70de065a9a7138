"""Horovod's `allreduce`, optimizer and hook, which are built from its three ops."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Protocol

from jflow.graph import dtypes
from jflow.graph.arguments import renamed, unsupported
from jflow.graph.composite import IndexedSlices
from jflow.graph.conversion import convert
from jflow.graph.defaults import get_default_graph
from jflow.graph.dtypes import DType
from jflow.graph.keys import GraphKeys
from jflow.graph.operation import Operation
from jflow.graph.scopes import get_collection, name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops import basic, collectives
from jflow.ops.collectives import AVERAGE, SUM
from jflow.ops.maths.casts import cast
from jflow.ops.variables.variable import Variable
from jflow.train.contrib.wrappers import Forwarding
from jflow.train.managed.run_hook import SessionRunHook
from jflow.train.optimizer import Optimizer

if TYPE_CHECKING:
    from jflow.client.session import Session

Gradient = Tensor | IndexedSlices


class Compressor(Protocol):
    def compress(self, tensor: Tensor) -> tuple[Tensor, DType]: ...

    def decompress(self, tensor: Tensor, ctx: DType) -> Tensor: ...


class _Rounding:
    """Sends floating-point tensors in another dtype, if one is given."""

    def __init__(self, dtype: DType | None) -> None:
        self._dtype = dtype

    def compress(self, tensor: Tensor) -> tuple[Tensor, DType]:
        is_rounded = self._dtype is not None and tensor.dtype.is_floating
        return cast(tensor, self._dtype) if is_rounded else tensor, tensor.dtype.base_dtype

    def decompress(self, tensor: Tensor, ctx: DType) -> Tensor:
        return cast(tensor, ctx)


class Compression:
    """How gradients travel: as they are, or rounded to float16."""

    none, fp16 = _Rounding(None), _Rounding(dtypes.float16)


def allreduce(
    tensor: TensorLike | IndexedSlices,
    average: bool | None = None,
    device_dense: str = "",
    device_sparse: str = "",
    compression: Compressor = Compression.none,
    op: int | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    name: str | None = None,
) -> Gradient:
    """Give the mean of a tensor over all ranks, or with `op=hvd.Sum` its sum.

    The rows of IndexedSlices are gathered instead, which comes to the same.
    """
    op = renamed("op", op, "average", None if average is None else AVERAGE if average else SUM)
    if op not in (None, AVERAGE, SUM):
        raise NotImplementedError(f"jflow's allreduce takes hvd.Average or hvd.Sum, not op={op!r}.")
    size = collectives.initialized().size
    if isinstance(tensor, IndexedSlices):
        total = collectives.allgather(_scaled(tensor.values, prescale_factor))
    else:
        sent, context = compression.compress(_scaled(convert(tensor), prescale_factor))
        total = compression.decompress(collectives.sum_over_ranks(sent, name), context)
    total = _scaled(total if op == SUM else total / size, postscale_factor)
    if isinstance(tensor, IndexedSlices):
        return IndexedSlices(total, collectives.allgather(tensor.indices), tensor.dense_shape)
    return total


def _scaled(tensor: Tensor, factor: float) -> Tensor:
    return tensor if factor == 1 else tensor * factor


def broadcast_variables(variables: Iterable[Variable], root_rank: int) -> Operation:
    """Make an op that gives these variables the values that they have on `root_rank`."""
    return basic.group([var.assign(collectives.broadcast(var, root_rank)) for var in variables])


def broadcast_global_variables(root_rank: int) -> Operation:
    return broadcast_variables(get_collection(GraphKeys.GLOBAL_VARIABLES), root_rank)


class BroadcastGlobalVariablesHook(SessionRunHook):
    """Starts every rank from the variables that `root_rank` has initialized or restored."""

    def __init__(self, root_rank: int, device: str = "") -> None:
        self.root_rank, self.device = root_rank, device
        self.bcast_op: Operation | None = None

    def begin(self) -> None:
        if self.bcast_op is None or self.bcast_op.graph is not get_default_graph():
            self.bcast_op = broadcast_global_variables(self.root_rank)

    def after_create_session(self, session: Session, coord: object) -> None:
        session.run(self.bcast_op)


class DistributedOptimizer(Forwarding):
    """Gives `optimizer` the mean of all ranks' gradients."""

    def __init__(
        self,
        optimizer: Optimizer,
        name: str | None = None,
        use_locking: bool = False,
        device_dense: str = "",
        device_sparse: str = "",
        compression: Compressor = Compression.none,
        sparse_as_dense: bool = False,
        backward_passes_per_step: int = 1,
        op: int = AVERAGE,
        gradient_predivide_factor: float = 1.0,
    ) -> None:
        if not isinstance(optimizer, Optimizer):
            raise ValueError(f"DistributedOptimizer needs a tf.train.Optimizer, not {optimizer!r}.")
        passes = None if backward_passes_per_step == 1 else backward_passes_per_step
        unsupported("DistributedOptimizer", backward_passes_per_step=passes)
        super().__init__(optimizer, use_locking, name or f"Distributed{type(optimizer).__name__}")
        self._compression, self._sparse_as_dense, self._op = compression, sparse_as_dense, op
        self._factor = gradient_predivide_factor

    def compute_gradients(
        self, *args: object, **kwargs: object
    ) -> list[tuple[Gradient | None, Variable]]:
        pairs = self._optimizer.compute_gradients(*args, **kwargs)  # type: ignore[arg-type]
        if collectives.initialized().size == 1:
            return pairs
        with name_scope(f"{self._name}_Allreduce"):
            return [(None if grad is None else self._reduced(grad), var) for grad, var in pairs]

    def _reduced(self, grad: Gradient) -> Gradient:
        return allreduce(
            convert(grad) if self._sparse_as_dense else grad,
            compression=self._compression,
            op=self._op,
            prescale_factor=1 / self._factor,
            postscale_factor=self._factor,
        )
