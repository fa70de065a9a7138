"""Tensors that stay in a session between runs, and the handles that name them."""

from __future__ import annotations

import itertools
import types
from typing import Self, cast

import numpy as np

from jflow.graph import dtypes, errors, raw, shape_rules
from jflow.graph.context import Array, Context, kept
from jflow.graph.dtypes import DType
from jflow.graph.operation import Operation
from jflow.graph.tensor import Tensor
from jflow.ops.queues.kernels import stateful_kernel
from jflow.ops.queues.layout import boxed

_DEVICE = "/job:localhost/replica:0/task:0/device:CPU:0"

# All of a session's handles share one resource, under a name that no op can have.
_OWNER = cast(Operation, types.SimpleNamespace(name="session tensors", _attrs={}))


def get_session_handle(data: Tensor, name: str | None = None) -> Tensor:
    """Give a tensor whose fetch leaves `data` in the session, and returns a `TensorHandle`."""
    if not isinstance(data, Tensor):
        raise TypeError(f"get_session_handle takes a Tensor, not a {type(data).__name__}.")
    return raw.GetSessionHandle(data, name=name)


def get_session_tensor(handle: str, dtype: DType, name: str | None = None) -> tuple[Tensor, Tensor]:
    """Give a placeholder for the name of a handle, and the tensor that the fed name stands for."""
    holder = raw.Placeholder(dtype=dtypes.string)
    return holder, raw.GetSessionTensor(holder, dtype=dtype, name=name)


def delete_session_tensor(handle: str, name: str | None = None) -> tuple[Tensor, Operation]:
    """Give a placeholder for the name of a handle, and an op that frees the fed name's tensor."""
    holder = raw.Placeholder(dtype=dtypes.string)
    return holder, raw.DeleteSessionTensor(holder, name=name)


class _Tensors(dict[bytes, tuple[DType, Array]]):
    def __init__(self) -> None:
        self.numbers = itertools.count()

    def __missing__(self, name: bytes) -> tuple[DType, Array]:
        raise errors.invalid(
            f"The session has no tensor named {name.decode(errors='replace')!r}. A tensor is freed "
            "with its TensorHandle: keep that, or take its name with get_raw_handle()."
        )

    def release(self) -> None:
        self.clear()


class TensorHandle(bytes):
    """The name of a tensor in a session. It can be fed in its place, and frees it when dropped."""

    _tensors: _Tensors
    _is_owner = False

    @classmethod
    def _keep(cls, tensors: _Tensors, op: Operation, value: Array) -> Self:
        handle = cls(f"{op.name};{next(tensors.numbers)};{_DEVICE}".encode())
        tensors[handle.handle.encode()] = op._attrs["T"], kept(value)
        handle._tensors, handle._is_owner = tensors, True
        return handle

    @property
    def handle(self) -> str:
        """The name, which is what the placeholder of `get_session_tensor` is fed."""
        return self.decode()

    def eval(self) -> Array:
        """Fetch the tensor's value."""
        self._check_owner()
        value = self._value()
        return value.copy() if value.ndim else value[()]

    def delete(self) -> None:
        """Free the tensor now."""
        self._check_owner()
        self._tensors.pop(self.get_raw_handle().encode(), None)

    def get_raw_handle(self) -> str:
        """Give the name, and leave it to the caller to free the tensor."""
        self._is_owner = False
        return self.handle

    def _value(self) -> np.ndarray:
        return np.asarray(self._tensors[self][1])

    def _check_owner(self) -> None:
        if not self._is_owner:
            raise TypeError(f"The tensor of '{self}' has been deleted, or may have been.")

    def __str__(self) -> str:
        return self.handle

    def __del__(self) -> None:
        if self._is_owner:
            self._tensors.pop(self, None)


@stateful_kernel("GetSessionHandle", "GetSessionHandleV2", shape=shape_rules.scalar)
def _get_handle(cx: Context, value: Array, *, op: Operation) -> Array:
    return boxed(TensorHandle._keep(cx.resource(_OWNER, _Tensors), op, value))


def _named(handle: shape_rules.Operand) -> None:
    shape_rules.with_rank(handle, 0)


@stateful_kernel("GetSessionTensor", shape=_named)
def _get_tensor(cx: Context, handle: Array, *, dtype: DType) -> Array:
    held, value = cx.resource(_OWNER, _Tensors)[handle.item()]
    cx.require(held == dtype, f"is for {dtype.name}, but the handle's tensor is {held.name}.")
    return value


@stateful_kernel("DeleteSessionTensor", shape=_named)
def _delete_tensor(cx: Context, handle: Array) -> tuple[()]:
    found = cx.resource(_OWNER, _Tensors).pop(handle.item(), None)
    cx.require(found is not None, f"found no tensor named {handle.item()!r} in the session.")
    return ()
