"""The ops that can take a leading axis over many examples, and how each does."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Collection, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from jflow.graph import dtypes
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.ir.blocks import Node
from jflow.ir.op import Op
from jflow.ops.queues.sparse_map import set_aside
from jflow.ops.random.streams import Runs
from jflow.platform.rows import cut, rows


@dataclasses.dataclass
class Site:
    """One op, about to run on many examples.

    Attributes:
      inputs: a value for each input. Those that `vary` have a leading axis of size `count`, or
        are lists if their shapes differ.
      example: the op's results for the first example, which passed all its checks.
    """

    cx: Context
    op: Op
    count: int
    inputs: list[Array]
    vary: Sequence[bool]
    example: Sequence[Array]

    def call(self, *inputs: Array) -> Sequence[Array]:
        """Call the kernel without its shape rule, which knows nothing of the leading axis."""
        result = self.op.kernel(self.cx, *self.op.arguments(inputs))
        return result if isinstance(result, list | tuple) else [result]

    def spread(self, count: int | None = None) -> list[Array]:
        """Give the first `count` inputs a leading axis, whether or not they vary."""
        pairs = zip(self.inputs[:count], self.vary)
        return [x if varies else np.broadcast_to(x, (self.count, *x.shape)) for x, varies in pairs]

    def rows(self) -> list[list[Array]]:
        """List each input's value for each example."""
        return [
            rows(x) if varies else [x] * self.count for x, varies in zip(self.inputs, self.vary)
        ]


@dataclasses.dataclass(frozen=True)
class Rule:
    """`varying` has the positions of the inputs that may differ between examples; None is all.

    A result whose sizes differ is a list with an array for each example. Only a rule that
    `takes_ragged` is given such lists. Where a rule gives None, the op runs on each example.
    """

    apply: Callable[[Site], Sequence[Array] | None]
    varying: Collection[int] | None = (0,)
    when: Callable[[Node], bool] = lambda node: True
    takes_ragged: bool = False


def _unchanged(site: Site) -> Sequence[Array]:
    return site.call(*site.inputs)


def _broadcast(site: Site) -> Sequence[Array]:
    rank = site.example[0].ndim
    return site.call(
        *(
            x.reshape(site.count, *[1] * (rank + 1 - x.ndim), *x.shape[1:]) if varies else x
            for x, varies in zip(site.inputs, site.vary)
        )
    )


def _select(site: Site) -> Sequence[Array]:
    condition, x, y = site.spread()
    return [np.where(condition.reshape(*condition.shape, *[1] * (x.ndim - condition.ndim)), x, y)]


def _reshape(site: Site) -> Sequence[Array]:
    return [site.inputs[0].reshape(site.count, *site.example[0].shape)]


def _rearrange(site: Site) -> Sequence[Array]:
    """Learn where an op moves each value by running it on their positions."""
    x, *settings = site.inputs
    size = math.prod(x.shape[1:])
    sources = site.call(np.arange(size).reshape(x.shape[1:]), *settings)
    return [x.reshape(site.count, size).take(positions, 1) for positions in sources]


def _transpose(site: Site) -> Sequence[Array]:
    x, order = site.inputs
    return [x.transpose(0, *(order % (x.ndim - 1) + 1))]


def _crop(site: Site) -> Sequence[Array] | None:
    x, begins, _ = site.spread()
    sizes = site.example[0].shape
    if (site.inputs[2] < 0).any() or begins.min() < 0:
        return None
    windows = sliding_window_view(x, (1, *sizes))
    return [windows[(np.arange(site.count), *begins.T, 0)]]


def _assert(site: Site) -> Sequence[Array] | None:
    return [] if site.inputs[0].all() else None


def _pack(site: Site) -> Sequence[Array]:
    return [np.stack(site.spread(), site.op.attrs["axis"] % site.example[0].ndim + 1)]


def _concat(site: Site) -> Sequence[Array]:
    return [np.concatenate(site.spread(-1), int(site.inputs[-1]) % site.example[0].ndim + 1)]


def _pad(site: Site) -> Sequence[Array]:
    x, paddings, *value = site.inputs
    return site.call(x, np.insert(paddings, 0, 0, axis=0), *value)


def _along_axes(site: Site) -> Sequence[Array]:
    x, axes = site.inputs
    return site.call(x, np.where(axes < 0, axes, axes + 1))


def _draw(site: Site) -> Sequence[Array]:
    """Give each later example what it would have drawn alone."""
    (shape, *bounds), count = site.inputs, site.count - 1
    with (state := site.op.counters[0]).lock:
        others = site.op.kernel(site.cx, Runs(state, count), np.append(count, shape), *bounds)
    return [np.concatenate([site.example[0][None], others])]


def _draw_from_seeds(site: Site) -> Sequence[Array]:
    shape, *rest = site.inputs
    return site.call(np.append(site.count, shape), *rest)


def _choose_from_seeds(site: Site) -> Sequence[Array]:
    logits = site.spread(1)[0]
    (chosen,) = site.call(logits.reshape(-1, logits.shape[-1]), *site.inputs[1:])
    return [chosen.reshape(site.count, *site.example[0].shape)]


def _slice(site: Site) -> Sequence[Array]:
    x, begin, size = site.inputs
    return site.call(x, np.append(0, begin), np.append(site.count, size))


def _split(site: Site) -> Sequence[Array] | None:
    lines, *settings = site.inputs
    if lines.shape[1] != 1:
        return None
    indices, tokens, _ = site.call(lines[:, 0], *settings)
    counts = np.bincount(indices[:, 0], minlength=site.count)
    shapes = np.stack([np.ones_like(counts), counts], 1)
    return [cut(indices * [0, 1], counts), cut(tokens, counts), shapes]


def _decode_characters(site: Site) -> Sequence[Array] | None:
    if site.inputs[0].size != site.count:
        return None
    splits, *results = site.call(*site.inputs)
    counts = np.diff(splits)
    return [np.stack([np.zeros_like(counts), counts], 1), *(cut(x, counts) for x in results)]


def _encode_characters(site: Site) -> Sequence[Array] | None:
    points, splits = site.rows()
    if any(bounds[0] or bounds[-1] != len(row) for row, bounds in zip(points, splits)):
        return None
    lengths = [bounds[1:] - bounds[:-1] for bounds in splits]
    texts = site.call(np.concatenate(points), np.concatenate([[0], *lengths]).cumsum())
    return [cut(texts[0], list(map(len, lengths)))]


def _to_dense(site: Site) -> Sequence[Array] | None:
    """Lay vectors end to end, and fill them all at once."""
    indices, shapes, values, _ = site.rows()
    if site.vary[3] or site.example[0].ndim != 1 or not (indices[0].ndim and values[0].ndim):
        return None
    counts, sizes = list(map(len, indices)), np.array(shapes).reshape(site.count)
    places = np.concatenate(indices).reshape(sum(counts))
    is_outside = (places < 0) | (places >= sizes.repeat(counts))
    if counts != list(map(len, values)) or is_outside.any() or sizes.min() < 0:
        return None
    places = places + (sizes.cumsum() - sizes).repeat(counts)
    flat = site.call(places, sizes.sum(keepdims=True), np.concatenate(values), site.inputs[3])
    return [cut(flat[0], sizes)]


def _set_aside(site: Site) -> Sequence[Array]:
    """Every example but the first has yet to be given its handle."""
    others = set_aside(site.cx, site.op.source, list(zip(*site.rows()))[1:])
    return [np.array([site.example[0], *others])]


def _box_sparse(site: Site) -> Sequence[Array]:
    return [np.stack([np.fromiter(parts, object, site.count) for parts in site.rows()], 1)]


def _is_boxing(node: Node) -> bool:
    return node.op.attrs["out_type"] is dtypes.variant


def _gathers_rows(node: Node) -> bool:
    axis = node.inputs[2].constant
    return not node.op.attrs["batch_dims"] and axis is not None and not axis


def reads_constant_table(op: Operation) -> bool:
    is_lookup = op.type in ("LookupTableFindV2", "LookupTableSizeV2")
    return is_lookup and op.inputs[0].op.type in ("HashTable", "HashTableV2")


# These treat each example alike, since they work along the last axis or add one.
_ALONG_LAST_AXIS = "Bitcast DecodeCSV DecodeRaw HSVToRGB LogSoftmax RGBToHSV Softmax"
_TABLE = [
    (_ALONG_LAST_AXIS, Rule(_unchanged)),
    ("EnsureShape", Rule(_reshape)),
    ("GatherV2 MirrorPad ReverseV2 SplitV StridedSlice Tile", Rule(_rearrange)),
    ("Unpack", Rule(_rearrange)),
    ("Transpose", Rule(_transpose)),
    ("Slice", Rule(_slice)),
    ("Slice", Rule(_crop, [0, 1])),
    ("Assert", Rule(_assert, None)),
    ("All Any ArgMax ArgMin Max Mean Min Prod ReduceJoin Sum", Rule(_along_axes)),
    ("Pad PadV2", Rule(_pad)),
    ("Pack", Rule(_pack, None)),
    ("ConcatV2", Rule(_concat, None, lambda node: node.inputs[-1].constant is not None)),
    ("Select", Rule(_select, None)),
    ("GatherV2", Rule(_unchanged, [1], _gathers_rows)),
    ("OneHot", Rule(_unchanged, when=lambda node: node.op.attrs["axis"] == -1)),
    ("LookupTableFindV2", Rule(_unchanged, [1], lambda node: reads_constant_table(node.op.source))),
    ("ParseSingleExample ParseSingleSequenceExample", Rule(_unchanged)),
    ("StringSplit StringSplitV2", Rule(_split)),
    ("Substr", Rule(_broadcast, None)),
    ("UnicodeDecode UnicodeDecodeWithOffsets", Rule(_decode_characters)),
    ("UnicodeEncode", Rule(_encode_characters, None, takes_ragged=True)),
    ("SparseToDense", Rule(_to_dense, None, takes_ragged=True)),
    ("AddSparseToTensorsMap", Rule(_set_aside, None, takes_ragged=True)),
    ("SerializeSparse", Rule(_box_sparse, None, _is_boxing, takes_ragged=True)),
    ("RandomStandardNormal RandomUniform RandomUniformInt", Rule(_draw, [])),
    ("StatelessRandomNormal StatelessRandomUniform", Rule(_draw_from_seeds, [1])),
    ("StatelessRandomUniformInt", Rule(_draw_from_seeds, [1])),
    ("StatelessMultinomial", Rule(_choose_from_seeds, [0, 2])),
    ("StatelessMultinomial", Rule(_choose_from_seeds, [2])),
    ("TruncatedNormal", Rule(lambda site: None, [])),
]


def find_rule(node: Node, vary: Sequence[bool]) -> Rule | None:
    """Find how to run a node on many examples, between which these of its inputs differ."""
    op = node.op
    if op.definition.elementwise and op.pure:
        return Rule(_broadcast, None)
    varying = {position for position, varies in enumerate(vary) if varies}
    if op.definition.reshapes and varying == {0}:
        return Rule(_reshape)
    for op_types, rule in _TABLE:
        is_allowed = rule.varying is None or varying == set(rule.varying)
        if is_allowed and op.type in op_types.split() and rule.when(node):
            return rule
    return None
