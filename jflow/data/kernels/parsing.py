"""The op that TensorFlow stores for `parse_example_dataset`, where jflow builds a `map`."""

from __future__ import annotations

import numpy as np

from jflow.data.blocks import Element
from jflow.data.streams import Source, Stream, dataset_kernel
from jflow.graph import dtypes
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.graph.registry import inline


class Parse(Stream):
    """Gives the features of each batch of examples, in the order of their keys."""

    def __init__(self, source: Source, defaults: list[Array], op: Operation) -> None:
        self.input, self._defaults, self._op = source.open(), defaults, op

    def next(self, cx: Context) -> Element | None:
        if (element := self.input.next(cx)) is None:
            return None
        sparse, dense = (self._op._attrs[name] for name in ("sparse_keys", "dense_keys"))
        keys = ([np.array(key.encode(), object) for key in each] for each in (sparse, dense))
        parts = inline(cx, "ParseExample", element[0], (), *keys, self._defaults, op=self._op)
        count = len(sparse)
        features = dict(zip(dense, parts[3 * count :]))
        for index, key in enumerate(sparse):
            tensor = parts[index : 3 * count : count]
            features[key] = inline(cx, "SerializeSparse", *tensor, out_type=dtypes.variant)
        return [features[key] for key in sorted(features)]


@dataset_kernel("ParseExampleDataset")
def _parse(
    cx: Context, source: Source, threads: int, defaults: list[Array], *, op: Operation
) -> Source:
    return Source(lambda: Parse(source, defaults, op), source.cardinality)
