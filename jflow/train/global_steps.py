"""The variable that counts training steps."""

from __future__ import annotations

import logging
from typing import Any

from jflow.graph import dtypes
from jflow.graph.defaults import get_default_graph
from jflow.graph.eager import executing_eagerly
from jflow.graph.graph import Graph
from jflow.graph.keys import GraphKeys
from jflow.graph.tensor import Tensor
from jflow.ops import basic
from jflow.ops.variables import assignment, initializers
from jflow.ops.variables.scope import get_variable
from jflow.ops.variables.variable import Variable, VariableAggregation

_READ_KEY = "global_step_read_op_cache"


def global_step(sess: Any, global_step_tensor: Any) -> int:
    """Read the step counter in `sess`, as a Python int."""
    return int(global_step_tensor if executing_eagerly() else sess.run(global_step_tensor))


def get_global_step(graph: Graph | None = None) -> Any:
    """Find the step in its collection, or else as the tensor `global_step:0`, or return None."""
    graph = graph or get_default_graph()
    found = graph.get_collection(GraphKeys.GLOBAL_STEP)
    if len(found) > 1:
        logging.getLogger("tensorflow").error("The graph has more than one global step.")
        return None
    try:
        step = found[0] if found else graph.get_tensor_by_name("global_step:0")
    except KeyError:
        return None
    assert_global_step(step)
    return step


def create_global_step(graph: Graph | None = None) -> Variable:
    """Make the untrainable int64 variable `global_step`, which must not exist yet."""
    graph = graph or get_default_graph()
    if get_global_step(graph) is not None:
        raise ValueError('"global_step" already exists. Use tf.train.get_or_create_global_step.')
    with graph.as_default(), graph.name_scope(None):
        return get_variable(
            GraphKeys.GLOBAL_STEP,
            shape=[],
            dtype=dtypes.int64,
            initializer=initializers.Zeros(),
            trainable=False,
            aggregation=VariableAggregation.ONLY_FIRST_REPLICA,
            collections=[GraphKeys.GLOBAL_VARIABLES, GraphKeys.GLOBAL_STEP],
        )


def get_or_create_global_step(graph: Graph | None = None) -> Any:
    """Give the graph's step counter, first making an int64 variable at 0 if it has none."""
    step = get_global_step(graph)
    return create_global_step(graph) if step is None else step


def assert_global_step(global_step_tensor: Any) -> None:
    """Raise TypeError at once unless this is an integer scalar, as a variable or tensor."""
    step = global_step_tensor
    if not isinstance(step, Variable | Tensor):
        raise TypeError(f"The global step must be a Variable or a Tensor, not {step!r}.")
    if not step.dtype.is_integer or (step.shape.is_fully_defined() and step.shape.ndims):
        raise TypeError(f"The global step must be an integer scalar, not {step!r}.")


def assert_or_get_global_step(graph: Graph | None = None, global_step_tensor: Any = None) -> Any:
    if global_step_tensor is None:
        return get_global_step(graph)
    assert_global_step(global_step_tensor)
    return global_step_tensor


def get_or_create_global_step_read(graph: Graph | None = None) -> Tensor | None:
    """Return a tensor for the step as a run begins, which hooks can fetch beside a training op."""
    graph = graph or get_default_graph()
    reads, step = graph.get_collection(_READ_KEY), get_global_step(graph)
    if reads or step is None:
        return reads[0] if reads else None
    with graph.as_default(), graph.name_scope(f"{step.op.name}/"):
        read = basic.identity(step)
    graph.add_to_collection(_READ_KEY, read)
    return read


def increment_global_step(increment: Any, graph: Graph | None = None) -> Tensor:
    graph = graph or get_default_graph()
    step = get_global_step(graph)
    if step is None:
        raise ValueError("There is no global step. Call tf.train.get_or_create_global_step first.")
    read = get_or_create_global_step_read(graph)
    with (
        graph.as_default(),
        graph.name_scope(f"{step.op.name}/"),
        graph.control_dependencies([read]),
    ):
        return assignment.assign_add(step, increment)
