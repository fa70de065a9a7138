"""The ops that consume a dataset: iterators, reductions and optionals."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from jflow.data import places
from jflow.data.blocks import Element, boxed
from jflow.data.kernels.calls import Call
from jflow.data.position import Position
from jflow.data.streams import Cursor
from jflow.graph import errors, shape_rules
from jflow.graph.context import Array, Context, kept
from jflow.graph.operation import Operation
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.shape_rules import Shape

_ITERATORS = ("Iterator", "IteratorV2", "OneShotIterator")

no_gradient("IteratorGetNext", "IteratorGetNextSync", "ReduceDataset", "DatasetToSingleElement")
no_gradient("OptionalGetValue")


_consumer = functools.partial(
    kernel, shape=shape_rules.scalar, host=True, stateful=True, ignores=["output_shapes"]
)


def _components(*_: Any, output_shapes: tuple[Shape, ...]) -> list[Shape]:
    return list(output_shapes)


def _lent(element: Element) -> list[Array]:
    """Make views, which tell the runtime that a source or a cache may still own the arrays."""
    return [np.asarray(part).view() for part in element]


@_consumer(*_ITERATORS)
def _iterator(cx: Context, *, op: Operation) -> Array:
    return boxed(cx.resource(op, lambda: Position(op)))


class _AnonymousPosition(Position):
    """Belongs to one run of its op, so its threads and files end with its last use."""

    def __del__(self) -> None:
        self.release()


@_consumer("AnonymousIterator")
def _anonymous_iterator(cx: Context, *, op: Operation) -> Array:
    return boxed(_AnonymousPosition(op))


@_consumer("AnonymousIteratorV2", shape=lambda **_: [(), ()])
def _anonymous_iterator_and_deleter(cx: Context, *, op: Operation) -> list[Array]:
    return [_anonymous_iterator(cx, op=op), boxed(None)]


@_consumer("DeleteIterator")
def _delete_iterator(cx: Context, iterator: Array, deleter: Array) -> None:
    iterator.item().release()


@_consumer("MakeIterator")
def _make_iterator(cx: Context, dataset: Array, iterator: Array) -> None:
    iterator.item().start(dataset.item())


@_consumer("SerializeIterator", may_wait=True)
def _serialize(cx: Context, iterator: Array) -> Array:
    return boxed(iterator.item().save(cx))


@_consumer("DeserializeIterator", may_wait=True)
def _deserialize(cx: Context, iterator: Array, serialized: Array) -> None:
    iterator.item().restore(cx, None if serialized.ndim else serialized.item())


@_consumer(
    "IteratorGetNext", "IteratorGetNextSync", shape=_components, may_wait=True, dequeues=True
)
def _get_next(cx: Context, iterator: Array, *, op: Operation) -> list[Array]:
    if cx.peeks is not None:
        cx.peeks[op] = iterator.item().peek
    if (element := iterator.item().next(cx)) is None:
        raise errors.OutOfRangeError(None, None, "has no more elements: End of sequence")
    return _lent(element)


@_consumer("IteratorToStringHandle")
def _to_string_handle(cx: Context, iterator: Array) -> Array:
    return boxed(iterator.item().op.name.encode())


@_consumer("IteratorFromStringHandle", "IteratorFromStringHandleV2")
def _from_string_handle(cx: Context, handle: Array, *, op: Operation) -> Array:
    found = None if handle.ndim else op.graph._ops.get(handle.item().decode(errors="replace"))
    if found is None or found.type not in _ITERATORS:
        raise errors.invalid(
            f"cannot find an iterator for the handle {handle.tolist()!r}.\n"
            "Feed the value of session.run(iterator.string_handle())."
        )
    types, shapes = (found._attrs[name] for name in ("output_types", "output_shapes"))
    fits = all(map(shape_rules.compatible, shapes, op._attrs["output_shapes"]))
    if not fits or op._attrs["output_types"] not in ((), types):
        raise errors.invalid(f"does not have the types and shapes of the iterator '{found.name}'.")
    return _iterator(cx, op=found)


def start_of(op: Operation) -> places.Place:
    """Make the place of an op that reads a dataset. TensorFlow copies none for its readers."""
    return places.root(op.name)._replace(home=())


@contextlib.contextmanager
def opened(dataset: Array, place: places.Place) -> Iterator[Cursor]:
    with contextlib.closing(dataset.item().open(place)) as cursor:
        yield cursor


@_consumer("ReduceDataset", shape=_components, may_wait=True)
def _reduce(
    cx: Context, dataset: Array, state: list[Array], captured: list[Array], *, op: Operation
) -> list[Array]:
    place = start_of(op)
    call = Call(cx, op, "f", captured).at(place)
    with opened(dataset, place) as cursor:
        while (element := cursor.next(cx)) is not None:
            state = call(cx, [*state, *element])
    return _lent(state)


@_consumer("DatasetToSingleElement", shape=_components, may_wait=True)
def _single_element(cx: Context, dataset: Array, *, op: Operation) -> list[Array]:
    with opened(dataset, start_of(op)) as cursor:
        if (element := cursor.next(cx)) is None:
            raise errors.invalid("needs one element, but the dataset was empty.")
        if cursor.next(cx) is not None:
            raise errors.invalid("needs one element, but the dataset had more. Use take(1).")
    return _lent(element)


@_consumer("DatasetCardinality")
def _cardinality(cx: Context, dataset: Array) -> Array:
    return np.int64(dataset.item().cardinality)


@_consumer("IteratorGetNextAsOptional", may_wait=True, dequeues=True)
def _get_next_as_optional(cx: Context, iterator: Array) -> Array:
    return boxed(iterator.item().next(cx))


@_consumer("OptionalFromValue", "OptionalNone")
def _optional(cx: Context, components: list[Array] | None = None) -> Array:
    return boxed(components and list(map(kept, components)))


@_consumer("OptionalHasValue")
def _has_value(cx: Context, optional: Array) -> Array:
    return np.bool_(optional.item() is not None)


@_consumer("OptionalGetValue", shape=_components)
def _get_value(cx: Context, optional: Array) -> list[Array]:
    if optional.item() is None:
        raise errors.invalid("was given an optional without a value.\nTest has_value() first.")
    return _lent(optional.item())
