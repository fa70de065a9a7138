"""The loops of `tf.contrib.tpu`, whose bodies may return operations after their tensors."""

from __future__ import annotations

from collections.abc import Sequence

from jflow.graph.arguments import listed
from jflow.graph.conversion import constant, convert
from jflow.graph.operation import Operation
from jflow.graph.scopes import control_dependencies
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.basic import identity
from jflow.ops.control import loops
from jflow.ops.replicas.results import Computation, check_arguments, refuse_infeed, tensors_then_ops


def while_loop(
    condition: Computation,
    body: Computation,
    inputs: Sequence[TensorLike] | None = None,
    infeed_queue: None = None,
    name: str | None = None,
) -> Tensor | list[Tensor]:
    """Run `body` while `condition` holds. Each trip ends once the body's operations have run."""
    refuse_infeed(infeed_queue)
    firsts = [convert(x) for x in ([] if inputs is None else inputs)]
    count, types = len(firsts), [x.dtype.base_dtype.name for x in firsts]
    check_arguments(body, count, "loop's body")
    check_arguments(condition, count, "loop's condition")

    def trip(*values: Tensor) -> list[Tensor]:
        nexts, ops = tensors_then_ops(listed(body(*values[:count])), "loop's body")
        if (found := [x.dtype.base_dtype.name for x in nexts]) != types:
            raise TypeError(f"The loop's body takes {types}, and must return those, not {found}.")
        with control_dependencies([*ops, *nexts] if ops else []):
            return [identity(x) for x in nexts or values]

    # A loop needs a variable, even if its functions take none.
    variables = firsts or [constant(0)]
    return loops.while_loop(lambda *values: condition(*values[:count]), trip, variables)


def repeat(
    n: TensorLike,
    body: Computation,
    inputs: TensorLike | Sequence[TensorLike] | None = None,
    infeed_queue: None = None,
    name: str | None = None,
) -> list[Tensor] | Operation:
    """Run `body` `n` times, and give its last tensors, or an operation if it has none.

    >>> tf.Session().run(tf.contrib.tpu.repeat(5, lambda x: 2 * x, [1]))
    [np.int32(32)]
    """
    firsts = [0, *([] if inputs is None else listed(inputs))]
    trips, *lasts = listed(
        while_loop(
            lambda trips, *_: trips < n,
            lambda trips, *values: [trips + 1, *listed(body(*values))],
            firsts,
            infeed_queue,
        )
    )
    return lasts or trips.op
