"""`tf.contrib.summary`: summaries that ops write, when the default writer is recording."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable
from typing import Any

from jflow.graph import defaults, dtypes, raw, static
from jflow.graph.conversion import convert
from jflow.graph.eager import executing_eagerly, require_graph
from jflow.graph.graph import Graph
from jflow.graph.operation import Operation
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.basic import no_op
from jflow.ops.summaries.builders import summary_scope
from jflow.train.global_steps import get_or_create_global_step
from jflow.train.summaries import writers
from jflow.train.summaries.writers import default_writer


def summary_writer_initializer_op() -> list[Operation]:
    require_graph("summary_writer_initializer_op", "Leave it out")
    ops = defaults.get_default_graph().get_operations()
    return [op for op in ops if op.type == "CreateSummaryFileWriter"]


def initialize(graph: Any = None, session: Any = None) -> None:
    """Open the file of every writer, and write `graph` to the default one."""
    if executing_eagerly():
        return
    if writers.settings.writer is None:
        raise RuntimeError("There is no default writer. Call this inside writer.as_default().")
    session = defaults.session_for(defaults.get_default_graph(), session, "initialize summaries")
    session.run(summary_writer_initializer_op())
    if graph is not None:
        # Fed, so that the graph does not come to hold a copy of itself.
        serialized = raw.Placeholder(dtype=dtypes.string, shape=[])
        session.run(write_graph(serialized, 0), {serialized: _serialize(graph)})


def _serialize(graph: Any) -> bytes:
    graph_def = graph.as_graph_def(add_shapes=True) if isinstance(graph, Graph) else graph
    return graph_def.SerializeToString()


def always_record_summaries() -> contextlib.AbstractContextManager[object]:
    return writers.record_if(True)


def never_record_summaries() -> contextlib.AbstractContextManager[object]:
    return writers.record_if(False)


def record_summaries_every_n_global_steps(
    n: TensorLike, global_step: TensorLike = None
) -> contextlib.AbstractContextManager[object]:
    """Make a `with` block's summaries record only when the global step is a multiple of `n`."""
    step = get_or_create_global_step() if global_step is None else global_step

    def is_due() -> Tensor:
        return raw.Equal(writers.as_step(step) % n, 0)

    return writers.record_if(is_due if executing_eagerly() else is_due())


def should_record_summaries() -> Tensor:
    return convert(writers.is_recording(by_default=False))


def _step(step: TensorLike) -> Tensor:
    return writers.as_step(get_or_create_global_step() if step is None else step)


def _record(name: str, tensor: Any, family: Any, step: Any, describe: Callable[..., Tensor]) -> Any:
    if (writer := default_writer()) is None:
        return no_op()

    def described() -> tuple[Tensor, str]:
        with summary_scope(name, family, "Summary", tensor) as (tag, scope):
            return describe(tag, tensor), scope

    return writers.record(writer, writers.is_recording(by_default=False), _step(step), described)


def scalar(name: str, tensor: Any, family: Any = None, step: Any = None) -> Any:
    """Make an op that writes one number to the default writer, by default at the global step."""
    return _record(name, tensor, family, step, raw.ScalarSummary)


def histogram(name: str, tensor: Any, family: Any = None, step: Any = None) -> Any:
    return _record(name, tensor, family, step, raw.HistogramSummary)


def image(
    name: str,
    tensor: Any,
    bad_color: Any = None,
    max_images: int = 3,
    family: Any = None,
    step: Any = None,
) -> Any:
    """Make an op that writes a batch's first images to the default writer, if recording is on."""
    color = None if bad_color is None else static.constant_value(convert(bad_color, dtypes.uint8))
    if color is None and bad_color is not None:
        raise NotImplementedError("jflow's tf.contrib.summary.image needs a constant bad_color.")
    describe = functools.partial(raw.ImageSummary, max_images=max_images, bad_color=color)
    return _record(name, tensor, family, step, describe)


def audio(
    name: str, tensor: Any, sample_rate: Any, max_outputs: int, family: Any = None, step: Any = None
) -> Any:
    describe = functools.partial(
        raw.AudioSummaryV2, sample_rate=sample_rate, max_outputs=max_outputs
    )
    return _record(name, tensor, family, step, describe)


def generic(
    name: str, tensor: Any, metadata: Any = None, family: Any = None, step: Any = None
) -> Any:
    if hasattr(metadata, "SerializeToString"):
        metadata = metadata.SerializeToString()
    metadata = b"" if metadata is None else metadata
    describe = functools.partial(raw.TensorSummaryV2, serialized_summary_metadata=metadata)
    return _record(name, tensor, family, step, describe)


def write_graph(param: Any, step: Any = None, name: str | None = None) -> Operation:
    if (writer := default_writer()) is None:
        return no_op()
    serialized = param if isinstance(param, Tensor) else _serialize(param)
    return raw.WriteGraphSummary(writer._handle, _step(step), serialized, name=name)


def import_event(tensor: Any, name: str | None = None) -> Operation:
    writer = default_writer()
    return no_op() if writer is None else raw.ImportEvent(writer._handle, tensor, name=name)


def eval_dir(model_dir: str, name: str | None = None) -> str:
    return os.path.join(model_dir, f"eval_{name}" if name else "eval")
