"""Builders and questions that libraries take from TensorFlow's private modules."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from jflow.graph import dtypes, raw
from jflow.graph.conversion import convert
from jflow.graph.graph import Graph
from jflow.graph.operation import Operation
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.maths.reductions import reduce_sum
from jflow.ops.nn.convolutions import convolution
from jflow.runtime.fetches import Fetches, leaves


class Convolution:
    """`tf.nn.convolution` with its settings given in advance."""

    def __init__(
        self,
        input_shape: TensorShape,
        filter_shape: TensorShape,
        padding: str,
        strides: Sequence[int] | None = None,
        dilation_rate: Sequence[int] | None = None,
        name: str | None = None,
        data_format: str | None = None,
    ) -> None:
        channels = input_shape[1 if (data_format or "").startswith("NC") else -1]
        if not channels.is_compatible_with(filter_shape[-2]):
            raise ValueError(
                f"The input has {channels} channels, unlike the filter {filter_shape}."
            )
        self.input_shape, self.filter_shape, self.name = input_shape, filter_shape, name
        self.padding, self.strides, self.dilation_rate = padding, strides, dilation_rate
        self.data_format = data_format

    def __call__(self, inp: TensorLike, filter: TensorLike) -> Tensor:
        steps = self.strides, self.dilation_rate
        return convolution(inp, filter, self.padding, *steps, self.name, self.data_format)


class FetchHandler:
    """Lists what a session would compute, and what it would only run."""

    def __init__(self, graph: Graph, fetches: object, feeds: Mapping[Tensor, object]) -> None:
        self._fetches, self._feeds = Fetches(graph, leaves(fetches)), feeds

    def fetches(self) -> list[Tensor]:
        return [each for each in dict.fromkeys(self._fetches.tensors) if each not in self._feeds]

    def targets(self) -> list[Operation]:
        return list(dict.fromkeys(self._fetches.targets))


def nearest_neighbors(
    points: TensorLike, centers: TensorLike, k: TensorLike, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """Give each point's `k` nearest centers, and their squared distances."""
    points, centers = convert(points, dtypes.float32), convert(centers, dtypes.float32)
    lengths = reduce_sum(points * points, 1, True) + reduce_sum(centers * centers, 1)
    closeness = 2 * raw.MatMul(points, centers, transpose_b=True) - lengths
    count = raw.Minimum(raw.Cast(k, DstT=dtypes.int32), raw.Shape(centers)[0])
    values, indices = raw.TopKV2(closeness, count, name=name)
    return raw.Cast(indices, DstT=dtypes.int64), -values
