"""What an Estimator gives back: metrics, their record on disk, and predictions."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from jflow.estimator.specs import EstimatorSpec
from jflow.formats import protos
from jflow.formats.events import summary_iterator
from jflow.formats.tensor_proto import make_tensor_proto
from jflow.graph.errors import NotFoundError
from jflow.graph.graph import Graph
from jflow.graph.operation import Operation
from jflow.layers.metrics.means import mean
from jflow.ops.basic import group
from jflow.platform import file_io, logging
from jflow.platform.paths import absolute, as_path
from jflow.train.global_steps import get_global_step
from jflow.train.summary_writer import FileWriterCache


def metric_ops(spec: EstimatorSpec) -> tuple[dict[str, Any], Operation]:
    """Give the value of each metric, with the loss and the step, and one op that updates all."""
    for name in ("loss", "global_step"):
        if name in spec.eval_metric_ops:
            raise ValueError(f"An Estimator reports '{name}' itself. Give the metric another name.")
    metrics = dict(sorted({**spec.eval_metric_ops, "loss": mean(spec.loss)}.items()))
    values = {name: value for name, (value, _) in metrics.items()}
    update = group(*(update for _, update in metrics.values()))
    return values | {"global_step": get_global_step()}, update


def record_metrics(folder: str, metrics: dict[str, Any], checkpoint: Any, graph: Graph) -> None:
    """Write the results of an evaluation for TensorBoard."""
    step, summary = metrics["global_step"], protos.Summary()
    shown = (f"{name} = {x!s}" for name, x in sorted(metrics.items()) if not isinstance(x, bytes))
    logging.info("Saving dict for global step %d: %s", step, ", ".join(shown))
    for name, value in metrics.items():
        if isinstance(value, bytes):
            _add_serialized(summary, name, value)
        elif isinstance(value, np.ndarray):
            summary.value.add(tag=name, tensor=make_tensor_proto(value))
        elif isinstance(value, np.integer | np.floating) and name != "global_step":
            summary.value.add(tag=name, simple_value=float(value))
    if checkpoint is not None:
        summary.value.add(tag="checkpoint_path", tensor=make_tensor_proto(checkpoint))
    is_new = not file_io.exists(folder)
    writer = FileWriterCache.get(absolute(as_path(folder)))
    if is_new:
        writer.add_graph(graph)
    writer.add_summary(summary, step)
    writer.flush()


def _add_serialized(summary: Any, name: str, serialized: bytes) -> None:
    try:
        values = protos.Summary.FromString(serialized).value
    except protos.DecodeError:
        logging.warning("Not recording the metric '%s': its string is no Summary.", name)
        return
    for index, value in enumerate(values):
        value.tag = f"{name}/{index}"
    summary.value.extend(values)


def recorded_metrics(folder: str, pattern: str = "events.out.tfevents.*") -> dict[int, Any]:
    """Read back the scalar results of evaluations, in order of step."""
    found: dict[int, dict[str, float]] = {}
    try:
        paths = file_io.glob(os.path.join(folder, pattern))
    except NotFoundError:  # Nothing has been evaluated yet.
        paths = []
    for path in paths:
        for event in summary_iterator(path):
            for value in event.summary.value:
                if value.HasField("simple_value"):
                    found.setdefault(event.step, {})[value.tag] = value.simple_value
    return dict(sorted(found.items()))


def select(predictions: Any, keys: Any) -> Any:
    if not keys:
        return predictions
    if not isinstance(predictions, dict):
        raise ValueError("predict_keys needs the predictions of model_fn to be a dictionary.")
    if not (chosen := {key: value for key, value in predictions.items() if key in keys}):
        raise ValueError(f"None of predict_keys, {keys}, is in {list(predictions)}.")
    return chosen


def examples_of(batch: Any) -> Iterable[Any]:
    if not isinstance(batch, dict):
        return batch
    lengths = {key: len(value) if np.ndim(value) else None for key, value in batch.items()}
    if len(set(lengths.values())) > 1 or None in lengths.values():
        raise ValueError(
            f"Batch length of predictions should be same, but they are {lengths}. "
            "Pass yield_single_examples=False to get whole batches."
        )
    return (dict(zip(batch, row)) for row in zip(*batch.values()))
