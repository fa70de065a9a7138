"""`tf.compat.v2.summary`: each summary is a tensor, marked with the dashboard that shows it."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from google.protobuf.message import Message

from jflow.formats import protos
from jflow.graph import dtypes, raw
from jflow.graph.conversion import constant, convert
from jflow.graph.scopes import get_name_scope, name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.control.conditionals import cond
from jflow.ops.control.functional import map_fn
from jflow.ops.host.type_assertions import assert_rank, assert_scalar, assert_type
from jflow.ops.image.depths import convert_image_dtype
from jflow.ops.maths.casts import cast
from jflow.ops.maths.sequences import linspace
from jflow.train.summaries import writers

Step = TensorLike | None

_NOT_IN_SCOPES = re.compile(r"[^-/\w.]", re.ASCII)
_BUCKETS = 30
_WAV = b"\x10\x0b"
"""TensorBoard's `AudioPluginData(encoding=WAV)`, serialized."""


@contextlib.contextmanager
def summary_scope(
    name: str | None, default_name: str = "summary", values: Sequence[object] | None = None
) -> Iterator[tuple[str, str]]:
    """Give a tag, which is `name` within the name scope and is never numbered, and a new scope."""
    name = name or default_name
    tag = f"{outer}/{name}" if (outer := get_name_scope()) else name
    with name_scope(_NOT_IN_SCOPES.sub("", name) or None, default_name, values) as scope:
        yield tag, scope


def _record(describe: Callable[[], Tensor], step: Step, name: str | None = None) -> Tensor:
    if (writer := writers.default_writer()) is None:
        return constant(False)
    if (step := writers.get_step() if step is None else step) is None:
        raise ValueError("A summary needs step=, or a call to tf.summary.experimental.set_step().")
    condition = writers.is_recording(by_default=True)
    return writers.record(writer, condition, writers.as_step(step), lambda: (describe(), name))


def write(
    tag: str,
    tensor: TensorLike,
    step: Step = None,
    metadata: Message | bytes | None = None,
    name: str | None = None,
) -> Tensor:
    """Record any tensor with the default writer, and give whether it was written."""
    data = metadata.SerializeToString() if isinstance(metadata, Message) else metadata
    data = b"" if data is None else data
    return _record(lambda: raw.TensorSummaryV2(tag, tensor, data), step, name)


def write_raw_pb(tensor: TensorLike, step: Step = None, name: str | None = None) -> Tensor:
    return _record(lambda: convert(tensor, dtypes.string), step, name)


def for_dashboard(
    plugin: str,
    name: str,
    make: Callable[[], TensorLike],
    step: Step,
    description: str | None = None,
    content: bytes = b"",
) -> Tensor:
    """Write what `make` gives, which is computed only at the steps that are recorded."""
    data = {"plugin_name": plugin, "content": content}
    metadata = protos.SummaryMetadata(summary_description=description, plugin_data=data)
    with summary_scope(name, f"{plugin}_summary") as (tag, _):
        return _record(lambda: raw.TensorSummaryV2(tag, make(), metadata.SerializeToString()), step)


def scalar(
    name: str, data: TensorLike, step: Step = None, description: str | None = None
) -> Tensor:
    """Record one number, as a float32, with the default writer."""
    value = assert_scalar(data)
    return for_dashboard("scalars", name, lambda: cast(value, dtypes.float32), step, description)


def text(name: str, data: TensorLike, step: Step = None, description: str | None = None) -> Tensor:
    """Record a string tensor for the text dashboard with the default writer."""
    assert_type(value := convert(data), dtypes.string)
    return for_dashboard("text", name, lambda: value, step, description)


def histogram(
    name: str,
    data: TensorLike,
    step: Step = None,
    buckets: TensorLike | None = None,
    description: str | None = None,
) -> Tensor:
    """Record the counts of `data` in `buckets` equal ranges with the default writer."""
    count = _BUCKETS if buckets is None else buckets
    return for_dashboard("histograms", name, lambda: _buckets(data, count), step, description)


def _buckets(data: TensorLike, count: TensorLike) -> Tensor:
    """Give a row for each bucket of equal width: its left edge, its right edge and its count."""
    values = cast(raw.Reshape(data, [-1]), dtypes.float64)
    low, high, size = raw.Min(values, 0), raw.Max(values, 0), raw.Size(values)

    def spread() -> Tensor:
        width = (high - low) / cast(count, dtypes.float64)
        places = raw.Minimum(cast(raw.Floor((values - low) / width), dtypes.int32), count - 1)
        counts = raw.UnsortedSegmentSum(raw.OnesLike(values), places, count)
        edges = linspace(low, high, count + 1)
        return raw.Pack([edges[:-1], edges[1:], counts], axis=1)

    def narrow() -> Tensor:
        row = raw.Pack([low - 0.5, low + 0.5, cast(size, dtypes.float64)])
        return row[np.newaxis][: raw.Minimum(size, 1)]

    return cond(raw.Equal(size, 0) | raw.Equal(low, high), narrow, spread)


def image(
    name: str,
    data: TensorLike,
    step: Step = None,
    max_outputs: TensorLike = 3,
    description: str | None = None,
) -> Tensor:
    """Show `[batch, height, width, channels]`. Floats are clipped to [0, 1], and not stretched."""
    assert_rank(images := convert(data), 4)

    def encoded() -> Tensor:
        pixels = convert_image_dtype(images[:max_outputs], dtypes.uint8, saturate=True)
        width_and_height = raw.AsString(raw.Shape(pixels)[2:0:-1])
        return raw.ConcatV2([width_and_height, map_fn(raw.EncodePng, pixels, dtypes.string)], 0)

    return for_dashboard("images", name, encoded, step, description)


def audio(
    name: str,
    data: TensorLike,
    sample_rate: TensorLike,
    step: Step = None,
    max_outputs: TensorLike = 3,
    encoding: str | None = None,
    description: str | None = None,
) -> Tensor:
    """Play `[batch, frames, channels]`, with values in [-1, 1]."""
    if encoding not in (None, "wav"):
        raise ValueError(f"The only encoding of an audio summary is 'wav', not {encoding!r}.")
    assert_rank(clips := convert(data, dtypes.float32), 3)

    def encoded() -> Tensor:
        files = map_fn(lambda x: raw.EncodeWav(x, sample_rate), clips[:max_outputs], dtypes.string)
        return raw.Pack([files, raw.Fill(raw.Shape(files), "")], axis=1)

    return for_dashboard("audio", name, encoded, step, description, _WAV)
