"""Rows for the ops that move, select and sort elements."""

import numpy as np
from sweep_inputs import (
    INF,
    NAN,
    distinct,
    edges,
    extreme,
    long,
    no_indices,
    of,
    other,
    plain,
    positive,
    rough,
    wide,
)
from sweep_trials import COMPLEX, FLOATS, Table

ROWS = Table()
every, once = ROWS.every, ROWS.once

COPIES = "Identity StopGradient Snapshot PreventGradient ZerosLike OnesLike Shape Size Rank"
every(COPIES, rough(2, 3))
once(COPIES, plain(0, 2))
once(COPIES, plain())
every("GuaranteeConst", plain(2))
every("IdentityN ShapeN", (plain(2), other(1, 0)))
once("Shape Size", plain(2, 3), out_type="int64")
for shape in ([None, 3], [3, 3]):
    once("EnsureShape", plain(2, 3), shape=shape)
every("PlaceholderWithDefault", plain(2), shape=[None])
every("Fill", [2, 1], other())
for dims in (no_indices(), long([0, 2]), [-1]):
    once("Fill", dims, other())
every("Empty", [2, 1], init=True, dtype=lambda dtype: dtype)
for pair in [([2, 1, 3], [4, 1]), ([0], [1]), ([2], [3]), ([1, 1], [1]), ([2, 1], [2, 1])]:
    every("BroadcastArgs BroadcastGradientArgs", *map(of, pair), dtypes="int32 int64")


def vary(op_types, data, first, *others, **attributes):
    """Try the other inputs `first` in every dtype, and each of `others` in one."""
    every(op_types, data, *first, **attributes)
    for inputs in others:
        once(op_types, data, *inputs, **attributes)


# jflow takes a scalar in Where or for a shape, and negative axes in a permutation. TensorFlow
# refuses those.
X, CUBE, EMPTY = rough(2, 3), distinct(2, 3, 2), plain(0, 3)
vary("Reshape", X, [[3, -1]], [long([6])], [[-1, -1]], [[4, -1]], [[0, -1]], [[-2, 3]])
for shape in ([-1, 3], [0, -1], [5, 0], [-1]):
    once("Reshape", EMPTY, shape)
vary("ExpandDims", X, [-1], [-3], [2], [[1]], [3], [-4], [long(0)], [[0, 1]])
every("Squeeze", plain(1, 2, 1))
for dims in ([-1], [0, 0], [1], [3]):
    once("Squeeze", plain(1, 2, 1), axis=dims)
vary(
    "Transpose ConjugateTranspose",
    CUBE,
    [[1, 2, 0]],
    [long([2, 1, 0])],
    [[0, 0, 1]],
    [[0, 1]],
    [[0, 1, 3]],
)
once("Transpose", EMPTY, [1, 0])
for order in ([2, 0, 1], [0, 0], [0, 2], [-1, 0], []):
    every("InvertPermutation", of(order), dtypes="int32 int64")
vary("Tile", X, [[2, 2]], [[0, 1]], [long([1, 1])], [[2]], [[-1, 1]])
once("Tile", EMPTY, [2, 2])
vary("BroadcastTo", plain(2, 1), [[2, 2, 3]], [[2, 0]], [long([2, 1])], [[3, 3]], [[2]])
vary("ReverseV2", CUBE, [[-1, 1]], [no_indices()], [[1, -2]], [[3]], [long([0])])
vary("Reverse", X, [[False, True]], [[True]])
vary("ReverseSequence", CUBE, [long([2, 0])], [[3, 1]], [[4, 1]], [[-1, 1]], [[1]], seq_dim=1)
once("ReverseSequence", CUBE, [1, 2, 2], seq_dim=0, batch_dim=1)
once("ReverseSequence", CUBE, [1, 2], seq_dim=0)
vary("Roll", X, [-4, -1], [[1, 1, 1], [1, 1, 0]], [long(2**31 - 1), 1], [1, 2], [[1], [0, 1]])
once("Roll", EMPTY, 1, 0)

every("Pack", (X, other(2, 3)), axis=-1)
for axis in (-3, 3):
    once("Pack", (EMPTY, EMPTY), axis=axis)
once("Pack", (X, EMPTY))
every("Unpack", X, num=3, axis=-1)
once("Unpack", EMPTY, num=3, axis=1)
once("Unpack", X, num=3)
every("ConcatV2", (X, plain(2, 0), other(2, 1)), -1)
every("Concat", 0, (X, EMPTY, other(1, 3)))
for parts, axis in [
    ((X, X), 2),
    ((X, X), long(-2)),
    ((X, EMPTY), 1),
    ((of(1), of(2)), 0),
    ((X, plain(0)), 0),
    ((EMPTY, EMPTY), 1),
]:
    once("ConcatV2", parts, axis)
once("ConcatOffset", -1, ([2, 3], [2, 0], [2, 4]))
once("ConcatOffset", 0, ([2, 3], [2, 4]))
every("Split", -1, X, num_split=3)
for axis, data in [(0, X), (2, X), (0, EMPTY)]:
    once("Split", axis, data, num_split=3)
vary(
    "SplitV",
    X,
    [long([1, -1]), -1],
    [[0, 3], 1],
    [[3, -1], 1],
    [[1, 1], 1],
    [[-1, -1], 1],
    [[1, 1], 2],
    num_split=2,
)

vary(
    "Slice",
    X,
    [[0, 1], [-1, 2]],
    [[2, 3], [0, -1]],
    [long([1, 0]), long([1, 1])],
    [[0, 2], [1, 2]],
    [[-1, 0], [1, 1]],
    [[0, 0], [1, -2]],
    [[0], [1]],
    [[3, 0], [-1, 1]],
)
TOP = 2**31 - 1
vary(
    "StridedSlice",
    CUBE,
    [[0, -1], [9, -9], [1, -2]],
    [[1], [0], [1]],
    [[-TOP], [TOP], [1]],
    [[TOP], [-TOP], [-1]],
    [[0], [1], [0]],
    [long([0]), long([2**40]), long([3])],
    [[0] * 4, [1] * 4, [1] * 4],
)
for masks in [
    {"begin_mask": 2, "end_mask": 3},
    {"ellipsis_mask": 1},
    {"ellipsis_mask": 3},
    {"new_axis_mask": 1, "shrink_axis_mask": 1},
    {"new_axis_mask": 2, "ellipsis_mask": 1},
    {"shrink_axis_mask": 1},
    {"shrink_axis_mask": 2},
    {"shrink_axis_mask": 1, "begin_mask": 1},
]:
    once("StridedSlice", CUBE, [-1, 1], [0, 0], [1, -1], **masks)
once("StridedSlice", X, [2], [3], [1], shrink_axis_mask=1)
once("StridedSlice", EMPTY, [0], [0], [-1], begin_mask=1, end_mask=1)
every("StridedSliceGrad", [2, 3], [0, 2], [2, -4], [1, -2], plain(2, 2))
once("StridedSliceGrad", [2, 3], [0], [1], [1], plain(2, 2))
# The kernels that take these dtypes refuse the others only once they run.
USUAL = FLOATS + COMPLEX + "int32 int64 int8 uint8"
every("TensorStridedSliceUpdate", X, [0, 2], [2, -4], [1, -2], other(2, 2), dtypes=USUAL)

PADDINGS = (
    [[[1, 0], [1, 2]]],
    [long([[0, 0], [0, 0]])],
    [[[2, 0], [0, 3]]],
    [[[3, 0], [0, 0]]],
    [[[-1, 0], [0, 0]]],
    [[[1, 1]]],
)
vary("Pad", X, *PADDINGS)
every("PadV2", X, [[1, 0], [0, 1]], other())
once("Pad", EMPTY, [[1, 0], [0, 1]])
once("Pad", of(1), no_indices(0, 2))
for mode in ("REFLECT", "SYMMETRIC"):
    vary("MirrorPad", X, *PADDINGS, mode=mode)
    every("MirrorPadGrad", plain(4, 6), [[1, 0], [1, 2]], mode=mode)

vary("Gather", X, [[[1, 0], [1, 1]]], [1], [no_indices()], [[2]], [[-1]], [long([2**32])])
vary(
    "GatherV2",
    CUBE,
    [[2, 0, 2], -2],
    [long(1), long(2)],
    [no_indices(0, 2), 1],
    [[3], 1],
    [[0], 3],
    [[0], -4],
)
once("GatherV2", CUBE, [[2, 0], [1, 1]], 1, batch_dims=1, gradient=None)
once("Gather", EMPTY, no_indices())
once("Gather", EMPTY, [0])
vary(
    "GatherNd",
    CUBE,
    [[[1, 2], [0, 0], [1, 2]]],
    [long([1, 2, 1])],
    [no_indices(2, 0)],
    [no_indices(0, 2)],
    [[[0, 3]]],
    [[[-1]]],
    [[[0] * 4]],
)
for indices in ([5, 0, 3], 4):
    every("UnravelIndex", of(indices), of([2, 3]), dtypes="int32 int64")
every("ScatterNd", [[1], [3], [1]], other(3, 2), [4, 2])
SCATTERS = "TensorScatterUpdate TensorScatterAdd TensorScatterSub ScatterNdNonAliasingAdd"
vary(
    SCATTERS,
    X,
    [[[1, 2], [0, 0]], other(2)],
    [[[1], [1]], other(2, 3)],
    [no_indices(0, 1), EMPTY],
    [[[2]], other(1, 3)],
    [[[-1]], other(1, 3)],
    [[[0]], other(1, 2)],
)
for indices, shape in [([[2]], [2]), ([[-1]], [2]), ([[0]], [0]), (long([[1, 0]]), long([2, 1]))]:
    once("ScatterNd", indices, other(1), shape)
once("ScatterNd", no_indices(0, 1), other(0), [2])
for rows in ([2, 0], [1, 1], [-1, 3]):
    every("InplaceUpdate InplaceAdd InplaceSub", plain(3, 2), rows, other(2, 2), dtypes=USUAL)
every("OneHot", long([0, 2, -1, 3]), 3, other(), of(0))
every("OneHot", edges, 3, 1.0, NAN, dtypes="uint8 int32 int64", axis=0)
every("OneHot", of([0, 44, 255]), 300, True, False, dtypes="uint8")
for indices, depth, axis in [
    (1, 2, -1),
    ([1], 0, -1),
    ([1], -1, -1),
    ([1], 2, 2),
    ([1], 2, -2),
    (no_indices(), 2, 0),
]:
    once("OneHot", indices, depth, of(INF), of(1), axis=axis)

every("Where", rough)
once("Where", plain(0, 2))
every("Unique UniqueWithCounts", extreme(15))
once("Unique UniqueWithCounts", of([NAN, 0, -0.0, NAN, 1]), out_idx="int64")
once("Unique UniqueWithCounts", plain(0))
once("Unique", X)
vary(
    "UniqueV2 UniqueWithCountsV2",
    of([[1, 2, 1], [3, 4, 3]]),
    [[-1]],
    [long([0])],
    [no_indices()],
    [[2]],
)
every("ListDiff", rough(15), rough(4))
once("ListDiff", plain(3), plain(0), out_idx="int64")
vary(
    "DynamicPartition",
    X,
    [[2, 0]],
    [[[0, 1, 0], [2, 2, 0]]],
    [1],
    [[3, 0]],
    [[-1, 0]],
    [[0]],
    num_partitions=3,
)
every("DynamicStitch ParallelDynamicStitch", ([2, 0], 1), (X, other(3)))
once("DynamicStitch", ([1, 0, 1], [0]), (plain(3), other(1)))
once("DynamicStitch", (no_indices(),), (EMPTY,))
once("DynamicStitch", ([0, -1],), (X,))

vary("TopKV2", plain(2, 7), [3], [0], [1], [7], [8], [-1])
every("TopKV2", extreme, 2)
every("TopKV2", of([[-0.0, 0, -1, 0, -0.0], [0, -0.0, 2, -0.0, 0]]), 4, dtypes=FLOATS)
once("TopKV2", of([[NAN, 1, 3, 2], [1, NAN, 3, 2], [1, 3, 2, NAN]]), 1)
once("TopKV2", EMPTY, 2)
every("TopK", plain(2, 7), k=3)
every("NthElement", extreme, 1)
for n in (0, 6, 7, -1):
    once("NthElement", plain(2, 7), n, reverse=True)
for k in (0, 1, 2, 9):
    once("InTopK", rough, [0, 2, 1, 0, 0], k=k)
    once("InTopKV2", plain(4, 3), long([0, 2, 3, -1]), long(k))
every("LowerBound UpperBound", of([[0, 1, 1, 3, INF]]), of([[1, -INF, INF, 2, 0]]))
once("LowerBound UpperBound", of([[0, 1]]), of([[NAN]]), out_type="int64")
once("LowerBound UpperBound", plain(1, 0), plain(1, 2))

every("Diag MatrixDiag BatchMatrixDiag", rough(2, 2))
every("DiagPart MatrixDiagPart BatchMatrixDiagPart", rough(3, 3))
once("Diag MatrixDiag DiagPart MatrixDiagPart", plain(0, 0))
once("DiagPart MatrixDiagPart", X)
vary("MatrixSetDiag BatchMatrixSetDiag", X, [other(2)], [other(3)])
vary("MatrixDiagPartV2", plain(3, 4), [[-1, 2], other()], [1, of(0)], [4, of(0)], [[1, 0], of(0)])
# TensorFlow's gradient of this op takes the main diagonal, whatever `k` is.
vary(
    "MatrixDiagV2",
    X,
    [[-1, 0], -1, -1, other()],
    [1, 3, 5, of(0)],
    [-1, -1, 3, of(0)],
    [0, 2, 2, of(0)],
    gradient=None,
)
vary("MatrixSetDiagV2", plain(3, 4), [other(2, 3), [0, 1]], [other(2), -1], [other(3), -1])
vary("MatrixBandPart", rough, [long(1), long(0)], [-1, 1], [0, -5], [6, 0], [0, 4])
once("BatchMatrixBandPart", rough, long(1), long(0))

IMAGE = distinct(1, 2, 4, 1)
vary(
    "SpaceToBatchND",
    CUBE,
    [[2], [[1, 0]]],
    [[2], [[0, 0]]],
    [[0], [[0, 0]]],
    [long([1, 2]), [[0, 0], [1, 1]]],
)
vary(
    "BatchToSpaceND",
    CUBE,
    [[2], [[1, 0]]],
    [[3], [[0, 0]]],
    [[2], [[3, 3]]],
    [[2], [[4, 3]]],
    [[2], [[-1, 0]]],
)
every("SpaceToBatch", IMAGE, [[1, 1], [0, 0]], block_size=2)
every("BatchToSpace", distinct(4, 1, 2, 1), [[0, 0], [1, 0]], block_size=2)
every("SpaceToDepth", IMAGE, block_size=2)
every("DepthToSpace", distinct(1, 1, 2, 8), block_size=2)
once("SpaceToDepth DepthToSpace", IMAGE, block_size=3)
once("SpaceToDepth DepthToSpace", plain(0, 2, 2, 4), block_size=2)
every("SparseDenseCwiseAdd", long([[0, 1], [1, 2]]), plain(2), long([2, 3]), other(3))
every("ShardedFilename", of(7), 3, 12, dtypes="string")
every("ShardedFilespec", of(7), 12, dtypes="string")
once("AudioSummary", np.array(b"tag", object), plain(2, 3), sample_rate=8000.0, max_outputs=1)
once("TensorSummary", plain(2))

FINITE = wide.without(NAN)
for limits in [(-1.0, 2.0), (0.5, 3.0), (-3.0, -0.5)]:
    once("FakeQuantWithMinMaxArgs", FINITE, min=limits[0], max=limits[1], num_bits=3)
    once("FakeQuantWithMinMaxVars", FINITE, *map(of, limits), narrow_range=True)
    every("QuantizeAndDequantizeV2", distinct(20), *map(of, limits), range_given=True, num_bits=4)
    for mode in ("MIN_COMBINED", "MIN_FIRST", "SCALED"):
        for target in ("quint8", "qint8"):
            once("QuantizeV2", plain(17), *limits, T=target, mode=mode)
once("FakeQuantWithMinMaxVars", plain(3), of(0), of(0))
once("FakeQuantWithMinMaxVarsPerChannel", plain(3, 2), of([-1, 0]), positive(2))
once("FakeQuantWithMinMaxArgsGradient", other(9), plain(9), min=-1.0, max=1.0)
once("FakeQuantWithMinMaxVarsGradient", other(9), plain(9), of(-1), of(1))
once(
    "FakeQuantWithMinMaxVarsPerChannelGradient", other(3, 2), plain(3, 2), of([-1, 0]), positive(2)
)
every("QuantizeAndDequantize", plain(9), num_bits=3)
every("QuantizeAndDequantizeV3", plain(9), of(0), of(0), 4, range_given=False)
once("QuantizeAndDequantizeV2", of([0, 0]), of(0), of(0))
