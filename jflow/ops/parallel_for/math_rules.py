"""Vectorizing arithmetic, products, the ops of networks, and random draws."""

from __future__ import annotations

import math

from jflow.graph import raw, shape_rules
from jflow.graph.operation import Operation
from jflow.graph.registry import traits
from jflow.graph.tensor import Tensor
from jflow.ops.arrays.measuring import sizes
from jflow.ops.parallel_for.array_rules import along
from jflow.ops.parallel_for.site import Results, Rule, Site, moved, prefixed, reshaped, vector


def elementwise(site: Site) -> Results:
    places = range(len(site.inputs))
    rank = max(map(site.rank, places))
    inputs = [site.aligned(place, rank) for place in places]
    broadcasts = traits(site.op).shape is shape_rules.broadcasting
    if len(inputs) > 1 and not broadcasts and site.op.type not in ("Equal", "NotEqual"):
        widest = max(places, key=site.rank)
        shape = vector([site.trips, *site.sizes(widest)])
        is_whole = [site.vary[place] and site.rank(place) == rank for place in places]
        inputs = [x if whole else raw.BroadcastTo(x, shape) for x, whole in zip(inputs, is_whole)]
    return site.call(*inputs)


def _all_stacked(site: Site) -> Results:
    return site.call(*map(site.stacked, range(len(site.inputs))))


def _first_two_stacked(site: Site) -> Results:
    return site.call(site.stacked(0), site.stacked(1))


def _matmul(site: Site) -> Results:
    """With one side shared, all trips are one product of matrices."""
    (a, b), attrs = site.inputs, site.op._attrs
    flip_a, flip_b = attrs["transpose_a"], attrs["transpose_b"]
    if all(site.vary):
        if (site.op.inputs[0]._shape or ())[
            not flip_a
        ] == 1:  # As in the gradient of weights for one example.
            return [
                reshaped(a, [site.trips, site.sizes()[flip_a], 1])
                * reshaped(b, [site.trips, 1, site.sizes(1)[not flip_b]])
            ]
        if a.dtype.is_complex:  # A batched product can only take the adjoint.
            a, b = (raw.Conj(x) if flip else x for x, flip in ((a, flip_a), (b, flip_b)))
        return [raw.BatchMatMulV2(a, b, adj_x=flip_a, adj_y=flip_b)]
    if site.vary[0]:
        return [_rows_times(moved(a, 2, 1) if flip_a else a, b, flip_b)]
    return [moved(_rows_times(b if flip_b else moved(b, 2, 1), a, not flip_a), 2, 1)]


def _rows_times(stack: Tensor, matrix: Tensor, is_transposed: bool) -> Tensor:
    trips, rows, columns = sizes(stack)
    flat = raw.MatMul(reshaped(stack, [trips * rows, columns]), matrix, transpose_b=is_transposed)
    return reshaped(flat, [trips, rows, sizes(flat)[1]])


def _batch_matmul(site: Site) -> Results:
    rank, attrs = max(site.rank(0), site.rank(1)), site.op._attrs
    a, b = site.aligned(0, rank), site.aligned(1, rank)
    return [raw.BatchMatMulV2(a, b, adj_x=attrs["adj_x"], adj_y=attrs["adj_y"])]


def _channel_axis(site: Site) -> int:
    return 1 if site.op._attrs["data_format"] == "NCHW" else site.rank() - 1


def _bias_add(site: Site) -> Results:
    before = _channel_axis(site)
    shape = [*[1] * before, *site.sizes(1), *[1] * (site.rank() - before - 1)]
    return [site.inputs[0] + reshaped(site.inputs[1], [site.trips] * site.vary[1] + shape)]


def _bias_gradient(site: Site) -> Results:
    others = [axis + 1 for axis in range(site.rank()) if axis != _channel_axis(site)]
    return [raw.Sum(site.inputs[0], others)]


def _l2_loss(site: Site) -> Results:
    flat = reshaped(site.inputs[0], [site.trips, math.prod(site.sizes())])  # type: ignore[arg-type]
    return [raw.Sum(raw.Square(flat), 1) / 2]


def _one_batch(*places: int, shape: int | None = None) -> Rule:
    """Make the rule of an op that treats alike each example on the first axis of these inputs.

    The input at `shape` is the shape of a batch.
    """

    def apply(site: Site) -> Results:
        inputs, examples = list(site.inputs), site.sizes(places[0])[0]
        for place in places:
            first, *rest = site.sizes(place)
            inputs[place] = reshaped(site.stacked(place), [site.trips * first, *rest])
        if shape is not None:
            batch = inputs[shape]
            inputs[shape] = prefixed(site.trips * examples, batch[1:])
        found: list[Tensor] = site.call(*inputs)  # type: ignore[assignment]
        return [raw.Reshape(y, _split_batch(site, examples, y)) for y in found]

    return Rule(apply, places)


def _split_batch(site: Site, examples: int | Tensor, y: Tensor) -> Tensor:
    return prefixed(site.trips, prefixed(examples, raw.Shape(y)[1:]))


def _filter_gradient(site: Site) -> Results:
    """Multiply the patches of each trip's images by its gradient."""
    attrs, shape = site.op._attrs, site.op.outputs[0].shape.as_list()
    images, grad = site.inputs[0], site.stacked(2)
    places = math.prod(site.sizes(2)[:3])  # type: ignore[arg-type]
    patches = raw.ExtractImagePatches(
        reshaped(images, [-1, *site.sizes()[1:]]),
        ksizes=[1, *shape[:2], 1],
        strides=attrs["strides"],
        rates=attrs["dilations"],
        padding=attrs["padding"],
    )
    patches = reshaped(patches, [site.trips] * site.vary[0] + [places, math.prod(shape[:3])])
    found = raw.BatchMatMulV2(patches, reshaped(grad, [site.trips, places, shape[3]]), adj_x=True)
    return [reshaped(found, [site.trips, *shape])]


def _has_patches(op: Operation) -> bool:
    is_plain = op._attrs["data_format"] == "NHWC" and op._attrs["padding"] != "EXPLICIT"
    is_grouped = op.inputs[0].shape[3:] != op.outputs[0].shape[2:3]
    return is_plain and not is_grouped and shape_rules.is_known(op.outputs[0]._shape)


def _draw(site: Site) -> Results:
    return site.call(prefixed(site.trips, site.inputs[0]))


def _assert(site: Site) -> Results:
    return site.call(raw.All(reshaped(site.inputs[0], [-1]), 0))


# These work on the last axes, or on each element, whatever comes before.
_ON_LAST_AXES = """
    Bitcast CheckNumerics Cholesky DecodeRaw FFT FFT2D FFT3D HSVToRGB IFFT IFFT2D IFFT3D IRFFT
    IRFFT2D IRFFT3D Identity LogMatrixDeterminant LogSoftmax MatrixBandPart MatrixDeterminant
    MatrixDiag MatrixDiagPart MatrixDiagPartV2 MatrixDiagV2 MatrixInverse PreventGradient
    Qr RFFT RFFT2D RFFT3D RGBToHSV SelfAdjointEigV2 Snapshot Softmax StopGradient Svd TopKV2
    ZerosLike
"""
_ON_EXAMPLES = """
    AvgPool AvgPool3D Conv2D Conv3D DepthToSpace DepthwiseConv2dNative ExtractImagePatches LRN
    MaxPool MaxPool3D MaxPoolV2 ResizeBicubic ResizeBilinear ResizeNearestNeighbor
    ResizeNearestNeighborGrad SpaceToDepth
"""
_INPUT_GRADIENTS = "Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput"

RULES = [
    (_ON_LAST_AXES, Rule(Site.call)),
    ("All Any ArgMax ArgMin Cumprod Cumsum EuclideanNorm Max Mean Min Prod Sum", along(1)),
    ("Cross IdentityN MatrixSetDiag MatrixSolve MatrixTriangularSolve", Rule(_all_stacked, None)),
    ("MatrixSetDiagV2 MatrixSolveLs", Rule(_first_two_stacked, (0, 1))),
    ("MatMul", Rule(_matmul, None)),
    ("BatchMatMul BatchMatMulV2", Rule(_batch_matmul, None)),
    ("BiasAdd", Rule(_bias_add, None)),
    ("BiasAddGrad", Rule(_bias_gradient)),
    ("L2Loss", Rule(_l2_loss)),
    (_ON_EXAMPLES, _one_batch(0)),
    ("SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits", _one_batch(0, 1)),
    ("ResizeBicubicGrad ResizeBilinearGrad", _one_batch(0, 1)),
    ("LRNGrad MaxPool3DGrad MaxPoolGrad MaxPoolGradGrad MaxPoolGradV2", _one_batch(0, 1, 2)),
    ("AvgPool3DGrad AvgPoolGrad", _one_batch(1, shape=0)),
    (_INPUT_GRADIENTS, _one_batch(2, shape=0)),
    ("Conv2DBackpropFilter", Rule(_filter_gradient, (0, 2), _has_patches)),
    ("LookupTableFindV2", Rule(Site.call, (1,))),
    ("RandomStandardNormal RandomUniform RandomUniformInt TruncatedNormal", Rule(_draw, ())),
    ("Assert", Rule(_assert, None)),
]
