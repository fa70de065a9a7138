"""`tf.summary`, where a tag is the name of its op, and TensorFlow 0.x's functions, given a tag."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

from jflow.formats import protos
from jflow.graph import dtypes, raw
from jflow.graph.conversion import convert
from jflow.graph.eager import require_graph
from jflow.graph.keys import GraphKeys
from jflow.graph.scopes import get_collection, name_scope
from jflow.graph.tensor import Tensor, TensorLike

_NOT_IN_TAGS = re.compile(r"[^-/\w.]", re.ASCII)


@contextlib.contextmanager
def summary_scope(
    name: Any, family: Any, default_name: str, value: Any
) -> Iterator[tuple[str, str]]:
    """Give a tag and an op name. A family comes first in the tag, so it names TensorBoard's tab."""
    name, family = (text and _NOT_IN_TAGS.sub("_", text).lstrip("/") for text in (name, family))
    prefix = f"{family}/" if family else ""
    with name_scope(name and prefix + name, default_name, [value]) as scope:
        yield prefix + scope.rstrip("/"), scope


def _collect(summary: Tensor, collections: Any) -> Tensor:
    if summary.graph._is_eager:
        return summary  # Nothing could fetch it, and the collection would grow for ever.
    for key in [GraphKeys.SUMMARIES] if collections is None else collections:
        summary.graph.add_to_collection(key, summary)
    return summary


def scalar(name: str, tensor: TensorLike, collections: Any = None, family: Any = None) -> Tensor:
    """Give a serialized Summary of one number, and collect it for `merge_all`."""
    with summary_scope(name, family, "ScalarSummary", tensor) as (tag, scope):
        return _collect(raw.ScalarSummary(tag, tensor, name=scope), collections)


def histogram(name: str, values: TensorLike, collections: Any = None, family: Any = None) -> Tensor:
    """Give a serialized Summary of the distribution of `values`; a NaN in them fails the run."""
    with summary_scope(name, family, "HistogramSummary", values) as (tag, scope):
        return _collect(raw.HistogramSummary(tag, values, name=scope), collections)


def image(
    name: str, tensor: TensorLike, max_outputs: int = 3, collections: Any = None, family: Any = None
) -> Tensor:
    """Give a serialized Summary of a batch's first images as PNGs, rescaling floats to fit."""
    with summary_scope(name, family, "ImageSummary", tensor) as (tag, scope):
        summary = raw.ImageSummary(tag, tensor, max_images=max_outputs, name=scope)
        return _collect(summary, collections)


def audio(
    name: str,
    tensor: TensorLike,
    sample_rate: TensorLike,
    max_outputs: int = 3,
    collections: Any = None,
    family: Any = None,
) -> Tensor:
    """Give a serialized Summary of a batch's first sounds, from samples between -1 and 1."""
    with summary_scope(name, family, "AudioSummary", tensor) as (tag, scope):
        summary = raw.AudioSummaryV2(tag, tensor, sample_rate, max_outputs=max_outputs, name=scope)
        return _collect(summary, collections)


def tensor_summary(
    name: str,
    tensor: TensorLike,
    summary_description: str | None = None,
    collections: Any = None,
    summary_metadata: Any = None,
    family: Any = None,
    display_name: str | None = None,
) -> Tensor:
    """Give a serialized Summary of a whole tensor, with metadata for a TensorBoard plugin."""
    given = {"summary_description": summary_description, "display_name": display_name}
    metadata = protos.SummaryMetadata()
    if summary_metadata is not None:
        metadata.ParseFromString(summary_metadata.SerializeToString())
    metadata.MergeFrom(protos.SummaryMetadata(**given))
    with summary_scope(name, family, "TensorSummary", tensor) as (tag, scope):
        summary = raw.TensorSummaryV2(tag, tensor, metadata.SerializeToString(), name=scope)
        return _collect(summary, collections)


def text(name: str, tensor: Tensor, collections: Any = None) -> Tensor:
    """Show strings as Markdown. A matrix of them becomes a table."""
    tensor = convert(tensor)
    if tensor.dtype.base_dtype != dtypes.string:
        raise ValueError(
            f"tf.summary.text needs strings, but '{tensor.name}' is {tensor.dtype.name}. "
            "Convert it with tf.as_string."
        )
    metadata = protos.SummaryMetadata(plugin_data={"plugin_name": "text"})
    return tensor_summary(name, tensor, collections=collections, summary_metadata=metadata)


def merge(inputs: Any, collections: Any = None, name: str | None = None) -> Tensor:
    """Combine serialized summaries into one, which fails the run if two share a tag."""
    require_graph("tf.summary.merge", "Use tf.contrib.summary")
    inputs = list(inputs)
    name = name and _NOT_IN_TAGS.sub("_", name).lstrip("/")
    with name_scope(name, "Merge", inputs):
        return _collect(raw.MergeSummary(inputs, name=name), collections or [])


def merge_all(
    key: str = GraphKeys.SUMMARIES, scope: str | None = None, name: str | None = None
) -> Tensor | None:
    """Merge the summaries collected so far into one string tensor, or give None if none were."""
    require_graph("tf.summary.merge_all", "Use tf.contrib.summary")
    summaries = get_collection(key, scope)
    return merge(summaries, name=name) if summaries else None


def get_summary_description(node_def: Any) -> Any:
    """Read the SummaryDescription from a TensorSummary op's NodeDef; other ops are an error."""
    if node_def.op != "TensorSummary":
        raise ValueError(f"Only a TensorSummary has a description, and this is a {node_def.op}.")
    fields = json.loads(node_def.attr["description"].s or "{}")
    return protos.SummaryDescription(type_hint=fields.get("typeHint", fields.get("type_hint")))


def scalar_summary(tags: Any, values: Any, collections: Any = None, name: Any = None) -> Tensor:
    """Summarize numbers under `tags` of the same shape, which no name scope prefixes."""
    return _collect(raw.ScalarSummary(tags, values, name=name), collections)


def histogram_summary(tag: Any, values: Any, collections: Any = None, name: Any = None) -> Tensor:
    """Summarize the distribution of `values` under `tag`, which no name scope prefixes."""
    return _collect(raw.HistogramSummary(tag, values, name=name), collections)


def image_summary(
    tag: Any, tensor: Any, max_images: int = 3, collections: Any = None, name: Any = None
) -> Tensor:
    """Summarize the first images of a batch under `tag`, which no name scope prefixes."""
    return _collect(raw.ImageSummary(tag, tensor, max_images=max_images, name=name), collections)


def audio_summary(
    tag: Any,
    tensor: Any,
    sample_rate: Any,
    max_outputs: int = 3,
    collections: Any = None,
    name: Any = None,
) -> Tensor:
    """Summarize the first sounds of a batch under `tag`, which no name scope prefixes."""
    summary = raw.AudioSummaryV2(tag, tensor, sample_rate, max_outputs=max_outputs, name=name)
    return _collect(summary, collections)


def merge_summary(inputs: Any, collections: Any = None, name: Any = None) -> Tensor:
    """Combine serialized summaries into one, as `tf.summary.merge` does."""
    return _collect(raw.MergeSummary(inputs, name=name), collections or [])
