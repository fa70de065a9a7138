"""Turning tensors into serialized `Summary` messages.

TensorFlow checks the shapes of these ops only when they run, and programs do build summaries that
they never fetch, so the checks are in the kernels.
"""

from __future__ import annotations

import contextlib
import functools
import struct
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from jflow.formats import protos, summary_values, varint
from jflow.formats.tensor_proto import array_proto
from jflow.graph import errors
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.shape_rules import scalar, show

no_gradient("ScalarSummary", "HistogramSummary", "ImageSummary", "MergeSummary")
no_gradient("AudioSummary", "AudioSummaryV2", "TensorSummary", "TensorSummaryV2")

_VALUE_KEY, _TAG_KEY, _HISTOGRAM_KEY = b"\x0a", b"\x0a", b"\x2a"
_FLOAT32 = np.dtype(np.float32)
_pack_float = struct.Struct("<f").pack


def only(value: Array, what: str) -> Any:
    """Take the one element of an input."""
    if np.size(value) != 1:
        raise errors.invalid(f"needs one {what}, but got shape {show(np.shape(value))}.")
    return value if isinstance(value, bytes) else value.item()


def parse(kind: Any, data: bytes) -> Any:
    try:
        return kind.FromString(data)
    except protos.DecodeError:
        message = f"could not parse {data[:40]!r} as a serialized {kind.DESCRIPTOR.name}."
        raise errors.invalid(message) from None


def _tag(tag: Array) -> str:
    return only(tag, "tag").decode(errors="replace")


def _array(value: Array) -> np.ndarray:
    return np.asarray(value, object if isinstance(value, bytes) else None)


def _serialize(values: Iterable[Any]) -> Array:
    return np.array(protos.Summary(value=values).SerializeToString(), object)


def _examples(tag: str, batch: Array, limit: int) -> Iterator[tuple[str, Array]]:
    for index, example in enumerate(batch[:limit]):
        yield f"{tag}/{index}" if limit > 1 else tag, example


@kernel("ScalarSummary", shape=scalar, host=True)
def _scalar(cx: Context, tags: Array, values: Array) -> Array:
    tags = np.asarray(tags, object)
    if not (tags.ndim or values.ndim):
        single = values if values.dtype is _FLOAT32 else values.astype(np.float32)
        return np.array(_scalar_head(tags.item()) + _pack_float(single), object)
    if np.shape(tags) != np.shape(values):
        raise errors.invalid(
            f"has tags and values not the same shape: {show(np.shape(tags))} != "
            f"{show(np.shape(values))}.\nReduce it to a scalar, or use tf.summary.histogram."
        )
    pairs = zip(tags.flat, values.flat)
    return _serialize({"tag": _tag(tag), "simple_value": float(value)} for tag, value in pairs)


@functools.lru_cache(4096)
def _scalar_head(tag: bytes) -> bytes:
    """Give a summary of one scalar, but for the four bytes of its value, which come last."""
    return _serialize([{"tag": _tag(tag), "simple_value": 0.0}]).item()[:-4]


@kernel("HistogramSummary", shape=scalar, host=True)
def _histogram(cx: Context, tag: Array, values: Array) -> Array:
    if (histogram := summary_values.histogram(np.asarray(values))) is None:
        raise errors.invalid(
            f"found {'Nan' if np.isnan(values).any() else 'Infinity'} in summary histogram for: "
            f"{_tag(tag)}\nIf training has diverged, lower the learning rate or clip the gradients."
        )
    value = varint.field(_TAG_KEY, _tag(tag).encode()) + varint.field(_HISTOGRAM_KEY, histogram)
    return np.array(varint.field(_VALUE_KEY, value), object)


@kernel("ImageSummary", shape=scalar, host=True)
def _image(cx: Context, tag: Array, images: Array, *, max_images: int, bad_color: Any) -> Array:
    if images.ndim != 4 or images.shape[3] not in (1, 3, 4) or 0 in images.shape[1:]:
        raise errors.invalid(
            f"cannot show a tensor of shape {show(images.shape)}.\n"
            "Reshape it to [batch, height, width, channels], with 1, 3 or 4 channels."
        )
    if np.size(bad_color) < images.shape[3]:
        raise errors.invalid(f"needs a bad_color with {images.shape[3]} channels.")
    return _serialize(
        {"tag": name, "image": summary_values.image(pixels, np.ravel(bad_color))}
        for name, pixels in _examples(f"{_tag(tag)}/image", images, max_images)
    )


@kernel("AudioSummaryV2", shape=scalar, host=True)
def _audio(cx: Context, tag: Array, clips: Array, rate: Array, *, max_outputs: int) -> Array:
    if clips.ndim not in (2, 3) or 0 in clips.shape[2:]:
        raise errors.invalid(
            f"needs [batch, frames] or [batch, frames, channels], not {show(clips.shape)}."
        )
    if not 0 < (rate := only(rate, "sample rate")) < 1 << 24:
        raise errors.invalid(f"needs a positive sample_rate in hertz, not {rate}.")
    try:
        return _serialize(
            {"tag": name, "audio": summary_values.audio(clip, rate)}
            for name, clip in _examples(f"{_tag(tag)}/audio", np.atleast_3d(clips), max_outputs)
        )
    except ValueError as error:
        raise errors.invalid(f"cannot encode this audio: {error}") from None


@kernel("AudioSummary", shape=scalar, host=True)
def _old_audio(
    cx: Context, tag: Array, clips: Array, *, sample_rate: float, max_outputs: int
) -> Array:
    return _audio(cx, tag, clips, np.float32(sample_rate), max_outputs=max_outputs)


@kernel("TensorSummaryV2", shape=scalar, host=True)
def _tensor(cx: Context, tag: Array, tensor: Array, metadata: Array) -> Array:
    parsed = parse(protos.SummaryMetadata, only(metadata, "metadata string"))
    proto = array_proto(_array(tensor))
    return _serialize([{"tag": _tag(tag), "tensor": proto, "metadata": parsed}])


@kernel("TensorSummary", shape=scalar, host=True)
def _old_tensor(cx: Context, tensor: Array, *, op: Operation) -> Array:
    return _serialize([{"node_name": op.name, "tensor": array_proto(_array(tensor))}])


@kernel("MergeSummary", shape=scalar, host=True)
def _merge(cx: Context, inputs: list[Array]) -> Array:
    parts: list[bytes] = []
    for summaries in inputs:
        if type(summaries) is np.ndarray and not summaries.ndim:
            parts.append(summaries.item())
        else:
            parts.extend(_array(summaries).flat)
    # Joining serialized messages joins their repeated fields.
    merged, tags = b"".join(parts), None
    with contextlib.suppress(protos.DecodeError):
        tags = [value.tag for value in protos.Summary.FromString(merged).value[:]]
    if tags is None or len(set(tags)) < len(tags):
        _check_each(parts)
    return np.array(merged, object)


def _check_each(parts: list[bytes]) -> None:
    tags = set()
    for part in parts:
        for value in parse(protos.Summary, part).value:
            if value.tag and value.tag in tags:
                raise errors.invalid(
                    f"failed: Duplicate tag {value.tag} found in summary inputs.\n"
                    "Give each summary a name of its own, and merge it only once."
                )
            tags.add(value.tag)
