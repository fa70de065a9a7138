"""Making XLA compute a tensor only once, where it may be compared with one of its own elements.

XLA repeats cheap arithmetic in each kernel that needs it, and may round `a * b + c` once in one
and twice in another. Then no element of `x` equals its maximum, and the gradient is lost.
"""

from __future__ import annotations

from collections.abc import Collection

from jflow._src.graph.context import Array, Context, is_concrete
from jflow._src.graph.operation import Operation
from jflow._src.graph.tensor import Tensor

_SELECTING = {
    *("Equal", "NotEqual", "Max", "Min", "NthElement", "TopK", "TopKV2"),
    *("SegmentMax", "SegmentMin", "UnsortedSegmentMax", "UnsortedSegmentMin"),
}


def compared(ops: Collection[Operation], aliases: Collection[str]) -> set[Tensor]:
    """Find the float tensors that `ops` select from or test for equality.

    An op among `aliases` only passes a value on.
    """
    found = set()
    for op in ops:
        for tensor in op.inputs[:2] if op.type in _SELECTING else ():
            while tensor.op.type in aliases:
                tensor = tensor.op.inputs[0]
            if tensor.dtype.is_floating:
                found.add(tensor)
    return found


def settled(cx: Context, x: Array) -> Array:
    if is_concrete(x) or x.shape is None:
        return x
    if cx.platform == "cpu":
        # There XLA removes barriers before it fuses, but it never repeats a division.
        return x / cx.xp.where(cx.xp.isnan(x), x, 1)
    from jax import lax

    return lax.optimization_barrier(x)
