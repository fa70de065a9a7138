"""Calling a program's function on tensors, and sorting out what it returns."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from jflow.graph import nest
from jflow.graph.conversion import convert
from jflow.graph.operation import Operation
from jflow.graph.tensor import Tensor

Computation = Callable[..., object]


def check_arguments(function: Computation, count: int, role: str) -> None:
    try:
        signature = inspect.signature(function)
    except ValueError:  # A builtin has none.
        return
    try:
        signature.bind(*range(count))
    except TypeError as error:
        problem = f"The {role} takes {signature}, and cannot be called with {count} inputs"
        raise TypeError(f"{problem}: {error}.") from None


def refuse_infeed(infeed_queue: object) -> None:
    if infeed_queue is not None:
        raise NotImplementedError(
            "jflow has no infeed or outfeed queues, so infeed_queue must be None. Pass the batch "
            "in `inputs`, or call an iterator's get_next() in the computation."
        )


def tensors_then_ops(items: Sequence[object], role: str) -> tuple[list[Tensor], list[Operation]]:
    ops = [item for item in items if isinstance(item, Operation)]
    count = len(items) - len(ops)
    if any(isinstance(item, Operation) for item in items[:count]):
        raise ValueError(f"The {role} must return its tensors first, and then its operations.")
    try:
        return [convert(item) for item in items[:count]], ops
    except (TypeError, ValueError) as error:
        raise ValueError(f"The {role} must return tensors or operations. {error}") from None


class Results(NamedTuple):
    """What a computation returned. `structure` is None unless that was nested."""

    tensors: list[Tensor]
    ops: list[Operation]
    structure: object = None

    @classmethod
    def of(cls, returned: object) -> Results:
        items = returned if isinstance(returned, Sequence) else [returned]
        if not any(isinstance(item, Sequence | Mapping) for item in items):
            return cls(*tensors_then_ops([] if returned is None else items, "computation"))
        leaves = nest.flatten(returned)
        if ops := [leaf.name for leaf in leaves if isinstance(leaf, Operation)]:
            raise ValueError(
                f"The computation returns the operation '{ops[0]}' in a nested structure. Return "
                "a flat list, or make a tensor wait for it with tf.control_dependencies."
            )
        return cls(*tensors_then_ops(leaves, "computation"), returned)

    def arranged(self, tensors: list[Tensor]) -> object:
        return tensors if self.structure is None else nest.pack_sequence_as(self.structure, tensors)
