"""`Spatial`: a layer over one to three spatial axes, with the channels first or last."""

from __future__ import annotations

from typing import Any

from jflow.graph.tensor import TensorLike
from jflow.layers.configured import Configured, sizes_per_axis
from jflow.layers.input_spec import InputSpec
from jflow.ops.nn.convolutions import format_for

_PER_AXIS = ("kernel_size", "pool_size", "strides", "dilation_rate", "output_padding", "size")


def op_format(rank: int, data_format: str) -> str:
    """Turn "channels_first" or "channels_last" into the name that ops use."""
    last = format_for(rank, None)
    return f"NC{last[1:-1]}" if data_format == "channels_first" else last


class Spatial(Configured):
    rank = 2
    data_format = "channels_last"
    padding: Any
    dilation_rate: Any = 1

    def _configure(self) -> None:
        self.input_spec = InputSpec(ndim=self.rank + 2)
        for name in _PER_AXIS:
            if getattr(self, name, None) is not None:
                setattr(self, name, sizes_per_axis(getattr(self, name), self.rank, name))

    def _check_padding(self, *others: str) -> None:
        allowed = ("valid", "same", *others)
        if str(self.padding).lower() not in allowed:
            raise ValueError(f"padding must be one of {allowed}, not {self.padding!r}.")
        self.padding = self.padding.lower()

    @property
    def _format(self) -> str:
        return op_format(self.rank, self.data_format)

    @property
    def _channel_axis(self) -> int:
        return 1 if self.data_format == "channels_first" else -1

    @property
    def _spatial_axes(self) -> list[int]:
        first = 2 if self.data_format == "channels_first" else 1
        return list(range(first, first + self.rank))

    def _output_sizes(self, sizes: list[TensorLike]) -> list[TensorLike]:
        """Count the places of the kernel along each spatial axis. A size may be a tensor."""
        windows = zip(sizes, self.kernel_size, self.strides, self.dilation_rate)
        return [
            (size - (self.padding == "valid") * (width - 1) * rate + stride - 1) // stride
            for size, width, stride, rate in windows
        ]

    def _arranged(self, batch: Any, spatial: Any, channels: Any) -> list[Any]:
        if self.data_format == "channels_first":
            return [batch, channels, *spatial]
        return [batch, *spatial, channels]
