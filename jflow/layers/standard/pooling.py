"""Pooling over windows, and over whole images."""

from __future__ import annotations

from typing import Any, ClassVar

from jflow.graph import raw
from jflow.graph.tensor import Tensor
from jflow.layers.configured import Settings
from jflow.layers.standard.spatial import Spatial
from jflow.ops.maths.casts import cast
from jflow.ops.maths.reductions import reduce_max, reduce_mean, reduce_sum
from jflow.ops.nn import pooling


def _window(rank: int) -> Settings:
    size, layout = (2, "channels_last") if rank == 1 else ((2,) * rank, None)
    return {"pool_size": size, "strides": None, "padding": "valid", "data_format": layout}


class _Pooling(Spatial):
    strides: Any

    def _configure(self) -> None:
        if self.strides is None:
            self.strides = self.pool_size
        super()._configure()
        self._check_padding()

    def call(self, inputs: Any) -> Tensor:
        sizes, strides = (self._arranged(1, steps, 1) for steps in (self.pool_size, self.strides))
        return type(self)._pool(inputs, sizes, strides, self.padding.upper(), self._format)  # type: ignore[attr-defined]


class MaxPooling1D(_Pooling):
    """Takes the maxima of a sequence's windows, by default 2 long and not overlapping."""

    rank, _settings, _pool = 1, _window(1), pooling.max_pool1d


class MaxPooling2D(_Pooling):
    """Takes the maxima of an image's windows, by default 2 by 2 and not overlapping."""

    rank, _settings, _pool = 2, _window(2), pooling.max_pool


class MaxPooling3D(_Pooling):
    """Takes the maxima of a volume's windows, by default 2 on a side and not overlapping."""

    rank, _settings, _pool = 3, _window(3), pooling.max_pool3d


class AveragePooling1D(_Pooling):
    """Averages windows of a sequence, which by default are 2 long and do not overlap."""

    rank, _settings, _pool = 1, _window(1), pooling.avg_pool1d


class AveragePooling2D(_Pooling):
    """Averages windows of an image, which by default are 2 by 2 and do not overlap."""

    rank, _settings, _pool = 2, _window(2), pooling.avg_pool


class AveragePooling3D(_Pooling):
    """Averages windows of a volume, which by default are 2 on a side and do not overlap."""

    rank, _settings, _pool = 3, _window(3), pooling.avg_pool3d


class GlobalMaxPooling2D(Spatial):
    """Takes the maximum over height and width, leaving `[batch, channels]`."""

    _settings: ClassVar[Settings] = {"data_format": None}

    def call(self, inputs: Any) -> Tensor:
        return reduce_max(inputs, self._spatial_axes)


class GlobalMaxPooling1D(GlobalMaxPooling2D):
    """Takes the maximum over all steps, masked or not, leaving `[batch, channels]`."""

    rank, _settings = 1, {"data_format": "channels_last"}


class GlobalMaxPooling3D(GlobalMaxPooling2D):
    """Takes the maximum over all three spatial axes, leaving `[batch, channels]`."""

    rank = 3


class GlobalAveragePooling2D(Spatial):
    """Averages over height and width, leaving `[batch, channels]`."""

    _settings = GlobalMaxPooling2D._settings

    def call(self, inputs: Any, mask: Any = None) -> Tensor:
        if mask is None or self.rank > 1:
            return reduce_mean(inputs, self._spatial_axes)
        mask = raw.ExpandDims(cast(mask, inputs.dtype), self._channel_axis)
        return reduce_sum(inputs * mask, self._spatial_axes) / reduce_sum(mask, self._spatial_axes)


class GlobalAveragePooling1D(GlobalAveragePooling2D):
    """Averages a sequence into `[batch, channels]`, leaving out masked steps."""

    rank, _settings = 1, {"data_format": "channels_last"}
    supports_masking = True

    def compute_mask(self, inputs: Tensor, mask: Tensor | None = None) -> None:
        return None


class GlobalAveragePooling3D(GlobalAveragePooling2D):
    """Averages over all three spatial axes, leaving `[batch, channels]`."""

    rank = 3
