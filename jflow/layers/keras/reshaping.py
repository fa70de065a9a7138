"""Layers that rearrange, repeat, pad or crop their input."""

from __future__ import annotations

import math
from typing import Any

from jflow.graph.tensor import Tensor
from jflow.layers.configured import REQUIRED, Configured, sizes_per_axis
from jflow.layers.input_spec import InputSpec
from jflow.layers.keras import arithmetic
from jflow.layers.standard.spatial import Spatial
from jflow.ops.arrays.measuring import sizes
from jflow.ops.arrays.reshaping import reshape, transpose


class Reshape(Configured):
    """Reshapes each example to `target_shape`, which has no batch axis and may hold one -1."""

    _settings = {"target_shape": REQUIRED}

    def call(self, inputs: Any) -> Tensor:
        batch, *rest = sizes(inputs)
        target = list(self.target_shape)
        if all(isinstance(size, int) for size in rest):
            given = math.prod(size for size in target if size != -1)
            target = [math.prod(rest) // given if size == -1 else size for size in target]
            if math.prod(target) != math.prod(rest):
                raise ValueError(f"Layer {self.name} cannot reshape {rest} to {self.target_shape}.")
        return reshape(inputs, [batch, *target])


class Permute(Configured):
    """Reorders the axes after the batch, which `dims` numbers from 1."""

    _settings = {"dims": REQUIRED}

    def call(self, inputs: Any) -> Tensor:
        return transpose(inputs, [0, *self.dims])


class RepeatVector(Configured):
    """Copies `[batch, features]` into `[batch, n, features]`."""

    _settings = {"n": REQUIRED}
    input_spec = InputSpec(ndim=2)

    def call(self, inputs: Any) -> Tensor:
        return arithmetic.repeat(inputs, self.n)


class UpSampling1D(Spatial):
    """Repeats each step of axis 1 `size` times in a row."""

    rank, _settings = 1, {"size": 2}

    def call(self, inputs: Any) -> Tensor:
        return arithmetic.enlarge(inputs, self.size, self.data_format)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"size": self.size[0] if self.rank == 1 else self.size}


class UpSampling2D(Spatial):
    """Enlarges images by whole factors, repeating pixels unless `interpolation` is bilinear."""

    _settings = {"size": (2, 2), "data_format": None, "interpolation": "nearest"}

    def call(self, inputs: Any) -> Tensor:
        rows, columns = self.size
        return arithmetic.resize_images(inputs, rows, columns, self.data_format, self.interpolation)


class UpSampling3D(UpSampling1D):
    """Repeats each voxel along the three spatial axes, by default twice along each."""

    rank, _settings = 3, {"size": (2, 2, 2), "data_format": None}  # type: ignore[dict-item]


def _sides(value: Any, rank: int, name: str) -> tuple[int | tuple[int, ...], ...]:
    """Read an amount for both sides of each spatial axis. A lone axis has just its pair."""
    per_axis = [value] * rank if rank == 1 or isinstance(value, int) else list(value)
    if len(per_axis) != rank:
        raise ValueError(f"{name} must be an integer or have {rank} items, not {value!r}.")
    sides = tuple(sizes_per_axis(amount, 2, name) for amount in per_axis)
    return sides if rank > 1 else sides[0]


class ZeroPadding2D(Spatial):
    """Borders images with zeros, by one number or by `((top, bottom), (left, right))`."""

    _settings = {"padding": (1, 1), "data_format": None}

    def _configure(self) -> None:
        super()._configure()
        self.padding = _sides(self.padding, self.rank, "padding")

    def call(self, inputs: Any) -> Tensor:
        sides = self.padding if self.rank > 1 else [self.padding]
        return arithmetic.spatial_2d_padding(inputs, sides, self.data_format)


class ZeroPadding1D(ZeroPadding2D):
    """Adds steps of zeros at both ends of axis 1, by default one at each."""

    rank, _settings = 1, {"padding": 1}


class ZeroPadding3D(ZeroPadding2D):
    """Adds zeros around three spatial axes, by default one on each side."""

    rank, _settings = 3, {"padding": (1, 1, 1), "data_format": None}


class Cropping2D(Spatial):
    """Drops the edges of images, by one number or by `((top, bottom), (left, right))`."""

    _settings = {"cropping": 0, "data_format": None}
    cropping: Any

    def _configure(self) -> None:
        super()._configure()
        self.cropping = _sides(self.cropping, self.rank, "cropping")

    def call(self, inputs: Any) -> Tensor:
        sides = self.cropping if self.rank > 1 else [self.cropping]
        kept = [slice(before, -after or None) for before, after in sides]
        return inputs[tuple(self._arranged(slice(None), kept, slice(None)))]


class Cropping1D(Cropping2D):
    """Drops steps from both ends of axis 1, by default one from each."""

    rank, _settings = 1, {"cropping": 1}


class Cropping3D(Cropping2D):
    """Drops the edges of three spatial axes, by default one from each side."""

    rank, _settings = 3, {"cropping": 1, "data_format": None}
