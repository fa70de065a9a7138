"""Locally connected layers: convolutions whose kernel is not shared between places."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from jflow.graph import raw
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.layers.input_spec import InputSpec
from jflow.layers.keras.neural import bias_add
from jflow.layers.keras.state import resolve_data_format
from jflow.layers.standard.convolutional import window, without
from jflow.layers.standard.dense import AFFINE
from jflow.layers.standard.spatial import Spatial
from jflow.ops.arrays.joining import stack
from jflow.ops.arrays.reshaping import reshape, transpose
from jflow.ops.linalg.products import matmul


def local_conv(
    inputs: Tensor,
    kernel: TensorLike,
    kernel_size: Sequence[int],
    strides: Sequence[int],
    output_shape: Sequence[int],
    data_format: str | None = None,
) -> Tensor:
    """Multiply each window by its own matrix. `kernel` is [places, window, filters]."""
    is_first = resolve_data_format(data_format) == "channels_first"
    places, width, filters = map(int, kernel.shape)
    spatial = list(range(len(output_shape)))

    def at(offsets: tuple[int, ...]) -> Tensor:
        steps = zip(offsets, strides, output_shape)
        taken = [slice(start, start + (count - 1) * step + 1, step) for start, step, count in steps]
        return inputs[(slice(None),) * (1 + is_first) + tuple(taken)]

    shifted = stack(list(map(at, np.ndindex(*kernel_size))), 2 if is_first else -2)
    if is_first:
        windows = transpose(reshape(shifted, [-1, width, places]), [2, 0, 1])
    else:
        windows = transpose(reshape(shifted, [-1, places, width]), [1, 0, 2])
    outputs = reshape(matmul(windows, kernel), [*output_shape, -1, filters])
    batch, channels = len(spatial), len(spatial) + 1
    return transpose(
        outputs, [batch, channels, *spatial] if is_first else [batch, *spatial, channels]
    )


def local_conv1d(
    inputs: Tensor,
    kernel: TensorLike,
    kernel_size: Sequence[int],
    strides: Sequence[int],
    data_format: str | None = None,
) -> Tensor:
    return local_conv(inputs, kernel, kernel_size, strides, [int(kernel.shape[0])], data_format)


class LocallyConnected2D(Spatial):
    """`implementation` chooses the form of the kernel.

    1 has a matrix for each window. 2 is a dense matrix from all inputs to all outputs, most of
    which is masked, and 3 has just the entries that 2 leaves, ordered by output.
    """

    _settings = without(window(2), "dilation_rate") | AFFINE | {"implementation": 1}

    def _configure(self) -> None:
        super()._configure()
        self._check_padding()
        if self.padding != "valid" and self.implementation == 1:
            raise ValueError(f"padding={self.padding!r} needs an implementation of 2 or 3.")

    def build(self, input_shape: TensorShape) -> None:
        channels = self._size_at(input_shape, self._channel_axis)
        sizes = [self._size_at(input_shape, axis) for axis in self._spatial_axes]
        self._places = self._output_sizes(sizes)
        self._from = self._arranged(-1, sizes, channels)[1:]
        self._to = self._arranged(-1, self._places, self.filters)[1:]
        if self.implementation == 1:
            width = math.prod(self.kernel_size) * channels
            self.kernel_shape = [math.prod(self._places), width, self.filters]
        elif self.implementation in (2, 3):
            self._links = self._connections(sizes, channels)
            is_dense = self.implementation == 2
            self.kernel_shape = self._from + self._to if is_dense else [len(self._links)]
        else:
            raise ValueError(f"implementation must be 1, 2 or 3, not {self.implementation!r}.")
        self.kernel = self._weight("kernel", self.kernel_shape)
        self.bias = self._weight("bias", [*self._places, self.filters]) if self.use_bias else None
        self.input_spec = InputSpec(ndim=self.rank + 2, axes={self._channel_axis: channels})
        self.built = True

    def _connections(self, sizes: list[int], channels: int) -> np.ndarray:
        """List in order the flat indices of each output and of each input that it sees."""
        import scipy.sparse

        def band(size: int, places: int, width: int, stride: int) -> np.ndarray:
            starts = np.arange(places) * stride - (self.padding == "same") * (width // 2)
            offsets = np.arange(size) - starts[:, None]
            return (offsets >= 0) & (offsets < width)

        bands = map(band, sizes, self._places, self.kernel_size, self.strides)
        factors = self._arranged(None, bands, np.ones([self.filters, channels], bool))[1:]
        linked = functools.reduce(scipy.sparse.kron, map(scipy.sparse.coo_array, factors))
        return np.unique(np.stack(linked.nonzero(), 1).astype(np.int64), axis=0)

    def call(self, inputs: Tensor) -> Tensor:
        if self.implementation == 1:
            outputs = local_conv(
                inputs, self.kernel, self.kernel_size, self.strides, self._places, self.data_format
            )
        else:
            rows = reshape(inputs, [-1, math.prod(self._from)])
            outputs = reshape(self._multiply(rows), [-1, *self._to])
        if self.use_bias:
            outputs = bias_add(outputs, self.bias, self.data_format)
        return self.activation(outputs)

    def _multiply(self, rows: Tensor) -> Tensor:
        shape = [math.prod(self._to), math.prod(self._from)]
        if self.implementation == 3:
            product = raw.SparseTensorDenseMatMul(
                self._links, self.kernel, np.array(shape, np.int64), rows, adjoint_b=True
            )
            return transpose(product)
        mask = np.zeros(shape, rows.dtype.as_numpy_dtype)
        mask[tuple(self._links.T)] = 1
        return matmul(rows, reshape(self.kernel, shape[::-1]) * mask.T)


class LocallyConnected1D(LocallyConnected2D):
    """A convolution over sequences that learns a separate kernel for each output position."""

    rank, _settings = 1, LocallyConnected2D._settings | {"strides": 1}
