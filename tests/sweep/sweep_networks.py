"""Rows for neural networks, images, linear algebra and Fourier transforms."""

import numpy as np
from sweep_inputs import (
    INF,
    NAN,
    Data,
    distinct,
    extreme,
    fraction,
    long,
    no_indices,
    of,
    other,
    plain,
    positive,
    rough,
)
from sweep_trials import COMPLEX, FLOATS, Table

ROWS = Table()
every, once = ROWS.every, ROWS.once

every("Softmax LogSoftmax L2Loss", plain(2, 2, 3))
every("Softmax LogSoftmax L2Loss", rough, gradient=None)
MASKED = of([[1000, 0, -1000], [-INF, 1, 2]])
for logits in (MASKED, plain(0, 3), plain(2, 0), plain(3), plain()):
    once("Softmax LogSoftmax L2Loss", logits)
every("SoftmaxCrossEntropyWithLogits", plain(3, 4), fraction(3, 4))
for logits, labels in [
    (rough, fraction(5, 3)),
    (MASKED, of([[0, 0, 1]])),
    (plain(0, 3), plain(0, 3)),
    (plain(2, 3), plain(2, 2)),
]:
    once("SoftmaxCrossEntropyWithLogits", logits, labels, gradient=None)
every("SparseSoftmaxCrossEntropyWithLogits", plain(3, 4), long([3, 0, 1]))
for logits, labels in [
    (rough, [0, 1, 2, 0, 1]),
    (MASKED, [2, 1]),
    (MASKED, [0, 0]),
    (MASKED, [0, 3]),
    (MASKED, [-1, 0]),
    (plain(0, 3), no_indices()),
    (plain(1, 0), [0]),
]:
    once("SparseSoftmaxCrossEntropyWithLogits", logits, labels)
every("BiasAdd BiasAddV1", rough, other(3))
once("BiasAdd", plain(2, 3, 2), other(3), data_format="NCHW")
for shape in [(0, 3), (2, 2), (3,)]:
    once("BiasAdd", plain(*shape), other(3))
    once("BiasAddGrad", plain(*shape))
every("BiasAddGrad", plain(2, 2, 3))
once("BiasAddGrad", plain(2, 3, 2, 2), data_format="NCHW")

IMAGE, VOLUME, NO_IMAGES = plain(1, 4, 5, 2), plain(1, 3, 4, 3, 1), plain(0, 4, 5, 2)
ONES, STEP, STEP3 = [1, 1, 1, 1], [1, 2, 2, 1], [1, 1, 2, 2, 1]
SAME, SAME3 = {"strides": STEP, "padding": "SAME"}, {"strides": STEP3, "padding": "SAME"}
FILTER, FILTER3 = other(3, 2, 2, 2), other(2, 3, 2, 1, 2)
CONVOLUTIONS = "Conv2D DepthwiseConv2dNative"
every(CONVOLUTIONS, IMAGE, FILTER, **SAME)
once(CONVOLUTIONS, IMAGE, FILTER, strides=[1, 3, 3, 1], padding="VALID")
once("Conv2D", NO_IMAGES, FILTER, **SAME)
# TensorFlow's gradient of this filter is whatever the memory held.
once("DepthwiseConv2dNative", NO_IMAGES, FILTER, gradient=None, **SAME)
once(CONVOLUTIONS, IMAGE, other(1, 1, 3, 1), **SAME)
once(
    CONVOLUTIONS,
    rough(1, 5, 3, 1),
    positive(2, 1, 1, 1),
    strides=ONES,
    padding="SAME",
    gradient=None,
)
for height in (5, 6):
    once(CONVOLUTIONS, IMAGE, other(height, 1, 2, 1), strides=ONES, padding="VALID")
once("Conv2D", IMAGE, FILTER, strides=ONES, padding="SAME", dilations=STEP)
once(
    "Conv2D",
    IMAGE,
    FILTER,
    strides=STEP,
    padding="EXPLICIT",
    explicit_paddings=[0, 0, 3, 0, 1, 2, 0, 0],
)
once("Conv2D", IMAGE, FILTER, strides=[2, 1, 1, 1], padding="SAME")
every("Conv2DBackpropInput", [1, 4, 5, 2], FILTER, plain(1, 2, 3, 2), **SAME)
every("Conv2DBackpropFilter", IMAGE, [3, 2, 2, 2], other(1, 2, 3, 2), **SAME)
once("Conv2DBackpropInput", [1, 4, 5, 2], FILTER, plain(1, 3, 3, 2), **SAME)
every("DepthwiseConv2dNativeBackpropInput", [1, 4, 5, 2], FILTER, plain(1, 2, 3, 4), **SAME)
every("DepthwiseConv2dNativeBackpropFilter", IMAGE, [3, 2, 2, 2], other(1, 2, 3, 4), **SAME)
every("Conv3D", VOLUME, FILTER3, **SAME3)
every("Conv3DBackpropInputV2", [1, 3, 4, 3, 1], FILTER3, plain(1, 3, 2, 2, 2), **SAME3)
every("Conv3DBackpropFilterV2", VOLUME, [2, 3, 2, 1, 2], other(1, 3, 2, 2, 2), **SAME3)
once("Conv3DBackpropInput Conv3DBackpropFilter", VOLUME, FILTER3, other(1, 3, 2, 2, 2), **SAME3)

WINDOW, WINDOW3 = {"ksize": [1, 3, 2, 1], **SAME}, {"ksize": [1, 2, 3, 2, 1], **SAME3}
POOLS = "MaxPool AvgPool MaxPoolWithArgmax"
every(POOLS, IMAGE, **WINDOW)
# Where a window starts with NaN, TensorFlow's gradient and argmax disagree with its own maximum.
LATE_HOLES = of([1, NAN, 3, 2, -1, -2, NAN, NAN, -INF, -INF, NAN, -INF])
HOLES = of([NAN, 1, 3, 2, NAN, NAN, NAN, NAN, -INF, -INF, -INF, -INF])
FOURS = {"ksize": [1, 2, 2, 1], "strides": ONES, "padding": "VALID"}
every(POOLS, LATE_HOLES(3, 2, 2, 1), dtypes=FLOATS, **FOURS)
every("MaxPool", HOLES(3, 2, 2, 1), dtypes=FLOATS, gradient=None, **FOURS)
once("MaxPool", HOLES(1, 6, 6, 2), ksize=[1, 6, 6, 1], strides=ONES, padding="SAME", gradient=None)
once(
    "MaxPool3D",
    HOLES(3, 1, 2, 2, 1),
    ksize=[1, 1, 2, 2, 1],
    strides=[1] * 5,
    padding="VALID",
    gradient=None,
)
once(
    "Dilation2D",
    HOLES(3, 2, 2, 1),
    other(2, 2, 1),
    strides=ONES,
    rates=ONES,
    padding="VALID",
    gradient=None,
)
once("MaxPool AvgPool", NO_IMAGES, **WINDOW)
# Over a window of -inf alone, TensorFlow's maximum is the lowest finite number.
once(POOLS, extreme(1, 3, 3, 1), ksize=[1, 1, 3, 1], strides=ONES, padding="VALID", gradient=None)
once(POOLS, of([[[[1], [1]], [[1], [1]]]]), ksize=STEP, strides=ONES, padding="SAME")
for ksize in ([1, 5, 1, 1], [1, 6, 1, 1]):
    once(POOLS, IMAGE, ksize=ksize, strides=ONES, padding="VALID")
once("MaxPool", IMAGE, ksize=[1, 1, 1, 2], strides=[1, 1, 1, 2], padding="VALID")
once("MaxPoolWithArgmax", plain(2, 2, 2, 2), include_batch_in_index=True, **WINDOW)
every("MaxPoolV2", IMAGE, [1, 3, 2, 1], STEP, padding="VALID")
every("MaxPool3D AvgPool3D", distinct(1, 3, 4, 3, 1), **WINDOW3)
ROW, PAIRS = of([[[[1], [3], [4], [4]]]]), [1, 1, 2, 1]
PEAKS, HALVING = of([[[[3], [4]]]]), {"ksize": PAIRS, "strides": PAIRS, "padding": "VALID"}
every("MaxPoolGrad", ROW, PEAKS, other(1, 1, 2, 1), **HALVING)
every("MaxPoolGradGrad", ROW, PEAKS, other(1, 1, 4, 1), **HALVING)
every("MaxPoolGradV2", ROW, PEAKS, other(1, 1, 2, 1), PAIRS, PAIRS, padding="VALID")
every("MaxPoolGradGradV2", ROW, PEAKS, other(1, 1, 4, 1), PAIRS, PAIRS, padding="VALID")
every("MaxPoolGradWithArgmax", ROW, other(1, 1, 2, 1), long([[[[1], [2]]]]), **HALVING)
HALVING3 = {"ksize": [1, *PAIRS], "strides": [1, *PAIRS], "padding": "VALID"}
ROW3, PEAKS3 = of([[[[[1], [3], [4], [2]]]]]), PEAKS(1, 1, 1, 2, 1)
once("MaxPool3DGrad", ROW3, PEAKS3, other(1, 1, 1, 2, 1), **HALVING3)
once("MaxPool3DGradGrad", ROW3, PEAKS3, other(1, 1, 1, 4, 1), **HALVING3)
every("AvgPoolGrad", [1, 4, 5, 2], other(1, 2, 3, 2), **WINDOW)
every("AvgPool3DGrad", [1, 3, 4, 3, 1], other(1, 3, 2, 2, 1), **WINDOW3)
for overlapping in (False, True):
    cuts = long([0, 1, 4]), long([0, 2, 5])
    every(
        "FractionalAvgPoolGrad",
        long([1, 4, 5, 1]),
        other(1, 2, 2, 1),
        *cuts,
        overlapping=overlapping,
    )
DILATION = {"rates": [1, 1, 2, 1], **SAME}
every("Dilation2D", positive(1, 4, 5, 2), fraction(2, 2, 2), gradient=None, **DILATION)
every(
    "Dilation2DBackpropInput Dilation2DBackpropFilter",
    positive(1, 4, 5, 2),
    fraction(2, 2, 2),
    other(1, 2, 3, 2),
    **DILATION,
)
every("ExtractImagePatches", IMAGE, ksizes=STEP, **DILATION)
every("ExtractVolumePatches", VOLUME, ksizes=STEP3, **SAME3)
every("LRN", plain(1, 1, 2, 5), depth_radius=1, alpha=0.5, beta=0.75)
once("LRN", NO_IMAGES)
every("LRNGrad", other(1, 1, 2, 3), plain(1, 1, 2, 3), fraction(1, 1, 2, 3), depth_radius=1)
SCALE, MEAN, VARIANCE = [0.5, -2.0], [0.25, 1.0], [2.0, 0.0625]
for is_training in (True, False):
    moments = ([], []) if is_training else (MEAN, VARIANCE)
    NORMS = "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3"
    for shape in [(2, 1, 3, 2), (1, 1, 1, 2)]:
        every(
            NORMS,
            plain(*shape),
            SCALE,
            MEAN,
            *moments,
            is_training=is_training,
            outputs=5 if is_training else 1,
        )
    given = other(2, 1, 3, 2), plain(2, 1, 3, 2), SCALE, MEAN, VARIANCE
    every(
        "FusedBatchNormGrad FusedBatchNormGradV2",
        *given,
        is_training=is_training,
        gradient=None,
        outputs=3,
    )
    every("FusedBatchNormGradV3", *given, 0.0, is_training=is_training, gradient=None, outputs=3)
for is_scaled in (True, False):
    settings = {"variance_epsilon": 0.125, "scale_after_normalization": is_scaled}
    every(
        "BatchNormWithGlobalNormalization",
        plain(1, 1, 3, 2),
        other(2),
        positive(2),
        plain(2),
        distinct(2),
        gradient=None,
        **settings,
    )

RESIZES = "ResizeBilinear ResizeBicubic ResizeNearestNeighbor"
PICTURE = positive(1, 3, 4, 1)
every(RESIZES + " ResizeArea", PICTURE, [5, 3])
for size in ([1, 1], [3, 4], [2, 7], [0, 2]):
    once(RESIZES + " ResizeArea", PICTURE, size, align_corners=True)
    once(RESIZES, PICTURE, size, half_pixel_centers=True)
once(RESIZES + " ResizeArea", NO_IMAGES, [2, 2])
every("ResizeBilinearGrad ResizeBicubicGrad", [[[[1.0], [2.0]], [[-3.0], [0.5]]]], PICTURE)
every("ResizeNearestNeighborGrad", PICTURE, [2, 3])
BOXES = [[0.0, 0.25, 1.0, 0.75], [1.25, 1.0, 0.25, -0.5]]
for method in ("bilinear", "nearest"):
    every("CropAndResize", PICTURE, BOXES, [0, 0], [3, 2], method=method, extrapolation_value=-1.0)
once("CropAndResize", PICTURE, BOXES, [0, 0], [1, 1])
once("CropAndResize", PICTURE, BOXES, [0, 1], [1, 1])
once("CropAndResizeGradImage", other(2, 3, 2, 1), BOXES, [0, 0], [1, 3, 4, 1], T="float32")
once("CropAndResizeGradBoxes", other(2, 3, 2, 1), PICTURE, BOXES, [0, 0])
COLOURS = of(
    [[[0, 0, 0], [1, 1, 1], [1, 0, 0], [0.5, 0.5, 0.25], [0.25, 0.75, 0.75], [0.75, 0.125, 1]]]
)
every("HSVToRGB", COLOURS)
# Where two channels tie, the conversion has no one slope.
every("RGBToHSV", COLOURS, gradient=None)
every("RGBToHSV", positive(4, 3))
for amount in (-0.75, 0.0, 2.5):
    every("AdjustHue AdjustSaturation AdjustContrastv2", COLOURS, amount)
every("AdjustContrast", PICTURE, 1.5, 0.5, 9.0)
every("DrawBoundingBoxes", PICTURE, [BOXES[:1]])
once("DrawBoundingBoxesV2", PICTURE, [BOXES[:1]], [[9.0, 8.0, 7.0, 6.0]])
# TensorFlow selects a box without area again and again, so there is none here.
CANDIDATES = (
    of([[0, 0, 1, 1], [1, 1, 0, 0.25], [0, 0, 0.25, 1], [2, 2, 3, 3]]),
    of([0.5, 0.75, 0.25, -1]),
)
once("NonMaxSuppression", *CANDIDATES, 3)
once("NonMaxSuppressionV2", *CANDIDATES, 9, 0.5)
once("NonMaxSuppressionV3", *CANDIDATES, 9, 0.875, 0.25)
once("NonMaxSuppressionV4", *CANDIDATES, 5, 0.5, 0.0, pad_to_max_output_size=True)
once("NonMaxSuppressionV5", *CANDIDATES, 5, 1.0, 0.0, 0.5)

PRODUCTS = "MatMul BatchMatMul BatchMatMulV2"
every(PRODUCTS, rough, other(3, 2), gradient=None)
every("MatMul", plain(3, 2), other(4, 3), transpose_a=True, transpose_b=True)
every("BatchMatMulV2", plain(2, 1, 3, 2), other(2, 1, 3), adj_x=True, adj_y=True)
for left, right in [((2, 0), (0, 3)), ((0, 2), (2, 3)), ((2, 3), (2, 3)), ((1, 2, 2), (2, 2, 2))]:
    once(PRODUCTS, plain(*left), other(*right))
every("SparseMatMul", plain(2, 3), other(2, 3), transpose_b=True)
every("Einsum", (plain(2, 3), other(3, 2, 2)), equation="ij,jkl->lik")
every("Cross", plain(2, 3), other(2, 3))
DEFINITE = Data(
    "definite",
    [[4, 1, -1], [1, 3, 0.5], [-1, 0.5, 2]],
    complexes=[4, 1 + 1j, -1, 1 - 1j, 3, 0.5j, -1, -0.5j, 2],
)
SINGULAR = of([[1, 2], [2, 4]])
# A matrix with NaN is left out: TensorFlow's determinant is NaN or zero, according to the pivots.
SQUARE = "MatrixDeterminant LogMatrixDeterminant MatrixInverse Lu"
every(SQUARE, other(2, 3, 3), dtypes=FLOATS)
every("MatrixInverse", other(2, 3, 3), dtypes=COMPLEX)
# TensorFlow's complex gradients of these lack a conjugate.
every("MatrixDeterminant LogMatrixDeterminant Lu", other(2, 3, 3), dtypes=COMPLEX, gradient=None)
every("MatrixSquareRoot", DEFINITE, dtypes=COMPLEX, gradient=None)
every("TridiagonalSolve", other(3, 4), plain(4, 2), dtypes=COMPLEX, gradient=None)
every("MatrixSquareRoot", DEFINITE, dtypes=FLOATS)
every("Cholesky MatrixLogarithm", DEFINITE)
for matrix in (SINGULAR, plain(0, 0), plain(0, 2, 2), plain(2, 3)):
    once(SQUARE + " Cholesky", matrix)
once("BatchMatrixDeterminant BatchMatrixInverse BatchCholesky", DEFINITE)
SOLVERS = "MatrixSolve MatrixTriangularSolve"
for adjoint in (False, True):
    every(SOLVERS, other(3, 3), plain(3, 2), adjoint=adjoint)
once("MatrixTriangularSolve", other(3, 3), plain(3, 2), lower=False)
for matrix, rhs in [
    (of([[1, 0], [2, 0]]), plain(2, 1)),
    (DEFINITE, plain(3, 0)),
    (DEFINITE, plain(2, 1)),
]:
    once(SOLVERS, matrix, rhs)
once("BatchMatrixSolve BatchMatrixTriangularSolve", DEFINITE, plain(3, 1))
for is_fast in (True, False):
    every(
        "MatrixSolveLs BatchMatrixSolveLs",
        other(3, 2),
        plain(3, 1),
        np.array(0.5),
        dtypes=FLOATS,
        fast=is_fast,
    )
# Vectors are defined only up to a sign, so these compare values alone.
every("SelfAdjointEigV2", DEFINITE, compute_v=False, outputs=1)
once("BatchSelfAdjointEigV2", DEFINITE, compute_v=False, outputs=1)
every("Svd BatchSvd", other(2, 3), compute_uv=False, outputs=1)
every("Qr", other(3, 2), dtypes="float32 float64")
every("TridiagonalSolve", other(3, 4), plain(4, 2), dtypes=FLOATS)
every("TridiagonalMatMul", other(1, 3), plain(1, 3), positive(1, 3), plain(3, 2))

every("FFT IFFT FFT2D IFFT2D FFT3D IFFT3D", plain(2, 3, 2), dtypes=COMPLEX)
every("FFT IFFT", plain(0, 2), dtypes="complex64")
for rank, suffix in enumerate(["", "2D", "3D"], 1):
    for lengths in ([2, 2, 4], [2, 1, 3]):
        once("RFFT" + suffix, plain(2, 2, 4), lengths[-rank:])
        every("IRFFT" + suffix, plain(2, 2, 3), lengths[-rank:], dtypes="complex64")
