"""Showing in TensorBoard the graphs of the `tf.function`s that have run."""

from __future__ import annotations

from jflow.eager.function import ConcreteFunction
from jflow.formats import protos
from jflow.graph.eager import executing_eagerly
from jflow.platform import logging
from jflow.train.summaries import version_2
from jflow.train.summaries.version_2 import Step


def trace_on(graph: bool = True, profiler: bool = False) -> None:
    """Start noting the graphs of the functions called eagerly, for `trace_export`."""
    if profiler:
        logging.warning("trace_on(profiler=True) records no times. Use `jflow run --profile`.")
    if executing_eagerly() and ConcreteFunction.called is None:
        ConcreteFunction.called = {}


def trace_off() -> None:
    """Stop noting graphs, and discard those not yet exported."""
    ConcreteFunction.called = None


def trace_export(name: str, step: Step = None, profiler_outdir: str | None = None) -> None:
    """Write the graphs to the default writer, and stop tracing."""
    if not executing_eagerly():
        return
    if (traces := ConcreteFunction.called) is None:
        raise ValueError("trace_export has nothing to write. Call trace_on first.")
    graphs = [
        {"pre_optimization_graph": each.graph.as_graph_def(add_shapes=True)} for each in traces
    ]
    data = protos.RunMetadata(function_graphs=graphs).SerializeToString()
    version_2.for_dashboard("graph_run_metadata_graph", name, lambda: data, step, content=b"1")
    trace_off()
