"""The ops of the pass `pad`, which work on rows of which only the first `count` are real.

Only a compiled `Partition` adds padding. In NumPy it gives just the real rows, so the interpreter
pays for no others. Every other op keeps the length that it is given in either tier, since one
segment of a step may be compiled while the next is not.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from jflow.graph import registry, shape_rules
from jflow.graph.context import Array, Context, Ref
from jflow.graph.operation import Operation
from jflow.graph.registry import OpDefinition
from jflow.graph.shape_rules import Operand, Shape
from jflow.ir.op import Op
from jflow.ir.primitives import primitive
from jflow.ops.arrays.combining import combine_at
from jflow.ops.arrays.gathering import require_in_range
from jflow.ops.arrays.stable_order import stable_order
from jflow.ops.maths.segments import row_shape

if TYPE_CHECKING:
    from jflow.backends.xla.tracing import Trace

COUNT = np.dtype(np.int32)
"""The dtype of a count, and of the position of a row."""

_SPARE_ROWS = 32


def _is_real(cx: Context, rows: Array, count: Array) -> Array:
    """Give a mask that broadcasts against `rows`."""
    return cx.xp.arange(len(rows), dtype=COUNT).reshape(-1, *[1] * (rows.ndim - 1)) < count


def _filled(cx: Context, rows: Array, count: Array, fill: int) -> Array:
    return cx.xp.where(_is_real(cx, rows, count), rows, np.asarray(fill).astype(rows.dtype))


# Splitting and joining


def _usual_bound(size: int, parts: int) -> int:
    """Give a number of rows that a part seldom exceeds if they are spread evenly."""
    return 3 * size // (2 * parts) + _SPARE_ROWS


def _bound(cx: Trace, key: object, size: int, parts: int) -> int:
    """Choose the length of a part. A run that outgrows it is replayed by the interpreter."""
    usual = _usual_bound(size, parts)
    # A replay would bring a sharded table to the host.
    if usual >= size or cx.lengths is None or cx.mesh is not None:
        return size
    return min(size, max(usual, cx.capacity(key)))


def _traced_partition(cx: Trace, owners: Array, *, parts: int, op: Operation) -> list[Array]:
    xp, size = cx.xp, owners.size
    if not size:
        return [np.zeros(0, COUNT)] * parts + [COUNT.type(0)] * parts
    require_in_range(cx, owners, parts)
    # XLA sorts one array much faster than it sorts one by another.
    keys = xp.sort(owners.ravel().astype(np.int64) * size + xp.arange(size), stable=False)
    order = (keys % size).astype(COUNT)
    counts = xp.bincount(owners.ravel(), length=parts).astype(COUNT)
    starts = xp.cumsum(counts) - counts
    bounds = [_bound(cx, (op, part), size, parts) for part in range(parts)]
    cx.require(counts <= np.array(bounds), "")
    positions = [
        xp.take(order, start + xp.arange(bound, dtype=COUNT), mode="clip")
        for start, bound in zip(starts, bounds)
    ]
    return [*positions, *counts]


@primitive(
    "Partition",
    shape=lambda owners, *, parts: [(None,)] * parts + [()] * parts,
    lowerings={"xla": _traced_partition},
    stateful=True,
    read_only=True,
)
def PARTITION(cx: Context, owners: Array, *, parts: int, op: Operation) -> list[Array]:
    """Give the positions of each part's rows, and then each part's count."""
    require_in_range(cx, owners, parts, "partitions")
    # NumPy sorts short integers in linear time.
    flat = owners.ravel().astype(np.min_scalar_type(parts))
    order = stable_order(flat).astype(COUNT)
    counts = np.bincount(flat, minlength=parts).astype(COUNT)
    sizes, usual = counts.tolist(), _usual_bound(flat.size, parts)
    for part, size in enumerate(sizes):
        if size > usual:
            cx.reached((op, part), size)
    ends = itertools.accumulate(sizes)
    return [*(order[end - size : end] for size, end in zip(sizes, ends)), *counts]


def _taken_shapes(data: Operand, owners: Operand, *positions: Operand) -> Shape:
    row = row_shape(data, owners)
    return None if row is None else (None, *row)


@primitive("TakeParts", shape=_taken_shapes)
def TAKE_PARTS(cx: Context, data: Array, owners: Array, *positions: Array) -> list[Array]:
    """Give the rows of `data` at each of the `positions` that `Partition` has found."""
    rows = cx.xp.asarray(data).reshape(owners.size, *data.shape[owners.ndim :])
    return [rows.take(each, 0, mode="clip") for each in positions]


def _triples(flat: Sequence[Array]) -> zip[tuple[Array, Array, Array]]:
    return zip(flat[::3], flat[1::3], flat[2::3])


def _stitched_shape(owners: Operand, *parts: Operand) -> Shape:
    row = shape_rules.merge_all(row_shape(rows, places) for places, rows, _ in _triples(parts))
    size = int(np.prod(owners.shape)) if shape_rules.is_known(owners.shape) else None
    return None if row is None else (size, *row)


def _traced_stitch(cx: Context, owners: Array, *parts: Array) -> list[Array]:
    places = [_filled(cx, places, count, owners.size) for places, _, count in _triples(parts)]
    rows = cx.xp.concatenate(parts[1::3])
    # Only the numbers of the rows are scattered, since XLA can fuse a gather into its users.
    sources = np.zeros(owners.size, COUNT)
    sources = combine_at(
        cx, sources, cx.xp.concatenate(places), cx.xp.arange(len(rows), dtype=COUNT)
    )
    return [rows.take(sources, 0, mode="clip")]


@primitive("StitchParts", shape=_stitched_shape, lowerings={"xla": _traced_stitch})
def STITCH_PARTS(cx: Context, owners: Array, *parts: Array) -> list[Array]:
    """Undo a partition by `owners`, given the places, the rows and the count of each part."""
    result = np.empty((owners.size, *parts[1].shape[1:]), parts[1].dtype)
    for places, rows, count in _triples(parts):
        result[places[:count]] = rows[:count]
    return [result]


def _joined_shape(*parts: Operand) -> Shape:
    row = shape_rules.merge_all(rows.shape and rows.shape[1:] for rows in parts[::2])
    return None if row is None else (None, *row)


def _traced_join(cx: Context, *parts: Array) -> list[Array]:
    from jax import lax

    result, start = cx.xp.concatenate(parts[::2]), parts[1]
    for rows, count in zip(parts[2::2], parts[3::2]):
        result = lax.dynamic_update_slice_in_dim(result, rows, start, 0)
        start = start + count
    return [result]


@primitive("ConcatRows", shape=_joined_shape, lowerings={"xla": _traced_join})
def CONCAT_ROWS(cx: Context, *parts: Array) -> list[Array]:
    """Join rows, each followed by its count, with all of their padding at the end."""
    pairs = list(zip(parts[::2], parts[1::2]))
    real = [rows[:count] for rows, count in pairs]
    return [np.concatenate(real + [rows[count:] for rows, count in pairs])]


@primitive("AddCounts", shape=lambda *counts: ())
def ADD_COUNTS(cx: Context, *counts: Array) -> list[Array]:
    return [sum(counts)]


# Ops of the graph that must not see padding

Call = Callable[..., Array]
Form = Callable[..., Array]
"""Traces an op on padded rows: `form(cx, masking, call, count, *arguments)`."""


@dataclasses.dataclass(frozen=True)
class Masking:
    """How to run an op so that padding has no effect. Places are among the kernel's arguments.

    Attributes:
      rows: the arguments that are padded. For a gather or a scatter, the indices come first.
      lengths: those that are the length of such rows.
      keeps_rows: the result is padded too.
    """

    form: Form
    rows: Sequence[int]
    lengths: Sequence[int] = ()
    keeps_rows: bool = False


def masked(op: Op, masking: Masking) -> Op:
    """Make an op that does what `op` does to the real rows. It takes their count last."""
    rule = registry.bind(op.definition.shape, op.source, op.attrs)
    attrs = {"inner": op, "masking": masking, "rule": rule}
    result = Op(_masked_definition(op.definition), op.source, attrs, op.arity + 1, op.dtypes)
    result.pure, result.concrete = op.pure, op.concrete
    result.tensors = op.tensors and (*op.tensors, None)  # type: ignore[arg-type]
    if op.refs:
        result.take_refs(op.refs, op.writes)
    return result


@functools.cache
def _masked_definition(traits: OpDefinition) -> OpDefinition:
    return OpDefinition(
        f"Masked{traits.type}",
        _on_real_rows,
        _masked_shape,
        lowerings={"xla": _on_padded_rows},
        peeks=traits.peeks,
        gathers=traits.gathers,
        scatters=traits.scatters,
    )


def _masked_shape(*operands: Operand, inner: Op, rule: Callable[..., Shape]) -> Shape:
    return rule(*inner.grouped(operands[:-1]))


def _on_real_rows(cx: Context, *given: Array, inner: Op, masking: Masking) -> list[Array]:
    *arguments, count = given
    padding = len(arguments[masking.rows[0]]) - int(count)
    if padding:
        for place in masking.rows:
            arguments[place] = arguments[place][:count]
        for place in masking.lengths:
            arguments[place] = arguments[place].dtype.type(count)
    result = inner.kernel(cx, *inner.grouped(arguments))
    if padding and masking.keeps_rows:
        result = np.pad(result, [(0, padding)] + [(0, 0)] * (result.ndim - 1))
    return [result] if inner.dtypes else []


def _on_padded_rows(cx: Context, *given: Array, inner: Op, masking: Masking) -> list[Array]:
    kernel = registry.bind_traced(inner.definition, cx.platform, inner.source, inner.attrs)

    def call(*arguments: Array) -> Array:
        return kernel(cx, *inner.grouped(arguments))

    result = masking.form(cx, masking, call, given[-1], *given[:-1])
    return [result] if inner.dtypes else []


def with_fill(fill: int) -> Form:
    """Give the form that puts a harmless number in place of all padding."""

    def form(cx: Context, masking: Masking, call: Call, count: Array, *given: Array) -> Array:
        rows = masking.rows
        return call(
            *(_filled(cx, x, count, fill) if at in rows else x for at, x in enumerate(given))
        )

    return form


def gather(cx: Context, masking: Masking, call: Call, count: Array, *given: Array) -> Array:
    table, indices, *others = given
    indices = _filled(cx, indices, count, 0)
    if 0 in masking.rows:
        cx.require((indices < count) | (count == 0), "")
    if not len(table):
        cx.require(count == 0, "")
        return cx.xp.zeros(indices.shape + table.shape[1:], table.dtype)
    return call(table, indices, *others)


def reduce_segments(
    cx: Context, masking: Masking, call: Call, count: Array, *given: Array
) -> Array:
    rows, ids, size = given
    ids = _filled(cx, ids, count, -1)
    if masking.lengths:
        cx.require(ids < count, "")
    return call(rows, ids, size)


def scatter(cx: Context, masking: Masking, call: Call, count: Array, *given: Array) -> Array:
    """Send each row of padding to a row of its own past the end of the variables."""
    place, arguments = masking.rows[0], list(given)
    indices, size = given[place], (given[0].shape or given[0].read().shape)[0]
    cx.require(_filled(cx, indices, count, -1) < size, "")
    if not size:
        cx.require(count == 0, "")
        return given[0]
    for at in masking.rows:
        arguments[at] = _filled(cx, given[at], count, 1)
    beyond = size + cx.xp.arange(len(indices), dtype=indices.dtype)
    arguments[place] = cx.xp.where(_is_real(cx, indices, count), indices, beyond)
    call(*(_Extended(x, len(indices)) if hasattr(x, "scatter") else x for x in arguments))
    return given[0]


class _Extended:
    """A traced variable that claims to have `extra` more rows, whose updates are dropped."""

    def __init__(self, ref: Ref, extra: int) -> None:
        self.initialized, self.read = ref.initialized, ref.read
        self.rows, self.scatter = ref.rows, ref.scatter
        self.shape = ref.shape and (ref.shape[0] + extra, *ref.shape[1:])
