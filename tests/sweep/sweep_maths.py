"""Rows for elementwise ops, casts, reductions and segments."""

import numpy as np
from sweep_inputs import (
    HUGE,
    INF,
    NAN,
    Data,
    edges,
    extreme,
    fraction,
    long,
    no_indices,
    of,
    other,
    plain,
    positive,
    rough,
    wide,
)
from sweep_trials import COMPLEX, EVERY, FLOATS, INTEGERS, REAL, Table

ROWS = Table()
every, once = ROWS.every, ROWS.once

UNARY = """
    Neg Abs Sign Square Exp Log Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Acosh Atanh
    Floor Ceil Rint Round Sigmoid Erf Erfc Lgamma BesselI0e BesselI1e IsFinite IsInf IsNan
    Relu Relu6 LeakyRelu Elu Softsign
"""
every(UNARY + "Invert PopulationCount Conj", wide)
# TensorFlow's vector instructions, unlike its scalar ones, give NaN for the root of infinity and
# lose the sign of zero.
every("Sqrt Rsqrt Digamma", wide.without(INF, 0))
every("Sqrt Rsqrt Digamma", of([0, 1]), dtypes=FLOATS)
# TensorFlow's complex forms of these are wrong far from zero, and at the pole.
every("Expm1 Log1p", wide, dtypes=FLOATS)
every("Expm1 Log1p", fraction(5), dtypes=COMPLEX)
# On a branch cut or at a pole, a complex result depends on the C library.
every("Asinh Reciprocal Inv", wide, dtypes=REAL)
every("Asinh Reciprocal Inv", wide.without(0, -2j), dtypes=COMPLEX)
# In 16 bits TensorFlow overflows in Softplus, and cancels to nothing in Selu.
every("Selu Softplus", wide, dtypes="float32 float64")
every("Selu Softplus", plain(17), dtypes="float16 bfloat16")
UNARY += "Sqrt Rsqrt Digamma Expm1 Log1p Selu Softplus Asinh Reciprocal Inv"
once(UNARY, plain(0, 2))
# A program that masks a bad value with tf.where sends a zero gradient back through it.
MASKED = {"gradient": of(0)}
once(UNARY, of([0, 1, -1, NAN, 2]), **MASKED)
every("LeakyRelu", wide, alpha=1.5)
every("LeakyRelu", plain(7), alpha=-0.5)
every("LogicalNot", plain(4), dtypes="bool")
PARTS = {"dtypes": COMPLEX, "Tout": lambda dtype: dtype.real_dtype}
every("Real Imag ComplexAbs", wide, **PARTS)
# Which parts of a complex division by zero are NaN depends on the C library.
every("Angle", wide.without(0), **PARTS)
every("Complex", edges.column(), edges, dtypes="float32", Tout="complex64")
every("Complex", plain(2, 1), other(3), dtypes="float64", Tout="complex128")

ARITHMETIC = "Add AddV2 Sub Mul SquaredDifference Maximum Minimum Atan2 NextAfter "
GUARDED = "DivNoNan MulNoNan Xlogy "
COMPARISONS = "Equal NotEqual Less LessEqual Greater GreaterEqual "
BITWISE = "BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift "
DIVISIONS = "Div TruncateDiv Mod TruncateMod FloorMod "
every(ARITHMETIC + GUARDED + COMPARISONS + BITWISE, edges.column(), edges, gradient=None)
QUOTIENTS = "Div RealDiv Xdivy Pow"
every(
    QUOTIENTS + " FloorDiv Mod TruncateMod FloorMod",
    edges.column(),
    edges,
    dtypes=FLOATS,
    gradient=None,
)
every(QUOTIENTS, edges.without(0).column(), edges.without(0), dtypes=COMPLEX, gradient=None)
every("Maximum Minimum", edges, of(NAN), dtypes=FLOATS)
every("Maximum Minimum", of(NAN), edges, dtypes=FLOATS)
every("Maximum Minimum", of(0), edges, dtypes=FLOATS)
every("Maximum Minimum", edges(39), rough(39), dtypes=FLOATS)
# The lowest integer over -1 is undefined, and stops TensorFlow's process.
every(DIVISIONS, edges.column(), edges.without(0, -1), dtypes=INTEGERS)
# TensorFlow's FloorDiv overflows on its way, near the extremes.
every(
    "FloorDiv", edges.without(INF, -INF, 100).column(), edges.without(INF, -INF, 0), dtypes=INTEGERS
)
every(DIVISIONS + "FloorDiv", plain(3), other(2, 1), dtypes=INTEGERS)
every(DIVISIONS + "FloorDiv", plain(3), of([1, 0, 2]), dtypes="int32 uint8")
every("Pow", edges.column(), of([0, 1, 2, 3, 7, 31, 64, 100]), dtypes=INTEGERS)
every("Pow", plain(3), of([1, -1, 2]), dtypes="int32")
SMOOTH = ARITHMETIC + GUARDED + QUOTIENTS + " FloorMod"
POINTS = [0, 1, -1, 2, 0.5, -2.5]
GRID = Data("tiled", np.tile(POINTS, 6)), Data("repeated", np.repeat(POINTS, 6))
every(SMOOTH, *GRID, dtypes="float32 float16")
once(SMOOTH, *GRID, **MASKED)
# TensorFlow's other complex gradients lack a conjugate, and so do not point downhill.
every(
    "Add Sub Mul Div RealDiv DivNoNan Pow SquaredDifference",
    positive(5),
    other(5),
    dtypes="complex64",
)
once(SMOOTH, positive(2, 1, 3), positive(2, 1))
once(SMOOTH + " " + COMPARISONS, plain(0, 1), other(3))
once("Add Mul Pow Less Equal", plain(2), other(3))
# TensorFlow's graph optimizer may turn the power 0.5 into a root, which differs at -inf.
for exponent in (0.0, 1.0, 2.0, 3.0, 0.5, -1.0):
    once("Pow", wide.without(-INF), exponent)
once("Pow", wide, of(0.5), gradient=None)
once("Equal NotEqual", plain(2), other(3), incompatible_shape_error=False)
every("LogicalAnd LogicalOr", plain(2, 1), plain(2), dtypes="bool")
every("ApproximateEqual", edges, edges)
every("ApproximateEqual", plain(12), other(12), tolerance=1.0)
every("CompareAndBitpack", plain(2, 8), of(1))
every("AddN", (rough, plain(5, 3), other(5, 3)))
every("AccumulateNV2", (plain(3), other(3)), shape=[3])
once("AddN", (plain(3), other(1)))

BACKWARD = """
    ReciprocalGrad InvGrad SqrtGrad RsqrtGrad TanhGrad SigmoidGrad
    ReluGrad Relu6Grad LeakyReluGrad EluGrad SeluGrad SoftplusGrad SoftsignGrad
"""
every(BACKWARD, other(17), plain(17), dtypes=FLOATS)
every("SqrtGrad TanhGrad SigmoidGrad", other(7), positive(7), dtypes=COMPLEX)
every("ReciprocalGrad InvGrad RsqrtGrad", other(7), positive(7), dtypes=COMPLEX, gradient=None)
once(
    BACKWARD,
    of([NAN, INF, 1, 1, 1, 0, 0, INF]),
    of([-1, -1, NAN, INF, 6, 0, INF, 0]),
    gradient=None,
)
DOMAIN = of([0, 0.5, 1, 2.5, 20, -1, NAN])
every("Igamma Igammac IgammaGradA Zeta", DOMAIN(7, 1), DOMAIN, gradient=None)
every("Igamma Igammac", positive(5), positive(2, 1))
every("Zeta", of([1.5, 2, 4]), positive(2, 1))
every("Polygamma", of([[0], [1], [2], [5]]), positive(5))
every("Polygamma", of([[1], [2], [0.5], [-1]]), of([0, -1, -0.5, NAN]), gradient=None)
every("Betainc", positive(7), positive(), fraction(7))
every(
    "Betainc",
    of([0, 1, -1, 1, 1, NAN]),
    of([1, 0, 1, 1, 1, 1]),
    of([0.5, 0.5, 0.5, 2, -1, 0.5]),
    gradient=None,
)

every("ClipByValue", wide, of(1), of(3))
once("ClipByValue", wide, of(0), of(NAN))
once("ClipByValue", wide, of(NAN), of(0))
every("ClipByValue", plain(6), other(6), positive(6))
every("Select SelectV2", [True, False, True], rough(3), other(3))
once("Select SelectV2", [True, False], plain(2, 2), other(2, 2))
once("Select SelectV2", False, rough, other(5, 3))
once("Select SelectV2", [[True], [False]], plain(3), other())
once("Select SelectV2", np.zeros(0, bool), plain(0), other(0))

SMALL = Data(
    "small", [0, -0.0, 0.5, -0.5, 1.5, 2.5, 100, 127], edges.integers, [0, 1j, 2.5 - 1j], (-1,)
)
for target in EVERY.split()[:-1]:
    every("Cast", SMALL if target in INTEGERS.split() else wide, DstT=target)
BEYOND = [NAN, INF, -INF, -1.5, 384, -384, *(2.0**n for n in (15, 31, 32, 40, 63, 64)), -(2.0**40)]
for target in INTEGERS.split():
    every("Cast", of(BEYOND), dtypes=FLOATS + COMPLEX, DstT=target)
every("Cast", of([-1.5, -2.5, -128]), dtypes=FLOATS, DstT="int8")
for target in ("float16", "bfloat16"):
    for truncate in (False, True):
        every(
            "Cast",
            of([1.00390625, 1.01171875, 1.0007, -1.9999, 65519, 65520]),
            dtypes="float32 float64",
            DstT=target,
            Truncate=truncate,
        )
for target in ("uint8", "int16", "int32", "int64"):
    every("Bitcast", other(2, 2), dtypes=FLOATS + COMPLEX + INTEGERS, type=target)

REDUCTIONS = "Sum Prod Max Min Mean EuclideanNorm"
every(REDUCTIONS, plain(2, 3, 2), [0, -1])
every(REDUCTIONS, extreme, -1, keep_dims=True, gradient=None)
HOLED = of([[NAN, 1, 2], [3, NAN, -1], [-2, 4, NAN], [NAN, NAN, NAN], [NAN, NAN, 1]])
for axes in (0, 1, [0, 1]):
    every("Max Min", HOLED, axes, dtypes=FLOATS)
every("Max Min", of([[NAN], [1]]), 1, dtypes=FLOATS)
every("Max Min ArgMax ArgMin", HOLED(70, 3), -1, dtypes=FLOATS, gradient=None)
every("ArgMax ArgMin", HOLED, 0, dtypes=FLOATS)
every("SegmentMax SegmentMin", HOLED, [0, 1, 1, 2, 2], dtypes=FLOATS, gradient=None)
every("Sum Prod Max Min EuclideanNorm", plain(0, 2), 0)
# The mean of nothing is NaN, except that TensorFlow has none at hand for its other dtypes.
every("Mean", plain(0, 2), 0, dtypes="float32 float64 float16 " + INTEGERS)
# Over no axes, TensorFlow's norm keeps the sign of each element.
once("Sum Prod Max Min Mean", plain(2, 3), no_indices())
once("EuclideanNorm", positive(2, 3), no_indices())
once("Sum Prod Mean EuclideanNorm", rough, 1)
for axes in ([1, 1], [1, -1], long([1, 0]), 2, -3, [[0]]):
    once(REDUCTIONS, plain(2, 3), axes)
once(REDUCTIONS, plain(2, 0), 0)
once(REDUCTIONS, of(2), no_indices())
once(REDUCTIONS, of(-2), 0)
once(REDUCTIONS, of([[0, 2, 3], [0, 0, 3], [0, 0, 0]]), 1)
for shape, axes in [((3, 2), -1), ((0, 2), 0), ((2, 2), no_indices()), ((2,), 1)]:
    every("All Any", plain(*shape), axes, dtypes="bool")
every("ArgMax ArgMin", plain(3, 5), -1)
every("ArgMax ArgMin", extreme, long(0), output_type="int32")
for shape, axis in [((0, 2), 0), ((0, 2), 1), ((2,), 1), ((), 0), ((2, 2), [0])]:
    once("ArgMax ArgMin", plain(*shape), axis)
MASKED_ROW = of([-INF, 1000, 1000, -INF, 2])
SCANS = "Cumsum Cumprod CumulativeLogsumexp"
every(SCANS, other(2, 4), -1, dtypes=REAL)
every("Cumsum Cumprod", rough, 1, exclusive=True, reverse=True, gradient=None)
# TensorFlow's CumulativeLogsumexp skips a NaN or not, according to where it lies.
every("CumulativeLogsumexp", MASKED_ROW, 0, reverse=True)
once(SCANS, plain(3, 2), long(0), exclusive=True)
once(SCANS, other(3, 2), 0, reverse=True)
once(SCANS, plain(0, 2), 0, exclusive=True)
once(SCANS, plain(2), 1)

SORTED = "SegmentSum SegmentMean SegmentProd SegmentMax SegmentMin"
every(SORTED, plain(5, 2), [1, 1, 1, 3, 3])
every(SORTED, extreme(15), long([0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4]), gradient=None)
for ids in ([1, 0], [-1, 0], [0], [0, 2, 1]):
    once(SORTED, plain(max(len(ids), 2)), ids)
once(SORTED, plain(0, 2), no_indices())
once(SORTED, plain(2, 0), [0, 1])
UNSORTED = "UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMax UnsortedSegmentMin"
every(UNSORTED, plain(5, 2), [2, 2, -1, 2, 0], 4, dtypes=REAL)
every(UNSORTED, extreme, long([[i] * 3 for i in range(5)]), long(5), gradient=None)
once(UNSORTED, of([0, 2, 0, 0, 3, 3]), [0, 0, 1, 1, 2, 2], 3)
once(UNSORTED, plain(2), [0, 2], 2)
once(UNSORTED, plain(2), 1, 2)
once(UNSORTED, plain(0, 2), no_indices(), 2)
once(UNSORTED, plain(2), [-1, -1], 0)
once(UNSORTED, plain(2), [0, 0], -1)
SPARSE = "SparseSegmentSum SparseSegmentMean SparseSegmentSqrtN"
COUNTED = " ".join(op + "WithNumSegments" for op in SPARSE.split())
every(SPARSE, plain(3, 2), [2, 0, 2, 1], [0, 0, 0, 2])
every(COUNTED, plain(3, 2), [2, 0, 2], [1, 1, 2], 5)
for indices, ids in [([3], [0]), ([-1], [0]), ([0, 1], [1, 0]), ([0], [2])]:
    once(SPARSE, plain(3, 2), indices, ids)
    once(COUNTED, plain(3, 2), indices, ids, 2)
# With no indices, TensorFlow's gradient is whatever the memory held.
once(SPARSE, plain(3, 2), no_indices(), no_indices(), gradient=None)
once(COUNTED, plain(3, 2), no_indices(), no_indices(), 2, gradient=None)
every("SparseSegmentMeanGrad SparseSegmentSqrtNGrad", plain(3, 2), [2, 0, 2], [0, 0, 2], 4)

every("Bincount", [1, 1, 4, 0, 9], 5, plain(5))
every("Bincount", [[1, 1], [3, 0]], 3, plain(0))
once("Bincount", [1, -1], 3, plain(0))
once("Bincount", no_indices(), 0, plain(0))
every("HistogramFixedWidth", plain(17), of([-1, 2]), 4)
once("HistogramFixedWidth", of([-INF, INF, HUGE, 1]), of([0, 2]), 4)
once("HistogramFixedWidth", plain(0), of([0, 2]), 2)
once("HistogramFixedWidth", plain(3), of([2, 2]), 2)
every("Bucketize", wide, boundaries=[-1.0, 0.0, 0.0, 2.5])
once("Bucketize", plain(2), boundaries=[1.0, 0.0])
for bounds in [(1, 8, 3), (5, -2, -2), (2, 2, 1), (0, 3, 0), (3, 0, 1)]:
    every("Range", *map(of, bounds))
every("Range", of(0), of(1), of(0.1), dtypes="float32 float64")
for count in (4, 1, 0):
    every("LinSpace", of(-1), of(2.5), count)

# The gradients of reductions where their inputs are infinite, or masked by a zero.
SINGULAR = of([[0, INF, 1], [-INF, -INF, -INF], [NAN, 1, 2], [0, 0, 0]])
for weights in (other, of(0)):
    once("Sum Mean Prod Cumsum Cumprod", SINGULAR, 1, gradient=weights)
    once("Max Min", SINGULAR(2, 3), 1, gradient=weights)
    once(SORTED, SINGULAR(6), [0, 0, 0, 1, 1, 1], gradient=weights)
    # The product is left out: beside an infinity, TensorFlow gives even a dropped row NaN.
    once(
        "UnsortedSegmentSum UnsortedSegmentMax UnsortedSegmentMin",
        SINGULAR(6),
        [0, 0, -1, 1, 1, 1],
        3,
        gradient=weights,
    )
    once("Softmax LogSoftmax", SINGULAR, gradient=weights)
    once("ClipByValue", SINGULAR, of(0), of(1), gradient=weights)
    once(ARITHMETIC + GUARDED + "RealDiv Pow", edges.without(HUGE), of(2), gradient=weights)
    once(ARITHMETIC + GUARDED + "RealDiv Pow", of([2] * 12), edges.without(HUGE), gradient=weights)
