"""What a queue's elements look like, and how tensors become elements and elements batches."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from jflow.graph import errors
from jflow.graph.context import Array, kept
from jflow.graph.dtypes import DType, int64
from jflow.graph.operation import Operation
from jflow.graph.shape_rules import Shape, compatible, is_known, show
from jflow.ops.queues.orders import Element
from jflow.platform import aligned


def boxed(item: Any) -> np.ndarray:
    """Make a scalar tensor of bytes or of a resource."""
    box = np.empty((), object)
    box[()] = item
    return box


@dataclasses.dataclass(frozen=True)
class Layout:
    """The components of a queue. `shapes` is empty if elements may have any."""

    dtypes: tuple[DType, ...]
    shapes: tuple[Shape, ...]

    @classmethod
    def of(cls, queue: Operation) -> Layout:
        dtypes, shapes = tuple(queue._attrs["component_types"]), tuple(queue._attrs["shapes"])
        if queue.type in ("PriorityQueue", "PriorityQueueV2"):
            return cls((int64, *dtypes), shapes and ((), *shapes))
        return cls(dtypes, shapes)

    @property
    def is_uniform(self) -> bool:
        return bool(self.shapes) and all(map(is_known, self.shapes))

    def check_dtypes(self, dtypes: Sequence[DType]) -> None:
        if tuple(dtypes) != self.dtypes:
            given, held = (", ".join(t.name for t in types) for types in (dtypes, self.dtypes))
            raise errors.invalid(f"is for elements of ({given}), but its queue holds ({held}).")

    def _check_shapes(self, shapes: Sequence[Shape]) -> None:
        for index, (shape, wanted) in enumerate(zip(shapes, self.shapes)):
            if shape != wanted and not compatible(shape, wanted):
                raise errors.invalid(
                    f"has shape {show(shape)} in component {index}, where its queue holds "
                    f"{show(wanted)}.\nResize each element, or pad with dynamic_pad=True."
                )

    def element(self, values: Sequence[Array]) -> Element:
        self._check_shapes([value.shape for value in values])
        return tuple([kept(value) if value.ndim else value[()] for value in values])

    def elements(self, batch: Sequence[Array]) -> list[Element]:
        """Split tensors along their first axis."""
        if len({values.shape[:1] for values in batch}) != 1 or not batch[0].ndim:
            listed = ", ".join(show(values.shape) for values in batch)
            raise errors.invalid(f"needs components with the same first size, but got {listed}.")
        self._check_shapes([values.shape[1:] for values in batch])
        # Each row is a copy, since a view would keep its whole batch in memory.
        return list(zip(*(map(np.ndarray.copy, rows) if rows.ndim > 1 else rows for rows in batch)))

    def tensors(self, element: Element) -> list[Array]:
        return [
            v if isinstance(v, np.ndarray) or t._numpy.kind != "O" else boxed(v)
            for v, t in zip(element, self.dtypes)
        ]

    def batch(self, elements: Sequence[Element]) -> list[Array]:
        """Stack elements, padding each unknown size to the largest."""
        columns = zip(*elements) if elements else [()] * len(self.dtypes)
        return list(map(_stack, columns, self.dtypes, self.shapes))


def _stack(values: Sequence[Any], dtype: DType, shape: Shape) -> np.ndarray:
    if values and None not in shape:
        return aligned.stack(values, dtype._numpy)
    largest = [
        max((value.shape[axis] for value in values), default=size or 0)
        for axis, size in enumerate(shape)
    ]
    batch = np.full((len(values), *largest), b"" if dtype.name == "string" else 0, dtype._numpy)
    for row, value in zip(batch, values):
        row[tuple(map(slice, value.shape))] = value
    return batch
