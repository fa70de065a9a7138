"""What a dataset is while a session runs: a `Source`, which opens a `Stream` for each pass.

A consumer asks a stream for up to `count` elements, and so promises that TensorFlow would compute
that many before anything else could be observed. `batch(100)` asks for 100. Only over a *pure*
source, which calls no Python and reads no state, may a consumer ask for more than it needs.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from jflow.data import places
from jflow.data.blocks import END, Block, Element, boxed
from jflow.graph import errors, registry, shape_rules
from jflow.graph.context import Array, Context, is_concrete, kept
from jflow.graph.operation import Operation
from jflow.graph.shape_rules import Shape
from jflow.graph.signatures import Argument
from jflow.ir.evaluator import blamed

AUTOTUNE = -1
INFINITE_CARDINALITY = -1
UNKNOWN_CARDINALITY = -2

MAX_BLOCK = 256
"""The most elements to ask for at once, unless a batch needs more."""

READ_AHEAD_BYTES = 1 << 20

INTERRUPTIONS = (errors.CancelledError, errors.DeadlineExceededError)
"""Errors that belong to a run, and not to an element."""

State = dict[str, Any]
"""The position of a stream and of all that it reads."""

_VECTOR_INPUTS = ("filenames", "patterns", "row_shape", "select_cols", "indices", "dense_shape")


class Stream:
    """One pass over a dataset.

    Attributes:
      input: the cursor that it reads, if it has just one.
      saved: the attributes, without their underscores, that hold its position. These names and
        that of the class are part of the stored format, whose types `saving.py` lists.
    """

    input: Any = None
    saved: tuple[str, ...] = ()

    def read(self, cx: Context, count: int) -> Block:
        """Return at least one element, and compute no more than `count`; give none at the end.

        An error stands for the very next element, and reading may go on after it.
        """
        element = self.next(cx)
        return END if element is None else Block.of([element])

    def next(self, cx: Context) -> Element | None:
        """Take the place of `read` in a stream that makes one element at a time."""
        raise NotImplementedError

    def peek(self) -> Block | Exception | None:
        """Give the start of what `read` will, if that is ready."""
        return None

    def cursors(self) -> Sequence[Cursor]:
        """List all that it is reading."""
        return () if self.input is None else [self.input]

    def close(self) -> None:
        """Stop threads and close files, here and upstream."""
        for cursor in self.cursors():
            cursor.close()

    def paused(self, cx: Context) -> contextlib.AbstractContextManager[None]:
        """Keep its own thread, if it has one, from reading."""
        return contextlib.nullcontext()

    def save(self) -> State:
        """Describe the position here and upstream, in values that reading may change."""
        state = {name: getattr(self, f"_{name}") for name in self.saved}
        return state | {"stage": type(self).__name__, "inputs": [c.save() for c in self.cursors()]}

    def restore(self, cx: Context, state: State) -> None:
        """Move a stream that has not been read to a saved position."""
        if state["stage"] != type(self).__name__:
            raise other_pipeline(f"a stage {state['stage']} in place of {type(self).__name__}")
        for name in self.saved:
            setattr(self, f"_{name}", state[name])
        self.resume(cx, state)
        if len(state["inputs"]) != len(self.cursors()):
            raise other_pipeline(f"{len(state['inputs'])} inputs to {state['stage']}")
        for cursor, inner in zip(self.cursors(), state["inputs"]):
            cursor.restore(cx, inner)

    def resume(self, cx: Context, state: State) -> None:
        """Restore what is not in `saved`, and open again the inputs that were open."""


def other_pipeline(difference: str) -> errors.OpError:
    problem = (
        f"cannot restore the position of a different pipeline, which had {difference}.\n"
        "Build the dataset as it was, or restore without the iterator."
    )
    return errors.NotFoundError(None, None, problem)


@dataclasses.dataclass
class Source:
    """The value of a dataset's variant tensor.

    Attributes:
      arguments: the inputs of its op, in a flat list.
      memory: what its passes share and a position must hold, as a cache or seeds that were drawn.
    """

    stream: Callable[[], Stream]
    cardinality: int = UNKNOWN_CARDINALITY
    pure: bool = True
    op: Any = None
    arguments: Sequence[object] = ()
    memory: list[Any] | None = None

    def open(self, place: places.Place | None = None) -> Cursor:
        """Start a pass. A stream that opens its only input as it is made need not give `place`."""
        return Cursor(
            self.stream() if place is None else place.call(self.stream), self.pure, self.op
        )

    def stages(self) -> list[Source]:
        """List it and all the datasets that it takes or captures."""
        found, seen = [self], {id(self)}
        for source in found:
            for other in sources_among(source.arguments):
                if id(other) not in seen:
                    seen.add(id(other))
                    found.append(other)
        return found

    def memories(self) -> list[list[Any]]:
        found = (source.memory for source in self.stages() if source.memory is not None)
        return list({id(memory): memory for memory in found}.values())

    def recall(self, saved: Sequence[list[Any]]) -> None:
        """Restore the `memories`, before it is opened."""
        if len(memories := self.memories()) != len(saved):
            raise other_pipeline(f"{len(saved)} shuffles and caches in place of {len(memories)}")
        for memory, values in zip(memories, saved):
            memory[:] = values


def sources_among(values: Iterable[object]) -> Iterator[Source]:
    """Find the datasets among the inputs of an op, also those that are still in their tensors."""
    for value in values:
        if isinstance(value, np.ndarray) and value.dtype.hasobject and not value.ndim:
            value = value.item()
        if isinstance(value, Source):
            yield value


class Cursor:
    """A consumer's side of a stream, with what has been read and not yet taken."""

    def __init__(self, stream: Stream, pure: bool, op: Operation | None = None) -> None:
        self.pure = pure
        self._stream: Stream | None = stream
        self._op = op
        self._held: list[Block | Exception] = []
        self._stride, self._is_growing = 1, pure

    def read(self, cx: Context, count: int) -> Block:
        """Return at most `count` elements. A pure stream is read in growing strides."""
        if self._held:
            block = self._held.pop()
            if isinstance(block, Exception):
                raise block
        else:
            block = self._fetch(cx, count)
        if block.size > count:
            self._held.append(block[count:])
            return block[:count]
        return block

    @property
    def ready(self) -> int:
        """How many elements the next read can give without computing anything."""
        return self._held[-1].size if self._held and isinstance(self._held[-1], Block) else 0

    def _fetch(self, cx: Context, count: int) -> Block:
        if (stream := self._stream) is None:
            return END
        cx.check_cancelled()
        try:
            block = stream.read(cx, max(count, self._stride))
        except errors.OpError as error:
            if self._op is None or isinstance(error, INTERRUPTIONS):
                raise
            raise blamed(error, self._op) from error.__cause__
        if not block.size:
            self.close()
        elif self._is_growing and (block.size > 1 or self._stride == 1):
            self._is_growing = 2 * self._stride * block.element_bytes() <= READ_AHEAD_BYTES
            self._stride = min(self._stride << self._is_growing, MAX_BLOCK)
            self._is_growing &= self._stride < MAX_BLOCK
        return block

    def next(self, cx: Context) -> Element | None:
        block = self.read(cx, 1)
        return block.element(0) if block.size else None

    def peek(self, cx: Context) -> Element | None:
        """Give the next element and leave it there, if it is ready or the stream is pure."""
        if self.pure and not self._held:
            try:
                self.put_back(self._fetch(cx, 1))
            except errors.OpError as error:
                self.put_back(END if isinstance(error, INTERRUPTIONS) else error)
        item = self._held[-1] if self._held else self._stream and self._stream.peek()
        return item.element(0) if isinstance(item, Block) and item.size else None

    def gather(self, cx: Context, count: int) -> Block:
        """Read `count` elements, or as many as come before the end or an error."""
        blocks: list[Block] = []
        try:
            while count and (block := self.read(cx, count)):
                blocks.append(block)
                count -= block.size
        except (*INTERRUPTIONS, KeyboardInterrupt):
            self._held += reversed(blocks)
            raise
        except errors.OpError as error:
            if not blocks:
                raise
            self.put_back(error)
        return Block.join(blocks) if blocks else END

    def look_ahead(self, cx: Context, count: int) -> Block:
        """Give up to `count` elements of a pure stream, and leave them for the next read."""
        try:
            self.put_back(block := self.gather(cx, count))
        except INTERRUPTIONS:
            raise
        except errors.OpError as error:
            self.put_back(error)
            return END
        return block

    def blocks(self, cx: Context, count: int = MAX_BLOCK) -> Iterator[Block]:
        while block := self.read(cx, count):
            yield block

    def put_back(self, item: Block | Exception) -> None:
        """Have the next read give these elements, or raise this error."""
        if item is not END:
            self._held.append(item)

    def close(self) -> None:
        stream, self._stream = self._stream, None
        if stream is not None:
            stream.close()

    def pause(self, cx: Context, stack: contextlib.ExitStack) -> None:
        """Hold every thread upstream until `stack` ends. The nearest may need the others first."""
        if (stream := self._stream) is not None:
            stack.enter_context(stream.paused(cx))
            for cursor in stream.cursors():
                cursor.pause(cx, stack)

    def save(self) -> State:
        state = {} if self._stream is None else self._stream.save()
        return state | {"ahead": [*state.get("ahead", ()), *self._held], "stride": self._stride}

    def restore(self, cx: Context, state: State) -> None:
        self._held, self._stride = state["ahead"], state["stride"]
        if "stage" in state and self._stream is not None:
            self._stream.restore(cx, state | {"ahead": []})
        else:
            self.close()


def dataset_kernel(*op_types: str) -> Callable[[Any], Any]:
    """Register `make(cx, *inputs, **attributes)`, which returns a `Source`.

    Datasets arrive as sources and settings as Python scalars. The result is impure if an input is.
    """

    def register(make: Callable[..., Source]) -> Callable[..., Source]:
        def run(cx: Context, *inputs: Any, op: Operation) -> Array:
            arguments = list(map(_argument, op._signature.inputs, inputs))
            source = registry.bind(make, op)(cx, *arguments)
            flat = [x for item in arguments for x in (item if type(item) is list else [item])]
            pure = source.pure and all(x.pure for x in flat if isinstance(x, Source))
            return boxed(Source(source.stream, source.cardinality, pure, op, flat, source.memory))

        registry.kernel(
            *op_types, shape=_handle_shape, host=True, stateful=True, makes_dataset=True
        )(run)
        registry.no_gradient(*op_types)
        return make

    return register


def _is_setting(argument: Argument) -> bool:
    return not (argument.is_list or argument.dtype is None or argument.name in _VECTOR_INPUTS)


def _argument(argument: Argument, value: Any) -> Any:
    if _is_setting(argument):
        return value.item()
    if not argument.is_list:
        return kept(value)
    if argument.dtype is not None and argument.dtype.name == "variant":
        return [item.item() for item in value]
    return [kept(item) if is_concrete(item) else item for item in value]


def _handle_shape(*operands: Any, op: Operation) -> Shape:
    for argument, operand in zip(op._signature.inputs, operands):
        if _is_setting(argument):
            shape_rules.with_rank(operand, 0)
    return ()


def require_positive(**settings: int) -> None:
    for name, value in settings.items():
        if value <= 0:
            raise errors.invalid(f"needs {name} to be greater than zero, not {value}.")
