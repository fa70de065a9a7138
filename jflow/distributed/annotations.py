"""`shard`: saying in the graph how a tensor or variable lies on a mesh."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from jflow.graph import raw
from jflow.ir.primitives import AXES, Axes
from jflow.ops.variables.partitioned import PartitionedVariable
from jflow.ops.variables.variable import Variable


def shard(value: Any, *axes: str | Sequence[str] | None) -> Any:
    """Split a tensor or variable over a mesh: give an axis, several or None for each dimension.

    A variable is changed and returned, and its slots follow it. For a tensor, use the result. In
    a session without a mesh this has no effect, and TensorFlow ignores it in an exported graph.

    >>> table = tf.distributed.shard(tf.Variable(tf.zeros([1000, 16])), "model", None)
    >>> rows = tf.distributed.shard(tf.gather(table, [3, 4]), "data")
    """
    if isinstance(value, PartitionedVariable):
        for part in value:
            shard(part, *axes)
        return value
    wanted = as_axes(axes)
    result = value if isinstance(value, Variable) else raw.Identity(value, name="shard")
    rank = result.shape.ndims
    if rank is not None and len(wanted) > rank:
        raise ValueError(
            f"shard was given {len(wanted)} axes for '{result.name}', whose shape is "
            f"{result.shape}. Give at most one for each dimension."
        )
    # A list of strings is what a GraphDef can hold.
    result.op._attrs[AXES] = tuple("+".join(names) for names in wanted) or ("",)
    result.graph._edits += 1
    return result


def as_axes(given: Any) -> Axes:
    entries = [given] if isinstance(given, str | None) else given
    try:
        axes = tuple((e,) if isinstance(e, str) else () if e is None else tuple(e) for e in entries)
    except TypeError:
        axes = ((None,),)
    names = [name for entry in axes for name in entry]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"Give the name of a mesh axis or None for each dimension, not {given!r}.")
    if len(set(names)) < len(names):
        raise ValueError(f"{given!r} uses a mesh axis twice. Each can split only one dimension.")
    return axes
