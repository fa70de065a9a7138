"""`export`: compiling a model ahead of time to StableHLO, with its variables built in."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.export
import jax.numpy as jnp

from jflow.backends.xla import x64
from jflow.graph import shapes as static_shapes
from jflow.graph.tensor import Tensor
from jflow.interop import artifact
from jflow.interop.artifact import PLATFORMS
from jflow.interop.graph_in_jax import Extract, find_tensor


def export(
    model: Any,
    inputs: Any = None,
    outputs: Any = None,
    path: Any = None,
    *,
    feed_dict: Any = None,
    shapes: Mapping[Any, Sequence[int | str]] | None = None,
    key: Any = None,
    signature: str = "serving_default",
    platforms: Sequence[str] = PLATFORMS,
) -> jax.export.Exported:
    """Turn a session, or the path of a frozen graph, checkpoint or SavedModel, into a JAX export.

    `inputs`, `outputs` and `feed_dict` are as for `to_jax`; a SavedModel's `signature` supplies the
    first two. An unknown first axis is the symbolic size `batch`, and every other unknown axis has
    a symbol of its own. `shapes` replaces an input's sizes by numbers or by names for symbols.
    Random ops draw from `key`, and so give the same numbers in every call.

    >>> x = tf.placeholder(tf.float32, [None, 3])
    >>> exported = tf.interop.export(tf.Session(), [x], tf.reduce_sum(x, 1))
    >>> exported.in_avals
    (ShapedArray(float32[batch,3]),)
    >>> exported.call(np.ones((2, 3), np.float32))
    Array([3., 3.], dtype=float32)
    """
    if isinstance(platforms, str) or not platforms or not set(platforms) <= {*PLATFORMS, "rocm"}:
        raise ValueError(f"platforms must be a list of cpu, cuda, rocm or tpu, not {platforms!r}.")
    with _opened(model, inputs, outputs, signature) as (session, inputs, outputs):
        part = Extract(session, inputs, outputs, feed_dict)
        variables = part.variable_values()
    flat = part.flat
    # Kernels tuned for the CPU would be slow on any other platform.
    platform = next((name for name in platforms if name != "cpu"), "cpu")

    def model_function(*arguments: Any) -> Any:
        values = [*part.flatten(arguments), *map(jnp.asarray, variables)]
        return part.results.unflatten(flat.trace(values, key, platform))

    with x64.enabled(), artifact.without_source_lines():
        arguments = part.arguments.unflatten(_specifications(part, shapes or {}))
        exported = jax.export.export(jax.jit(model_function), platforms=platforms)(*arguments)
    if path is not None:
        artifact.save(exported, path)
    return exported


@contextlib.contextmanager
def _opened(model: Any, inputs: Any, outputs: Any, signature: str) -> Iterator[tuple[Any, ...]]:
    """Give a session, the inputs and the outputs."""
    with contextlib.ExitStack() as stack:
        signatures: Any = {}
        if isinstance(model, str | bytes | os.PathLike):
            from jflow.interop.stored_models import open_model

            model, signatures = open_model(model)
            stack.callback(model.close)
        if inputs is None or outputs is None:
            if signature not in signatures:
                others = f", or a signature among {sorted(signatures)}" if signatures else ""
                raise ValueError(f"Name the model's inputs and outputs{others}.")
            chosen = signatures[signature]
            if inputs is None:
                inputs = [chosen.inputs[name].name for name in sorted(chosen.inputs)]
            if outputs is None:
                outputs = {name: info.name for name, info in chosen.outputs.items()}
        yield model, inputs, outputs


def _specifications(part: Extract, shapes: Mapping[Any, Any]) -> list[Any]:
    given = {find_tensor(part.session.graph, key): shape for key, shape in shapes.items()}
    for tensor in given.keys() - part.flat.inputs:
        raise ValueError(f"shapes names '{tensor.name}', which is not one of the inputs.")
    scope = jax.export.SymbolicScope()
    found = []
    for number, tensor in enumerate(part.flat.inputs):
        text = ", ".join(map(str, _sizes(tensor, number, given.get(tensor))))
        shape = jax.export.symbolic_shape(text, scope=scope)
        found.append(jax.ShapeDtypeStruct(shape, tensor.dtype._numpy))
    return found


def _sizes(tensor: Tensor, number: int, given: Any) -> list[int | str]:
    known = tensor._shape
    if given is None and known is None:
        problem = (
            "has no known rank.\nGive one, as in shapes={x: [None, 784]} or --shape x=batch,784."
        )
        raise ValueError(tensor.op._explain(problem))
    given = list(known if given is None else given)
    numbers = tuple(None if isinstance(size, str) else size for size in given)
    if not static_shapes.compatible(known, numbers):
        problem = f"has shape {tensor.shape}, which does not fit {given}."
        raise ValueError(tensor.op._explain(problem))
    symbols = ["batch", *(f"input{number}_axis{axis}" for axis in range(1, len(given)))]
    choices = zip(static_shapes.merge(known, numbers) or (), given, symbols)
    return [next(size for size in choice if size is not None) for choice in choices]
