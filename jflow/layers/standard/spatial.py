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


def _padding_of(span: int, padding: str) -> int:
    """Give how much a kernel that spans so many elements needs at each side."""
    amounts = {"valid": 0, "same": span // 2, "full": span - 1}
    assert padding in amounts, f"padding must be one of {list(amounts)}, not {padding!r}."
    return amounts[padding]


def conv_output_length(
    input_length: TensorLike, filter_size: int, padding: str, stride: int, dilation: int = 1
) -> TensorLike:
    if input_length is None:
        return None
    span = (filter_size - 1) * dilation + 1
    change = 0 if padding in ("same", "causal") else 2 * _padding_of(span, padding) - span + 1
    return (input_length + (change + stride - 1)) // stride


def conv_input_length(
    output_length: TensorLike, filter_size: int, padding: str, stride: int
) -> TensorLike:
    return deconv_output_length(output_length, filter_size, padding, 0, stride)


def deconv_output_length(
    input_length: TensorLike,
    filter_size: int,
    padding: str,
    output_padding: int | None = None,
    stride: int = 0,
    dilation: int = 1,
) -> TensorLike:
    if input_length is None:
        return None
    span = (filter_size - 1) * dilation + 1
    if output_padding is None and padding in ("same", "valid"):
        return input_length * stride + (padding == "valid") * max(span - stride, 0)
    last = span - 2 * _padding_of(span, padding) + (output_padding or 0)
    return (input_length - 1) * stride + last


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
        return [conv_output_length(n, width, self.padding, *steps) for n, width, *steps in windows]

    def _arranged(self, batch: Any, spatial: Any, channels: Any) -> list[Any]:
        if self.data_format == "channels_first":
            return [batch, channels, *spatial]
        return [batch, *spatial, channels]
