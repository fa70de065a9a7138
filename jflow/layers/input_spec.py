"""`InputSpec`: what a layer requires of an input."""

from __future__ import annotations

import dataclasses
from typing import Any

from jflow.graph import dtypes, nest, shapes
from jflow.graph.shapes import dimension_value, show


@dataclasses.dataclass(eq=False)
class InputSpec:
    """`axes` maps an axis to its size. None, anywhere, accepts anything."""

    dtype: Any = None
    shape: Any = None
    ndim: int | None = None
    max_ndim: int | None = None
    min_ndim: int | None = None
    axes: Any = None

    def __post_init__(self) -> None:
        self.dtype = self.dtype and dtypes.as_dtype(self.dtype).name
        self.axes = {int(axis): size for axis, size in (self.axes or {}).items()}
        if self.shape is not None:
            self.ndim = len(self.shape)

    def get_config(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> InputSpec:
        return cls(**config)

    def _unmet(self, x: Any) -> str | None:
        """Describe the first requirement that `x` fails."""
        if self.dtype is not None and x.dtype.base_dtype.name != self.dtype:
            return f"dtype={self.dtype}"
        shape = shapes.to_shape(x.shape)
        if shape is None:
            ranked = (self.ndim, self.min_ndim, self.max_ndim) != (None, None, None)
            return "a known rank (give it one with set_shape)" if ranked else None
        rank = len(shape)
        if self.ndim not in (None, rank):
            return f"ndim={self.ndim}"
        if self.min_ndim is not None and rank < self.min_ndim:
            return f"min_ndim={self.min_ndim}"
        if self.max_ndim is not None and rank > self.max_ndim:
            return f"max_ndim={self.max_ndim}"
        for axis, size in self.axes.items():
            if shape[axis] is not None and dimension_value(size) not in (None, shape[axis]):
                return f"axis {axis} to have size {size}"
        if self.shape is not None and not shapes.compatible(shape, shapes.to_shape(self.shape)):
            return f"shape={self.shape}"
        return None


def assert_input_compatibility(input_spec: Any, inputs: Any, layer_name: str) -> None:
    if not input_spec:
        return
    specs, tensors = nest.flatten(input_spec), nest.flatten(inputs)
    if len(specs) != len(tensors):
        raise ValueError(f"Layer {layer_name} takes {len(specs)} inputs, but got {len(tensors)}.")
    for index, (spec, x) in enumerate(zip(specs, tensors)):
        if spec is not None and (wanted := spec._unmet(x)):
            raise ValueError(
                f"Input {index} of layer {layer_name} is incompatible with the layer: expected "
                f"{wanted}, but found {x.dtype.name} of shape {show(shapes.to_shape(x.shape))}."
            )
