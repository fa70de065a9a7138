"""Horovod's ops, which combine a tensor of each process of a job.

`distributed/hosts/ranks.py` does the work, and `passes/collectives.py` gives it many at once.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from jflow.graph import errors, raw, shape_rules, signatures
from jflow.graph.composite import IndexedSlices
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike

ALLREDUCE, ALLGATHER, BROADCAST = TYPES = "HorovodAllreduce", "HorovodAllgather", "HorovodBroadcast"

AVERAGE, SUM, ADASUM = range(3)

_SUMMED = "int32,int64,float16,bfloat16,float32,float64"
_MOVED = f"uint8,int8,uint16,int16,bool,{_SUMMED}"
for _line in (
    f"{ALLREDUCE} | tensor: T | sum: T | T: type {{{_SUMMED}}}; reduce_op: int = {SUM}",
    f"{ALLGATHER} | tensor: T | output: T | T: type {{{_MOVED}}}",
    f"{BROADCAST} | tensor: T | output: T | T: type {{{_MOVED}}}; root_rank: int",
):
    signatures.declare(f"{_line} | stateful gradient")


class Request(NamedTuple):
    """One op's part in an exchange. The ranks match their ops by name."""

    name: str
    type: str
    root_rank: int | None


class Ranks(Protocol):
    rank: int
    size: int

    def exchange(self, requests: Sequence[Request], values: Sequence[Array]) -> list[Array]: ...


ranks: Ranks | None = None
"""The processes that `hvd.init` has found."""


def initialized() -> Ranks:
    if ranks is None:
        raise ValueError("Horovod has not been initialized. Call hvd.init() first.")
    return ranks


def request(op: Operation) -> Request:
    if op._attrs.get("reduce_op", SUM) != SUM:
        raise errors.UnimplementedError(None, op, op._explain("has a reduce_op other than Sum."))
    return Request(op.name, op.type, op._attrs.get("root_rank"))


def exchange(requests: Sequence[Request], values: Sequence[Array]) -> list[Array]:
    if ranks is None:
        raise errors.FailedPreconditionError(None, None, "needs a call of hvd.init() first.")
    return ranks.exchange(requests, values)


def _collective(cx: Context, tensor: Array, *, op: Operation) -> Array:
    return exchange([request(op)], [tensor])[0]


def _gathered_shape(tensor: Operand) -> Shape:
    return None if tensor.shape is None else (None, *tensor.shape[1:])


_TRAITS = {"host": True, "ignores": ("reduce_op", "root_rank")}
kernel(ALLREDUCE, BROADCAST, shape=shape_rules.unchanged, **_TRAITS)(_collective)
kernel(ALLGATHER, shape=_gathered_shape, **_TRAITS)(_collective)


def _build(op_type: str, tensor: TensorLike, name: str | None, **attributes: int) -> Tensor:
    """The name follows the tensor's, so that other ops on one rank alone do not change it."""
    tensor = convert(tensor)
    name = name or f"{op_type}_{re.sub('[^a-zA-Z0-9_]', '_', tensor.name)}"
    return getattr(raw, op_type)(tensor, name=name, **attributes)


def sum_over_ranks(tensor: TensorLike, name: str | None = None) -> Tensor:
    return _build(ALLREDUCE, tensor, name)


def allgather(tensor: TensorLike, name: str | None = None) -> Tensor:
    """Join the tensors of all ranks along their first axis, whose size may differ."""
    return _build(ALLGATHER, tensor, name)


def broadcast(tensor: TensorLike, root_rank: int, name: str | None = None) -> Tensor:
    """Give every rank the value that `root_rank` has."""
    if ranks is not None and not 0 <= root_rank < ranks.size:
        raise ValueError(f"root_rank is {root_rank}, but the ranks are 0 to {ranks.size - 1}.")
    return _build(BROADCAST, tensor, name, root_rank=root_rank)


@gradient(ALLREDUCE)
def _allreduce_gradient(op: Operation, grad: Tensor | IndexedSlices) -> Tensor:
    return sum_over_ranks(grad)


@gradient(ALLGATHER)
def _allgather_gradient(op: Operation, grad: Tensor) -> Tensor:
    counts, rank = allgather(raw.Shape(op.inputs[0])[:1]), initialized().rank
    start = raw.Sum(counts[:rank], 0)
    own = sum_over_ranks(grad)[start : start + counts[rank]]
    return raw.Reshape(own, raw.Shape(op.inputs[0]))


@gradient(BROADCAST)
def _broadcast_gradient(op: Operation, grad: Tensor) -> Tensor:
    # Every rank must take part in the sum, so the others' zeros have to depend on it.
    return sum_over_ranks(grad) * int(initialized().rank == op.get_attr("root_rank"))
