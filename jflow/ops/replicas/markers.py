"""The ops through which values enter, leave and cross the replicas of a computation.

None of them is ever run: the pass `replicate` puts others in their place.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Collection

from jflow.graph import errors, raw, shape_rules
from jflow.graph.arguments import unsupported
from jflow.graph.composite import IndexedSlices, linear_in_slices
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.defaults import get_default_graph
from jflow.graph.eager import EagerTensor
from jflow.graph.operation import Operation
from jflow.graph.regions import Branch, Conditional, Loop, lineage
from jflow.graph.registry import gradient, kernel
from jflow.graph.replication import Replication, replication_of
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.subgraph import Node
from jflow.graph.tensor import Tensor, TensorLike

INPUT, OUTPUT, SUM = "TPUReplicatedInput", "TPUReplicatedOutput", "CrossReplicaSum"


def current_replication() -> Replication | None:
    return get_default_graph()._scopes.replication


def inside(replication: Replication | None) -> contextlib.AbstractContextManager[None]:
    """Mark the ops that are built in this block as a replica's, unless they are so already."""
    if replication is None or current_replication():
        return contextlib.nullcontext()
    return get_default_graph()._scopes.changed(replication=replication)


def replications(ops: Collection[Operation]) -> dict[Node, Replication]:
    """Find which of some ops, and of the loops and conditionals around them, are replicated."""
    around = {owner for op in ops if op.type == OUTPUT for owner in _owners(op)}
    return {
        node: replication
        for op in ops
        if (replication := replication_of(op))
        for node in (op, *_owners(op))
        if node not in around
    }


def _owners(op: Operation) -> list[Node]:
    around = (r.conditional if isinstance(r, Branch) else r for r in lineage(op._region))
    return [owner for owner in (*around, op._owner) if isinstance(owner, Conditional | Loop)]


def cross_replica_sum(
    x: TensorLike, group_assignment: TensorLike | None = None, name: str | None = None
) -> Tensor:
    """Give each replica the sum of `x` over its group, which by default is all of them.

    Outside a replicated computation, as in a TPUEstimator, there is one replica and this is `x`.

    >>> [sums] = tf.tpu.batch_parallel(tf.tpu.cross_replica_sum, [[1.0, 2.0, 4.0]], num_shards=3)
    >>> tf.Session().run(sums).tolist()
    [7.0, 7.0, 7.0]
    """
    replication = current_replication()
    if replication is None:
        unsupported("cross_replica_sum outside tpu.replicate", group_assignment=group_assignment)
        return raw.Identity(x, name=name or SUM)
    if group_assignment is None:
        group_assignment = [list(range(replication.replicas))]
    return raw.CrossReplicaSum(x, group_assignment, name=name)


def _common_shape(inputs: list[Operand]) -> Shape:
    return functools.reduce(shape_rules.merge, (each.shape for each in inputs))


def _replaced(cx: Context, *inputs: Array, op: Operation) -> Array:
    raise errors.UnimplementedError(None, None, "runs only as part of tf.tpu.replicate.")


# Being stateful keeps them from being folded while the graph is built.
kernel(INPUT, shape=_common_shape, stateful=True)(_replaced)
kernel(OUTPUT, shape=shape_rules.unchanged, stateful=True)(_replaced)
kernel(SUM, shape=lambda x, groups: x.shape, stateful=True)(_replaced)


def of_each_replica(x: Tensor, replicas: int, name: str | None = None) -> list[Tensor]:
    return list(raw.build_op(OUTPUT, x, num_replicas=replicas, name=name).outputs)


@gradient(SUM)
def _sum_gradient(op: Operation, grad: Tensor) -> tuple[Tensor, None]:
    return raw.CrossReplicaSum(grad, op.inputs[1]), None


@gradient(INPUT)
def _input_gradient(op: Operation, grad: Tensor) -> list[Tensor] | list[None]:
    if current_replication():  # As in TensorFlow, a replica's own gradients end at its inputs.
        return [None] * len(op.inputs)
    return of_each_replica(convert(grad), len(op.inputs))


@gradient(OUTPUT)
def _output_gradient(op: Operation, *grads: Tensor) -> Tensor:
    replication = replication_of(op.inputs[0].op)
    if replication is None or current_replication():
        problem = "has no gradient inside another replicated computation.\nUse tf.stop_gradient."
        raise LookupError(op._explain(problem))
    entered = raw.TPUReplicatedInput(list(map(convert, grads)))
    with inside(replication):
        return raw.Identity(entered)


def gradient_outside(tensor: Tensor, grad: Tensor | IndexedSlices) -> Tensor | IndexedSlices:
    """Add up the replicas' gradients for a tensor that they all use, if that is what `grad` is."""
    replication = None if type(grad) is EagerTensor else replication_of(grad.op)
    if replication is None or current_replication() or tensor.op.type == INPUT:
        return grad
    if not isinstance(grad, IndexedSlices):
        return raw.AddN(of_each_replica(grad, replication.replicas))
    return linear_in_slices(lambda parts: _rows_of_all(parts[0], replication.replicas), [grad])


def _rows_of_all(grad: IndexedSlices, replicas: int) -> IndexedSlices:
    values, indices = (
        raw.ConcatV2(of_each_replica(part, replicas), 0)
        if replicas > 1
        else of_each_replica(part, 1)[0]
        for part in (grad.values, grad.indices)
    )
    shape = grad.dense_shape
    return IndexedSlices(
        values, indices, None if shape is None else of_each_replica(shape, replicas)[0]
    )
