"""Vectorizing the ops that measure, move and pick elements."""

from __future__ import annotations

import math

from jflow.graph import raw, static
from jflow.graph.operation import Operation
from jflow.graph.tensor import Tensor
from jflow.ops.arrays.filling import ones
from jflow.ops.arrays.measuring import as_type, sizes
from jflow.ops.parallel_for.site import (
    Results,
    Rule,
    Site,
    moved,
    prefixed,
    reshaped,
    shifted,
    vector,
)

_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


def measure(site: Site) -> Results:
    """Build an op that looks only at shapes, whose results are the same on every trip."""
    op = site.op
    if op.type == "OnesLike":
        return [ones(vector(site.sizes()), op.outputs[0].dtype)]
    if op.type == "Rank":
        return [raw.Rank(site.inputs[0]) - 1]
    shapes = [
        raw.Shape(x, out_type=op._attrs["out_type"])[int(varies) :]
        for x, varies in zip(site.inputs, site.vary)
    ]
    return [raw.Prod(shapes[0], 0)] if op.type == "Size" else shapes


def _tile(site: Site) -> Results:
    return site.call(site.inputs[0], prefixed(1, site.inputs[1]))


def along(place: int, varying: tuple[int, ...] | None = (0,)) -> Rule:
    """Make the rule of an op whose input at this place names axes."""

    def apply(site: Site) -> Results:
        inputs = list(site.inputs)
        inputs[place] = shifted(inputs[place])
        return site.call(*inputs)

    return Rule(apply, varying)


def _along_attribute(site: Site) -> Results:
    axis = site.op._attrs["axis"]
    count = len(site.inputs) if site.op.type == "Pack" else 1
    return site.call(*map(site.stacked, range(count)), axis=axis + (axis >= 0))


def _squeeze(site: Site) -> Results:
    shape = site.op.inputs[0]._shape or ()
    axes = site.op._attrs["squeeze_dims"] or [at for at, size in enumerate(shape) if size == 1]
    return site.call(squeeze_dims=[at + (at >= 0) for at in axes]) if axes else site.inputs


def _concat(site: Site) -> Results:
    return site.call(*map(site.stacked, range(len(site.inputs) - 1)), shifted(site.inputs[-1]))


def _transpose(site: Site) -> Results:
    return site.call(site.inputs[0], prefixed(0, shifted(site.inputs[1])))


def _pad(site: Site) -> Results:
    x, paddings = site.inputs[:2]
    return site.call(x, raw.Pad(paddings, [[1, 0], [0, 0]]))


def _slice(site: Site) -> Results:
    x, begin, size = site.inputs
    return site.call(x, prefixed(0, begin), prefixed(-1, size))


def _strided(site: Site) -> Results:
    """Take the whole of the first axis, in a slice or in its gradient."""
    first, begin, end, strides = site.inputs[:4]
    masks = {name: site.op._attrs[name] << 1 | (name in _MASKS[:2]) for name in _MASKS}
    if site.op.type == "StridedSliceGrad":
        first = prefixed(site.trips, first)
    return site.call(first, prefixed(0, begin), prefixed(0, end), prefixed(1, strides), **masks)


def _subscript(site: Site) -> Results:
    """Vectorize `x[i]`."""
    index, length = site.stacked(1)[:, 0], site.sizes()[0]
    index += as_type(index < 0, index.dtype) * as_type(vector([length])[0], index.dtype)
    return [raw.GatherV2(site.inputs[0], index, int(site.vary[0]), batch_dims=int(site.vary[0]))]


def _is_subscript(op: Operation) -> bool:
    return op.inputs[1]._shape == (1,) and op._attrs["shrink_axis_mask"] == 1


def _broadcast_to(site: Site) -> Results:
    x = site.aligned(0, len(site.op.outputs[0]._shape or ()))
    return site.call(x, prefixed(site.trips, site.inputs[1]))


def _fill(site: Site) -> Results:
    x = site.aligned(1, len(site.op.outputs[0]._shape or ()))
    return [raw.BroadcastTo(x, prefixed(site.trips, site.inputs[0]))]


def _has_rank(op: Operation) -> bool:
    return op.outputs[0]._shape is not None


def _gather_axis(op: Operation) -> int | None:
    axis = static.constant_value(op.inputs[2]) if op.type == "GatherV2" else 0
    if axis is None or op._attrs.get("batch_dims") or not op.inputs[0]._shape:
        return None
    return int(axis) % len(op.inputs[0]._shape)


def _gather(site: Site) -> Results:
    (params, indices), axis = site.inputs[:2], _gather_axis(site.op) or 0
    if not site.vary[0]:
        return [moved(raw.GatherV2(params, indices, axis), axis, 0)]
    return [raw.GatherV2(params, indices, axis + 1, batch_dims=int(site.vary[1]))]


def _gather_nd(site: Site) -> Results:
    params, indices = site.inputs[0], site.stacked(1)
    if site.vary[0]:
        trip = reshaped(raw.Range(0, site.trips, 1), [-1, *[1] * site.rank(1)])
        trip = raw.BroadcastTo(trip, vector([*sizes(indices)[:-1], 1]))
        indices = raw.ConcatV2([as_type(trip, indices.dtype), indices], -1)
    return site.call(params, indices)


def _segments(site: Site) -> Results:
    """Give the segments of each trip numbers of their own."""
    ids, count = site.stacked(1), site.inputs[2]
    count = as_type(count, ids.dtype)
    trips = as_type(vector([site.trips]), ids.dtype)[0]
    starts = reshaped(raw.Range(trips * 0, trips, 1) * count, [-1, *[1] * site.rank(1)])
    # An id that is too large must stay so, and a negative one means that its row is dropped.
    own = raw.SelectV2(ids < count, ids + starts, trips * count)
    (totals,) = site.call(site.stacked(0), raw.SelectV2(ids < 0, ids, own), trips * count)  # type: ignore[misc]
    return [raw.Reshape(totals, prefixed(site.trips, _segments_shape(site, count)))]


def _segments_shape(site: Site, count: Tensor) -> Tensor:
    row = as_type(vector(site.sizes()[site.rank(1) :]), count.dtype)
    return raw.ConcatV2([[count], row], 0)


def _is_fully_known(op: Operation) -> bool:
    return bool(op._attrs["squeeze_dims"]) or None not in (op.inputs[0]._shape or ())


def _select(site: Site) -> Results:
    missing = site.rank(1) - site.rank(0)
    condition = reshaped(site.stacked(0), [site.trips, *site.sizes(), *[1] * missing])
    return [raw.SelectV2(condition, *site.inputs[1:])]


def _reshape(site: Site) -> Results:
    x, shape = site.inputs
    known = static.constant_value(shape)
    if known is not None and -1 in known and (others := -math.prod(known.tolist())):
        # With no trips, the size that is left out could not be worked out from the whole.
        shape = vector([math.prod(site.sizes()) // others if n < 0 else int(n) for n in known])  # type: ignore[arg-type]
    return site.call(x, prefixed(site.trips, shape))


RULES = [
    ("EnsureShape PlaceholderWithDefault", Rule(lambda site: site.inputs)),
    ("Reshape", Rule(_reshape)),
    ("Tile", Rule(_tile)),
    ("Squeeze", Rule(_squeeze, when=_is_fully_known)),
    ("ExpandDims ReverseV2", along(1)),
    ("Split", along(0, (1,))),
    ("SplitV", along(2)),
    ("Pack", Rule(_along_attribute, None)),
    ("OneHot Unpack", Rule(_along_attribute)),
    ("ConcatV2", Rule(_concat, None, lambda op: static.constant_value(op.inputs[-1]) is not None)),
    ("ConjugateTranspose Transpose", Rule(_transpose)),
    ("MirrorPad MirrorPadGrad Pad PadV2", Rule(_pad)),
    ("Slice", Rule(_slice)),
    ("StridedSlice", Rule(_strided)),
    ("StridedSlice", Rule(_subscript, (0, 1, 2), _is_subscript)),
    ("StridedSliceGrad", Rule(_strided, (4,))),
    ("BroadcastTo", Rule(_broadcast_to, when=_has_rank)),
    ("Fill", Rule(_fill, (1,), _has_rank)),
    ("Gather GatherV2", Rule(_gather, (0, 1), lambda op: _gather_axis(op) is not None)),
    ("ResourceGather", Rule(Site.call, (1,), lambda op: not op._attrs["batch_dims"])),
    ("GatherNd", Rule(_gather_nd, (0, 1))),
    ("Select", Rule(_select, None)),
    (
        "UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd UnsortedSegmentSum",
        Rule(_segments, (0, 1)),
    ),
]
