"""`to_flax`: a graph as an NNX module."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

from flax import nnx

from jflow.graph.context import Array
from jflow.graph.keys import GraphKeys
from jflow.interop.graph_in_jax import to_jax


def to_flax(
    session: Any,
    inputs: Any,
    outputs: Any,
    *,
    feed_dict: Any = None,
    updates: Any = (),
    rngs: Any = None,
) -> GraphModule:
    """Wrap `to_jax` as a module, whose `variables` has each variable by its name in the graph.

    A trainable one is an `nnx.Param` and any other an `nnx.BatchStat`, which a call changes in
    place if the outputs or `updates` assign to it. Random ops draw from `rngs`, an `nnx.Rngs`.
    """
    function, variables = to_jax(session, inputs, outputs, feed_dict=feed_dict, updates=updates)
    trainable = session.graph.get_collection(GraphKeys.TRAINABLE_VARIABLES)
    return GraphModule(function, variables, {variable.op.name for variable in trainable}, rngs)


class GraphModule(nnx.Module):
    def __init__(
        self,
        function: Callable[..., Any],
        variables: dict[str, Array],
        trainable: Collection[str],
        rngs: Any,
    ) -> None:
        self.function, self.rngs = function, rngs
        # An `nnx.Dict` is a module, whose own methods `nnx.tabulate` would trace without end.
        self.variables = nnx.data(
            {
                name: nnx.Param(value) if name in trainable else nnx.BatchStat(value)
                for name, value in variables.items()
            }
        )

    def __call__(self, *inputs: Any, key: Any = None) -> Any:
        if key is None and self.rngs is not None:
            key = self.rngs()
        before = {name: variable[...] for name, variable in self.variables.items()}
        outputs, after = self.function(before, *inputs, key=key)
        for name, value in after.items():
            if value is not before[name]:
                self.variables[name][...] = value
        return outputs
