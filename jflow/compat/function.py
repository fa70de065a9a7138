"""`tf.function` in a graph: the body is built inline wherever it is called."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.graph import nest
from jflow.graph.composite import is_tensor
from jflow.graph.conversion import convert
from jflow.graph.defaults import get_default_graph
from jflow.graph.keys import GraphKeys
from jflow.graph.operation import Operation
from jflow.ops.effects import has_effect
from jflow.ops.graph_editor import get_backward_walk_ops


def _refuse_stray_effects(name: str, built: list[Operation], result: Any) -> None:
    """TensorFlow runs every effect in a function, while a session runs only those it needs."""
    graph = get_default_graph()
    keys = (GraphKeys.GLOBAL_VARIABLES, GraphKeys.LOCAL_VARIABLES)
    roots = [variable.initializer for key in keys for variable in graph.get_collection(key)]
    roots += [getattr(item, "op", item) for item in nest.flatten(result) if item is not None]
    needed = set(get_backward_walk_ops(roots, control_inputs=True))
    for op in built:
        if has_effect(op) and op not in needed:
            raise NotImplementedError(
                op._explain(
                    f"would never run: jflow's tf.function adds no control dependencies.\nIn "
                    f"{name}, put it in tf.control_dependencies around a value that you return."
                )
            )


def _as_result(value: Any) -> Any:
    is_built = value is None or is_tensor(value) or isinstance(value, Operation)
    return value if is_built else convert(value)


def function(
    func: Callable[..., Any] | None = None,
    input_signature: Any = None,
    autograph: bool = True,
    experimental_autograph_options: Any = None,
    experimental_relax_shapes: bool = False,
    experimental_compile: bool | None = None,
) -> Any:
    """There is no AutoGraph, so a Python `if` or `for` on a tensor raises its usual error."""
    if func is None:
        return functools.partial(function, input_signature=input_signature)

    @functools.wraps(func)
    def call(*args: Any, **kwargs: Any) -> Any:
        def as_argument(value: Any, spec: Any = None) -> Any:
            if spec is not None:
                return convert(value, spec.dtype)
            return convert(value) if isinstance(value, np.ndarray) else value

        graph = get_default_graph()
        start = graph.version
        # A method's `self` comes before the arguments that the signature describes.
        specs = list(input_signature or ())[: len(args)]
        specs = [None] * (len(args) - len(specs)) + specs
        keywords = {key: as_argument(value) for key, value in kwargs.items()}
        result = nest.map_structure(_as_result, func(*map(as_argument, args, specs), **keywords))
        _refuse_stray_effects(call.__name__, graph.get_operations()[start:], result)
        return result

    return call
