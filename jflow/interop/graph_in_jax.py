"""`to_jax`: a graph as a pure function of its variables and inputs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.dtypes import canonicalize_dtype

from jflow.client.session import Session
from jflow.graph import shapes, source
from jflow.graph.composite import IndexedSlices
from jflow.graph.context import Array
from jflow.graph.graph import Graph
from jflow.graph.tensor import Tensor
from jflow.interop.graph_function import GraphFunction
from jflow.ops.gradients.accumulation import value_dtype
from jflow.runtime.feeds import Feeds


def to_jax(
    session: Any, inputs: Any, outputs: Any, *, feed_dict: Any = None, updates: Any = None
) -> tuple[Callable[..., Any], dict[str, Array]]:
    """Return `function(variables, *inputs, key=None)`, and the variables that it uses, by name.

    `inputs` has an entry for each argument. Those and `outputs` are tensors or their names, and
    may be nested. `feed_dict` fixes other tensors for good. A graph with random ops needs a `key`.
    Given `updates`, a list of ops to run as well, the function returns `(outputs, variables)`.

    >>> import jax
    >>> x, w = tf.placeholder(tf.float32, []), tf.Variable(3.0, name="w")
    >>> session = tf.Session()
    >>> session.run(w.initializer)
    >>> function, variables = tf.interop.to_jax(session, [x], w * x * x)
    >>> jax.grad(function)(variables, 2.0)
    {'w': Array(4., dtype=float32)}
    """
    part = Extract(session, inputs, outputs, feed_dict, updates)
    flat, names = part.flat, [op.name for op in part.flat.variables]

    def function(variables: Mapping[str, Array], *arguments: Any, key: Any = None) -> Any:
        if not hasattr(variables, "keys"):
            raise TypeError("The first argument is the dictionary of variables that to_jax gave.")
        if missing := [name for name in names if name not in variables]:
            raise ValueError(f"The variables lack '{missing[0]}'. Pass all that to_jax gave.")
        given = [*part.flatten(arguments), *(variables[name] for name in names)]
        results = flat([_fitted(*pair) for pair in zip(flat.sources, given)], key)
        found = part.results.unflatten(results[: len(flat.outputs)])
        changed = {op.name: v for op, v in zip(flat.written, results[len(flat.outputs) :])}
        return found if updates is None else (found, {**variables, **changed})

    return function, dict(zip(names, map(jnp.array, part.variable_values())))


class Extract:
    """The part of a session's graph between nested inputs and outputs.

    Attributes:
      arguments, results: how they are nested.
    """

    def __init__(
        self, session: Any, inputs: Any, outputs: Any, feed_dict: Any = None, updates: Any = None
    ) -> None:
        while hasattr(session, "_tf_sess"):
            session = session._tf_sess()  # A monitored session.
        if not isinstance(session, Session):
            raise TypeError(f"Expected a tf.Session, not a {type(session).__name__}.")
        session._check_open()
        self.session, graph = session, session.graph
        listed = tuple(inputs) if type(inputs) in (list, tuple) else (inputs,)
        keys, self.arguments = jax.tree.flatten(listed)
        fetches, self.results = jax.tree.flatten(outputs)
        tensors = Feeds(graph, [find_tensor(graph, key) for key in keys]).tensors
        feed_dict = feed_dict or {}
        fixed = Feeds(graph, map(_with_index, feed_dict))
        constants = dict(zip(fixed.tensors, map(np.array, fixed.arrays(feed_dict.values()))))
        for position, tensor in enumerate(tensors):
            if tensor in constants or tensor in tensors[:position]:
                raise ValueError(f"'{tensor.name}' is fed twice. Keep one of its places.")
        results = [find_tensor(graph, fetch) for fetch in fetches]
        for tensor in results:
            if not graph.is_fetchable(tensor):
                problem = "is inside a loop or branch.\nUse what tf.while_loop or tf.cond returns."
                raise ValueError(tensor.op._explain(problem))
        targets = None if updates is None else list(map(graph._as_op, jax.tree.leaves(updates)))
        precision = session._engine.target.precision
        self.flat = GraphFunction(tensors, results, constants, targets, precision)

    def variable_values(self) -> list[np.ndarray]:
        store = self.session._engine.store
        with store.lock:
            return [np.array(store.cell(op).read()) for op in self.flat.variables]

    def flatten(self, arguments: tuple[Any, ...]) -> list[Any]:
        try:
            return self.arguments.flatten_up_to(arguments)
        except ValueError:
            names = self.arguments.unflatten([tensor.name for tensor in self.flat.inputs])
            raise TypeError(
                f"This function takes a value for each of {list(names)}, but got "
                f"{len(arguments)} arguments, or ones that are nested in another way."
            ) from None


def find_tensor(graph: Graph, item: Any) -> Tensor:
    if isinstance(item, IndexedSlices):
        raise TypeError(f"'{item.name}' is sparse. Pass it through tf.convert_to_tensor.")
    return graph.as_graph_element(_with_index(item), allow_operation=False)


def _with_index(item: Any) -> Any:
    return f"{item}:0" if isinstance(item, str) and ":" not in item else item


def _fitted(tensor: Tensor, value: Any) -> Array:
    """Check an argument against its tensor, and give it that dtype as far as JAX allows."""
    variable, dtype = tensor._variable, value_dtype(tensor)._numpy
    wanted = (
        variable._attrs["shape"] if tensor.dtype.name == "resource" and variable else tensor._shape
    )
    array = jnp.asarray(value)
    loses_fractions = jnp.issubdtype(array.dtype, jnp.inexact) and dtype.kind in "biu"
    if loses_fractions or not shapes.compatible(wanted, array.shape):
        raise ValueError(
            f"Cannot pass {array.dtype.name} of shape {shapes.show(array.shape)} for "
            f"'{tensor.name}', which is {dtype.name} of shape {shapes.show(wanted)}."
            + source.describe(tensor.op._line)
        )
    return array.astype(canonicalize_dtype(dtype))
