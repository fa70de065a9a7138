"""What both the hooks and the Supervisor write to a training folder."""

from __future__ import annotations

import os
from typing import Any

from jflow.formats import protos
from jflow.graph.graph import Graph
from jflow.platform import file_io, logging


def record_graph(graph: Graph, directory: Any, writer: Any) -> None:
    """Write `graph.pbtxt`, and show the graph in TensorBoard."""
    graph_def = graph.as_graph_def(add_shapes=True)
    if directory:
        # Protobuf's own printer is many times faster than the one that write_graph uses.
        file_io.makedirs(directory)
        file_io.atomic_write_string_to_file(os.path.join(directory, "graph.pbtxt"), str(graph_def))
    if writer is not None:
        writer.add_graph(graph_def)


def record_status(writer: Any, status: str, step: Any = None, **fields: Any) -> None:
    """Log a START, STOP or CHECKPOINT. After a START, TensorBoard drops older, later steps."""
    if writer is not None:
        writer.add_session_log(protos.SessionLog(status=status, **fields), step)


def record_rate(writer: Any, tag: str, steps_per_second: float, step: Any) -> None:
    if writer is not None:
        writer.add_summary(
            protos.Summary(value=[{"tag": tag, "simple_value": steps_per_second}]), step
        )
    logging.info("%s: %g", tag, steps_per_second)
