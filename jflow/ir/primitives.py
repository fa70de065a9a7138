"""The ops that the IR has and TensorFlow's graphs lack. A pass may define more of its own."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jflow.graph import errors, registry, shape_rules
from jflow.graph.context import DEAD, Array, Context, Ref, is_concrete
from jflow.graph.operation import Operation
from jflow.graph.registry import OpDefinition
from jflow.ir.blocks import Block, Node
from jflow.ir.op import Op
from jflow.ir.values import Variable

Axes = tuple[tuple[str, ...], ...]
"""The mesh axes over which each dimension is split. Dimensions past the end are whole."""

DATA = "data"
"""The mesh axis over which batches are split."""

AXES = "_mesh_axes"
"""The attribute in which a variable or an Identity keeps its `Axes`, each joined by plus signs."""

LIKELY = "_likely"
"""Marks the predicate of a `cond` that is nearly always true: see `backends/xla/predication.py`."""

NAMES = {"Case", "While"}
"""The type of each primitive that has been defined."""


def primitive(name: str, **traits: Any) -> Callable[[Callable[..., Any]], OpDefinition]:
    """Define an op that no graph can hold, by its kernel and the fields of `OpDefinition`.

    The kernel takes flat inputs, and returns an array or a list of them. Without a `shape` rule,
    nothing that follows from the op can be specialized.
    """
    NAMES.add(name)
    lowerings = registry.lowerings_of(name)
    lowerings.update(traits.pop("lowerings", {}))
    return lambda kernel: OpDefinition(name, kernel, lowerings=lowerings, **traits)


@primitive("Read", shape=shape_rules.unchanged)
def READ(cx: Context, variable: Ref) -> list[Array]:
    return [variable.read()]


@primitive("AfterAll")
def AFTER_ALL(cx: Context) -> list[Array]:
    """Join many values into one token, as a NoOp does."""
    return []


def _constrained(cx: Any, x: Array, *, axes: Axes) -> list[Array]:
    return [x if cx.mesh is None or is_concrete(x) else cx.constrain(x, axes[: x.ndim])]


@primitive("Shard", shape=shape_rules.unchanged, lowerings={"xla": _constrained}, reshapes=True)
def SHARD(cx: Context, x: Array) -> list[Array]:
    """Say how a value lies on the mesh."""
    return [x]


def _optimization_barrier(cx: Context, *values: Array) -> list[Array]:
    from jax import lax

    return lax.optimization_barrier(list(values))


@primitive(
    "Barrier",
    shape=lambda *values: [x.shape for x in values],
    lowerings={"xla": _optimization_barrier},
)
def BARRIER(cx: Context, *values: Array) -> list[Array]:
    """Keep XLA from rewriting or fusing across values, and from using any until all are ready."""
    return list(values)


def _nested(cx: Context) -> list[Array]:
    raise NotImplementedError("Whatever evaluates a node with nested blocks runs them itself.")


CASE = OpDefinition("Case", _nested, stateful=True)
"""Run the block that its input chooses, or the last if that is out of range.

Each block gives `shared` results and then any number of its own, which have outputs of their own
that are dead unless it is taken. With `is_static`, each choice gets a separate program.
"""

WHILE = OpDefinition("While", _nested, stateful=True)
"""Run the second block while the first gives true. Both take the loop's variables.

The body gives their next values, and then the values to record. The outputs are the last values,
the history of each recorded value, and the number of trips.
"""

TRIPS = OpDefinition("Trips", _nested, stateful=True)
"""Go on with a While whose condition holds, for at most as many trips as the last input says.

The outputs are the variables, the number of trips made, and whether the condition still holds.
"""


REMOTE = "Remote"
"""The type of the ops that stand for work on another task: see `distributed/tasks/`."""


def read_op(variable: Variable) -> Op:
    op = Op(READ, variable.op, {}, 0, [None])
    op.take_refs({0: variable}, ())
    op.tensors, op.size = variable.op.outputs, 0
    return op


def after_all_op(source: Operation) -> Op:
    op = Op(AFTER_ALL, source, {}, 0, ())
    op.size = 0
    return op


def control_op(
    definition: OpDefinition,
    source: Operation,
    attrs: Mapping[str, Any],
    blocks: Sequence[Block],
) -> Op:
    """Make the op of a node with these blocks, which has all their effects."""
    op = Op(definition, source, attrs, 0, ())
    op.reads = list(dict.fromkeys(variable for block in blocks for variable in block.reads))
    op.writes = list(dict.fromkeys(variable for block in blocks for variable in block.writes))
    op.counters = list(dict.fromkeys(variable for block in blocks for variable in block.counters))
    op.size, op.composite = 1 + sum(block.size for block in blocks), True
    return op


def annotated(op: Operation) -> Axes | None:
    if AXES not in op._attrs:
        return None
    axes = [tuple(filter(None, entry.split("+"))) for entry in op._attrs[AXES]]
    while axes and not axes[-1]:
        axes.pop()
    return tuple(axes)


def taken(selector: Array, count: int) -> int:
    """Give the number of the block that a Case runs."""
    index = int(scalar_selector(selector))
    return index if 0 <= index < count else count - 1


def scalar_selector(selector: Array) -> Array:
    if selector.size != 1:
        raise errors.invalid(f"needs a scalar predicate, not one of shape {selector.shape}.")
    return selector.reshape(())


def case_outputs(node: Node, index: int, results: list[Array]) -> list[Array]:
    """Give the outputs of a Case from the results of the block that it has taken."""
    shared = node.op.attrs["shared"]
    if len(node.outputs) == shared + 1:
        return results
    own = [len(block.results) - shared for block in node.blocks]
    return (
        results[:shared]
        + [DEAD] * sum(own[:index])
        + results[shared:]
        + [DEAD] * sum(own[index + 1 :])
    )
