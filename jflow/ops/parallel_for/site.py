"""`Site`: one op of a loop's body, while it is being built again for all trips."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Sequence

import numpy as np

from jflow.graph import dtypes, raw, static
from jflow.graph.conversion import constant, convert
from jflow.graph.operation import Operation
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays.measuring import as_type, sizes

Size = int | Tensor
Results = Sequence[Tensor] | Operation


@dataclasses.dataclass
class Site:
    """An op and its new inputs. Those that `vary` have a first axis over the `trips`."""

    op: Operation
    inputs: list[Tensor]
    vary: list[bool]
    trips: Size

    def rank(self, place: int = 0) -> int:
        """Give the rank that an input has on one trip."""
        return len(self.op.inputs[place]._shape or ())

    def sizes(self, place: int = 0) -> list[Size]:
        """Give the sizes that an input has on one trip."""
        return sizes(self.inputs[place])[self.vary[place] :]

    def stacked(self, place: int) -> Tensor:
        """Give an input an axis over the trips, whether or not it varies."""
        return self.inputs[place] if self.vary[place] else for_each(self.inputs[place], self.trips)

    def aligned(self, place: int, rank: int) -> Tensor:
        """Give an input a form that broadcasts with stacks whose rows have this rank."""
        missing = rank - self.rank(place)
        if not (self.vary[place] and missing):
            return self.inputs[place]
        return reshaped(self.inputs[place], [self.trips, *[1] * missing, *self.sizes(place)])

    def call(self, *inputs: TensorLike, **changes: object) -> Results:
        """Build the op on other inputs. Those that are left out stay as they are."""
        given = [*map(convert, inputs), *self.inputs[len(inputs) :]]
        signature = self.op._signature
        kept = (name for name in signature.attributes if name not in signature.inferred)
        attrs = {name: self.op._attrs[name] for name in kept} | changes
        made = raw.build_op(self.op.type, *self.op._arguments(given), name=None, **attrs)
        return made.outputs or made


@dataclasses.dataclass(frozen=True)
class Rule:
    """How to vectorize an op. `varying` has the inputs that may vary, and None allows all."""

    apply: Callable[[Site], Results]
    varying: Collection[int] | None = (0,)
    when: Callable[[Operation], bool] = lambda op: True


def vector(items: Sequence[Size]) -> Tensor:
    return convert(list(items)) if items else constant([], dtypes.int32)


def reshaped(x: Tensor, items: Sequence[Size]) -> Tensor:
    return raw.Reshape(x, vector(items))


def prefixed(first: Size, items: Tensor) -> Tensor:
    """Put a number before a vector, of its dtype."""
    known = static.constant_value(items)
    if known is not None and isinstance(first, int):
        return constant(np.insert(known, 0, first), items.dtype)
    return raw.ConcatV2([as_type(convert([first]), items.dtype), items], 0)


def shifted(axes: Tensor) -> Tensor:
    """Move axes past the one over the trips. Those that count from the end need no change."""
    if (known := static.constant_value(axes)) is not None:
        return constant(known + (known >= 0), axes.dtype)
    return axes + as_type(axes >= 0, axes.dtype)


def for_each(x: Tensor, trips: Size) -> Tensor:
    """Repeat a value that all trips share."""
    return raw.BroadcastTo(x, prefixed(trips, raw.Shape(x)))


def moved(x: Tensor, source: int, target: int) -> Tensor:
    """Move one axis, and keep the order of the others."""
    order = [axis for axis in range(len(x._shape or ())) if axis != source]
    order.insert(target, source)
    return x if source == target else raw.Transpose(x, order)
