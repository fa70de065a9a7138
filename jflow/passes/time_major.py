"""Keeping a time-major batch split while a reshape merges its time and batch, or parts them again.

No sharding describes the merged rows, so XLA would gather them all, and every device would do all
the work that follows. A batch is recognised by its size. A wrong guess changes no result.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, Self

from jflow.graph.context import Array, Context, is_concrete
from jflow.graph.shape_rules import Shape, is_known
from jflow.ir.blocks import Block, Node
from jflow.ir.primitives import DATA, SHARD, primitive
from jflow.ir.values import Kind
from jflow.passes.target import Target

if TYPE_CHECKING:
    from jflow.backends.xla.tracing import Trace


class Batch(NamedTuple):
    """The sizes of the dimensions on which inputs are split, and the shapes of the variables."""

    sizes: frozenset[int]
    variables: frozenset[Shape]
    replicas: int

    @classmethod
    def of(cls, block: Block, target: Target, replicas: int) -> Self:
        split = {value: shape[0] for value, shape in zip(block.parameters, target.shapes) if shape}
        for node in block.nodes:
            if node.op.definition is SHARD and (shape := node.inputs[0].shape):
                marked = zip(shape, node.op.attrs["axes"])
                split.update((node.inputs[0], size) for size, names in marked if DATA in names)
        sizes = (size for size in split.values() if replicas > 1 and size and size % replicas == 0)
        return cls(frozenset(sizes), frozenset(each.shape for each in block.reads), replicas)

    def may_be_reshaped(self, node: Node) -> bool:
        if node.op.type != "Reshape" or not self.sizes:
            return False
        x, y = node.inputs[0], node.outputs[0]
        if x.kind is not Kind.NUMBERS or x.dtype.kind in "biu":
            return False
        # A value that comes from a loop has no shape until it is traced.
        if not (is_known(x.shape) and is_known(y.shape)):
            return True
        return self.axes(x.shape, y.shape) is not None

    def axes(self, before: tuple[int, ...], after: tuple[int, ...]) -> tuple[int, int] | None:
        """Give the axis to split on each side of a reshape, if one side is time-major."""
        return (
            (1, 0)
            if self._merges(before, after)
            else (0, 1)
            if self._merges(after, before)
            else None
        )

    def _merges(self, shape: tuple[int, ...], flat: tuple[int, ...]) -> bool:
        if len(shape) < 3 or len(flat) < 2 or shape[1] not in self.sizes or shape in self.variables:
            return False
        if shape[0] == 1 or any(shape[0] % size == 0 for size in self.sizes):
            return False
        keeps_depth = flat[-1] == shape[-1] and shape[-1] % self.replicas == 0
        return keeps_depth and flat[0] % (shape[0] * shape[1]) == 0


def _keep_split(cx: Trace, reshaped: Array, x: Array, *, batch: Batch) -> list[Array]:
    if is_concrete(x) or not x.size or (axes := batch.axes(x.shape, reshaped.shape)) is None:
        return [reshaped]

    def split(y: Array, axis: int) -> Array:
        return cx.constrain(y, [(DATA,) if at == axis % y.ndim else None for at in range(y.ndim)])

    by_depth = split(split(x, axes[0]), -1)
    return [split(split(by_depth.reshape(reshaped.shape), -1), axes[1])]


@primitive("KeepSplit", lowerings={"xla": _keep_split})
def KEEP_SPLIT(cx: Context, reshaped: Array, x: Array) -> list[Array]:
    """Reshape `x` while it is split by depth, which takes an all-to-all before and one after."""
    return [reshaped]
