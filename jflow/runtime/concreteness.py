"""Which values a trace can know, and which it must.

A shape, an axis or a `k` must be concrete. If it follows from constants and shapes it is computed
in NumPy while tracing. Otherwise an earlier stage computes it, and it becomes part of the key
under which the program is kept.
"""

from __future__ import annotations

import enum
from collections.abc import Collection, Sequence

from jflow.graph import shape_rules
from jflow.graph.tensor import Tensor
from jflow.runtime.steps import KernelStep, Step


class Origin(enum.IntEnum):
    """What a tensor's value follows from."""

    CONSTANTS = 1
    SHAPES = 2
    SHAPES_AND_SCALARS = 3
    DATA = 4


class Origins:
    """The origin of each tensor of a plan, learnt as its steps are made."""

    def __init__(self, fed: Collection[Tensor]) -> None:
        self._found = dict.fromkeys(fed, Origin.DATA)
        self._fed = fed

    def __getitem__(self, tensor: Tensor) -> Origin:
        return self._found.get(
            tensor, Origin.CONSTANTS if tensor.op.type == "Const" else Origin.DATA
        )

    def share(self, tensor: Tensor, source: Tensor) -> None:
        self._found.setdefault(tensor, self[source])

    def learn(self, step: KernelStep) -> Origin:
        origin = self._of(step)
        for tensor in step.op.outputs:
            self._found.setdefault(tensor, origin)
        return origin

    def _of(self, step: KernelStep) -> Origin:
        op = step.op
        if step.shape_only:
            return Origin.SHAPES
        if not step.pure:
            return Origin.DATA
        origins = [self[tensor] for tensor in op.inputs]
        if Origin.DATA not in origins:
            return max(origins, default=Origin.CONSTANTS)
        # Cutting at `[tf.shape(x)[0], n]` would split the step where x is computed, and cutting
        # inside a loop would keep it from compiling. So the key is `n`, and not what follows.
        if op._region is None and set(origins) <= {Origin.CONSTANTS, Origin.DATA}:
            return Origin.DATA
        data = [tensor for tensor, origin in zip(op.inputs, origins) if origin is Origin.DATA]
        is_shape = op.type in ("Pack", "ConcatV2")
        if all(t.dtype.is_integer and (is_shape or _may_be_scalar(t)) for t in data):
            return Origin.SHAPES_AND_SCALARS
        return Origin.DATA

    def is_flag(self, selector: Tensor) -> bool:
        """Say whether a conditional is chosen by a feed, such as `is_training`, or by shapes."""
        while selector not in self._fed and selector.op.type in _RELAYS:
            selector = selector.op.inputs[0]
        return selector in self._fed or self[selector] <= Origin.SHAPES


_RELAYS = ("Identity", "Squeeze", "Cast", "LogicalNot", "PlaceholderWithDefault")


def _may_be_scalar(tensor: Tensor) -> bool:
    return tensor._shape is None or shape_rules.size(tensor._shape) == 1


def spread_demand(steps: Sequence[Step], foldable: Collection[Step]) -> set[int]:
    """Mark the `foldable` steps whose results must be concrete, and return all such slots."""
    demanded: set[int] = set()
    for step in reversed(steps):
        if step.shape_only and step.host:
            continue  # Strings cannot enter a program, even to be measured.
        if step.folds or (step in foldable and not demanded.isdisjoint(step.outputs)):
            step.folds, step.host = True, None
            step.concrete = () if step.shape_only else step.operands
        if not step.host:
            demanded.update(step.concrete)
    return demanded
