"""`while` and `for`, in Python or in the graph."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol, cast

from jflow.autograph import state as states
from jflow.autograph.conditionals import Block, if_expression, not_, truth
from jflow.autograph.state import UNDEFINED, State, Symbol, is_staged, message
from jflow.autograph.syntax import RESULT
from jflow.graph import nest, raw, registry, shape_rules, static
from jflow.graph.conversion import constant, convert
from jflow.graph.defaults import get_default_graph
from jflow.graph.eager import executing_eagerly, graph_mode, is_symbolic
from jflow.graph.errors import OperatorNotAllowedInGraphError
from jflow.graph.regions import Loop
from jflow.graph.shape_rules import Shape, show
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.control import carried
from jflow.ops.control.loops import while_loop
from jflow.ops.control.tensor_array import TensorArray


class Element(Protocol):
    """`tf.data`'s optional element."""

    def has_value(self) -> Tensor: ...

    def get_value(self) -> object: ...


class Elements(Protocol):
    """A dataset or an iterator."""

    def _element_reader(self) -> Callable[[], Element]:
        """Start a pass, and give the function that builds the op to take its next element."""


class _Cursor(NamedTuple):
    """A loop's own variable: its first value, whether to go on, and the trip that advances it."""

    first: object
    goes_on: Callable[..., object]
    advance: Callable[..., object]


def while_statement(test: Block, body: Block, state: State) -> None:
    symbols = state()
    before = [symbol.get() for symbol in symbols if symbol.is_kept]
    if executing_eagerly():
        goes_on, ops = test(), []
    else:
        with get_default_graph()._recording() as ops:
            goes_on = test()
    if not is_staged(goes_on):
        while goes_on:
            body()
            goes_on = _in_python(test(), "Make the condition a tensor before the first trip too.")
        return

    def tested_after(_: Tensor) -> Tensor:
        body()
        return truth(test())

    def untested(flag: Tensor) -> Tensor:
        body()
        return flag

    after = [symbol.get() for symbol in symbols if symbol.is_kept]
    has_effects = any(registry.is_stateful(op) and op._owner is None for op in ops)
    with graph_mode():
        if has_effects or any(old is not new for old, new in zip(before, after)):
            # The test that has been built counts, so the loop must not start with another.
            cursor = _Cursor(truth(goes_on), lambda flag: flag, tested_after)
        else:
            cursor = _Cursor(True, lambda _: test(), untested)
        _stage(cursor, symbols)


def _in_python(condition: object, fix: str) -> object:
    if is_staged(condition):
        fault = "This loop started in Python, but whether it goes on now depends on a tensor."
        raise OperatorNotAllowedInGraphError(message(fault, fix))
    return condition


def for_statement(
    iterable: object, body: Callable[[object], None], stop: Block | None, state: State
) -> None:
    is_dataset = hasattr(type(iterable), "_element_reader") and not executing_eagerly()
    if not (is_dataset or is_staged(iterable)):
        for element in cast(Iterable[object], iterable):
            body(element)
            if stop and _in_python(stop(), "Loop over a tensor, such as a tf.range."):
                break
        return
    with graph_mode():
        if is_dataset:
            cursor = _over_elements(cast(Elements, iterable), body, stop)
        elif is_symbolic(tensor := convert(iterable)) and tensor.op.type == "Range":
            cursor = _over_range(tensor.op.inputs, body)
        else:
            cursor = _over_rows(tensor, body)
        if stop:
            has_more = cursor.goes_on
            cursor = cursor._replace(goes_on=lambda at: raw.LogicalAnd(has_more(at), not_(stop())))
        _stage(cursor, state(), relaxes_shapes=is_dataset)


def _over_range(bounds: Iterable[TensorLike], body: Callable[[object], None]) -> _Cursor:
    start, limit, delta = map(convert, bounds)
    step = static.constant_value(delta)

    def goes_on(number: Tensor) -> Tensor:
        if step is None or step == 0:
            return ((delta > 0) & (number < limit)) | ((delta < 0) & (number > limit))
        return number < limit if step > 0 else number > limit

    def advance(number: Tensor) -> Tensor:
        body(number)
        return number + delta

    return _Cursor(start, goes_on, advance)


def _over_rows(tensor: Tensor, body: Callable[[object], None]) -> _Cursor:
    count = length(tensor)
    # The gradient of a slice would be as large as the whole tensor on every trip.
    rows = TensorArray(tensor.dtype.base_dtype, count).unstack(tensor)
    return _over_range([0, count, 1], lambda index: body(rows.read(index)))


def length(tensor: Tensor) -> int | Tensor:
    if tensor._shape == ():
        fault = f"len() and `for` need a tensor with an axis, but '{tensor.name}' is a scalar."
        raise ValueError(message(fault, "To count up to it, loop over tf.range of it."))
    size = tensor._shape[0] if tensor._shape else None
    return raw.Shape(tensor)[0] if size is None else size


def _over_elements(source: Elements, body: Callable[[object], None], stop: Block | None) -> _Cursor:
    take = source._element_reader()

    def advance(element: Element) -> object:
        body(element.get_value())
        # After a `break`, an iterator keeps its next element for whoever asks.
        return if_expression(stop and stop(), lambda: element, take)

    return _Cursor(take(), lambda element: element.has_value(), advance)


def _stage(cursor: _Cursor, symbols: Sequence[Symbol], relaxes_shapes: bool = False) -> None:
    if missing := tuple(s.name for s in symbols if s.is_needed and s.get() is UNDEFINED):
        fault = f"The following symbols must be defined before the loop: {missing}."
        raise ValueError(message(fault, "Give them values, since the loop may make no trip."))
    kept = [symbol for symbol in symbols if symbol.is_kept and symbol.get() is not UNDEFINED]
    variables = _Variables(kept, cursor.first, relaxes_shapes)

    def test(*tensors: Tensor) -> Tensor:
        return truth(cursor.goes_on(variables.assign(tensors)))

    def trip(*tensors: Tensor) -> list[Tensor]:
        nexts = variables.nexts(cursor.advance(variables.assign(tensors)))
        if variables.shapes is shapes:
            return nexts
        # This trace assumed sizes that turn out to change, so it must never run.
        cast(Loop, get_default_graph()._scopes.region).predicate = constant(False)
        return list(tensors)

    shapes = None
    while variables.shapes is not shapes:
        shapes = variables.shapes
        invariants = list(map(TensorShape, shapes))
        lasts = while_loop(test, trip, variables.firsts, invariants, return_same_structure=True)
    variables.finish(nest.flatten(lasts))


class _Variables:
    """A loop's state, after its cursor, as a flat list of tensors.

    A leaf that cannot be a tensor is not carried, and so has to stay the same object.
    """

    def __init__(self, symbols: Sequence[Symbol], cursor: object, relaxes_shapes: bool) -> None:
        self._symbols, self._relaxes_shapes = symbols, relaxes_shapes
        self._names = ["", *(symbol.name for symbol in symbols)]
        # A copy, since the body may change a list in place.
        self._values = nest.map_structure(lambda x: x, [cursor, *(s.get() for s in symbols)])
        self._leaves = self._lasts = [states.as_carried(x) for x in nest.flatten(self._values)]
        self.firsts = [tensor for leaf in self._leaves for tensor in states.tensors_of(leaf)]
        self.shapes: list[Shape] = [tensor._shape for tensor in self.firsts]

    def assign(self, tensors: Sequence[Tensor]) -> object:
        """Give the symbols these values, and return the cursor's."""
        remaining = iter(tensors)
        leaves = [
            value if leaf is UNDEFINED else carried.rebuild(leaf, [leaf], remaining)
            for value, leaf in zip(nest.flatten(self._values), self._leaves)
        ]
        cursor, *values = nest.pack_sequence_as(self._values, leaves)
        states.assign(self._symbols, values)
        return cursor

    def finish(self, tensors: Sequence[Tensor]) -> None:
        # A TensorArray has learnt its elements' shape by the end of the body.
        self._leaves = self._lasts
        self.assign(tensors)

    def nexts(self, cursor: object) -> list[Tensor]:
        """Check the symbols after a trip, and give their tensors."""
        values = [cursor, *(symbol.get() for symbol in self._symbols)]
        firsts, names, self._lasts = iter(self._leaves), [], []
        for name, before, after in zip(self._names, self._values, values):
            _check_structure(name, before, after)
            for old, new in zip(nest.flatten(before), nest.flatten(after)):
                self._lasts.append(leaf := _next_leaf(name, next(firsts), old, new))
                names += [name] * len(states.tensors_of(leaf))
        tensors = [tensor for leaf in self._lasts for tensor in states.tensors_of(leaf)]
        relaxed = [shape_rules.relax(shape, x._shape) for shape, x in zip(self.shapes, tensors)]
        for name, shape, wider, tensor in zip(names, self.shapes, relaxed, tensors):
            if wider != shape and not self._relaxes_shapes:
                fault = (
                    f'"{name}" has shape {show(shape)} before the loop, but shape '
                    f"{show(tensor._shape)} after one iteration."
                )
                fix = "Collect values in a tf.TensorArray, or call set_shape if the shape is kept."
                raise ValueError(message(fault, fix))
        if relaxed != self.shapes:
            self.shapes = relaxed
        return tensors


def _check_structure(name: str, before: object, after: object) -> None:
    if name == RESULT and before is None and after is not None:
        fault = "A value cannot be returned from within a loop that depends on a tensor."
        raise ValueError(message(fault, "Assign it to a variable, and break."))
    try:
        nest.assert_same_structure(before, after)
    except (TypeError, ValueError) as error:
        fault = f'"{name}" does not have the same nested structure after one iteration.'
        raise TypeError(message(fault, str(error))) from None


def _next_leaf(name: str, first: object, old: object, new: object) -> object:
    if first is UNDEFINED and new is old:
        return UNDEFINED
    if first is UNDEFINED or (leaf := states.as_carried(new)) is UNDEFINED:
        fault = f'"{name}" is {old!r:.80} before the loop, and {new!r:.80} after one iteration.'
        raise ValueError(message(fault, "What a loop of the graph changes has to be a tensor."))
    if (before := carried.kind_of(first)) != (after := carried.kind_of(leaf)):
        fault = f'"{name}" is {before} before the loop, but {after} after one iteration.'
        raise TypeError(
            message(fault, "It must stay the same. Start from another, or use tf.cast.")
        )
    return leaf
