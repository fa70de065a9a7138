"""The interface through which a Saver stores state of any kind."""

from __future__ import annotations

from typing import Any

from jflow.graph import dtypes
from jflow.graph.tensor import Tensor


class SaveSpec:
    """One tensor to store under `name`. `tensor` may be a function that builds it."""

    def __init__(
        self, tensor: Any, slice_spec: str, name: str, dtype: Any = None, device: Any = None
    ) -> None:
        self._tensor, self.slice_spec, self.name = tensor, slice_spec, name
        self.dtype = (tensor.dtype if dtype is None else dtypes.as_dtype(dtype)).base_dtype
        self.device = getattr(tensor, "device", "") if device is None else device

    @property
    def tensor(self) -> Any:
        return self._tensor() if callable(self._tensor) else self._tensor


class SaveableObject:
    """State that a Saver can store. Any object with `op`, `specs`, `name` and `restore` is one."""

    def __init__(self, op: Any, specs: list[SaveSpec], name: str) -> None:
        self.op, self.specs, self.name = op, specs, name

    @property
    def device(self) -> str:
        return self.specs[0].device

    def restore(self, restored_tensors: list[Tensor], restored_shapes: Any) -> Any:
        """Build the op that takes up the stored values, one for each spec."""
        raise ValueError(f"{type(self).__name__} must define restore().")
