"""The ops behind `tf.contrib.summary`, which write event files from inside the graph."""

from __future__ import annotations

import os
import time
from typing import Any

import numpy as np

from jflow.formats import protos
from jflow.formats.events import EventFile
from jflow.graph import errors
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.graph.registry import kernel
from jflow.graph.shape_rules import scalar
from jflow.ops.stages import Stage
from jflow.ops.summaries.kernels import only, parse


class _Writer:
    """A session's writer, which has a file from its initialisation until it is closed."""

    file: EventFile | None = None

    def write(self, event: Any) -> tuple[()]:
        if self.file is None:
            message = "has no open writer.\nCall tf.contrib.summary.initialize() first."
            raise errors.NotFoundError(None, None, message)
        self.file.write(event)
        return ()

    def write_at(self, step: Array, **content: Any) -> tuple[()]:
        return self.write(protos.Event(wall_time=time.time(), step=only(step, "step"), **content))

    def release(self) -> None:
        if self.file is not None:
            self.file.close()
            self.file = None


@kernel("SummaryWriter", shape=scalar)
def _writer(cx: Context, *, op: Operation) -> _Writer:
    return cx.resource(op, _Writer)


@kernel("CreateSummaryFileWriter")
def _create(
    cx: Context, writer: _Writer, logdir: Array, max_queue: Array, period: Array, suffix: Array
) -> tuple[()]:
    if writer.file is None:
        ending, seconds = os.fsdecode(only(suffix, "suffix")), only(period, "flush_millis") / 1000
        writer.file = EventFile(only(logdir, "folder"), ending, seconds)
    return ()


@kernel("FlushSummaryWriter")
def _flush(cx: Context, writer: _Writer) -> tuple[()]:
    if writer.file is not None:
        writer.file.flush()
    return ()


@kernel("CloseSummaryWriter")
def _close(cx: Context, writer: _Writer) -> tuple[()]:
    writer.release()
    return ()


@kernel("WriteRawProtoSummary")
def _write_summary(cx: Context, writer: _Writer, step: Array, summaries: Array) -> tuple[()]:
    joined = b"".join(np.asarray(summaries, object).flat)
    return writer.write_at(step, summary=parse(protos.Summary, joined))


_MAKERS = {
    "WriteAudioSummary": "AudioSummaryV2",
    "WriteHistogramSummary": "HistogramSummary",
    "WriteImageSummary": "ImageSummary",
    "WriteScalarSummary": "ScalarSummary",
    "WriteSummary": "TensorSummaryV2",
}


@kernel(*_MAKERS)
def _make_and_write(
    cx: Context, writer: _Writer, step: Array, *inputs: Array, op: Operation
) -> tuple[()]:
    """TensorFlow builds these, where jflow builds an ordinary summary and writes that."""
    attrs = {}
    if op.type == "WriteSummary":
        inputs = inputs[1], inputs[0], inputs[2]
    elif op.type == "WriteImageSummary":
        inputs, attrs = inputs[:2], {"bad_color": inputs[2]}
    return _write_summary(cx, writer, step, Stage(op, _MAKERS[op.type], **attrs)(cx, *inputs))


@kernel("WriteGraphSummary")
def _write_graph(cx: Context, writer: _Writer, step: Array, graph_def: Array) -> tuple[()]:
    return writer.write_at(step, graph_def=only(graph_def, "graph"))


@kernel("ImportEvent")
def _import_event(cx: Context, writer: _Writer, event: Array) -> tuple[()]:
    return writer.write(parse(protos.Event, only(event, "event")))
