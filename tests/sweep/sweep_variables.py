"""Rows for the ops that read and write variables, each in its reference and its resource form."""

import numpy as np
from sweep_inputs import (
    HUGE,
    INF,
    NAN,
    Data,
    Held,
    edges,
    long,
    no_indices,
    of,
    other,
    plain,
    positive,
)
from sweep_trials import COMPLEX, REAL, Table

ROWS = Table()
every, once = ROWS.every, ROWS.once
# Edge values need one dtype of each kind.
KINDS = "float32 float16 complex64 int32 int64 uint8"


def both(op_types):
    return " ".join(f"{op} Resource{op}" for op in op_types.split())


def crossed(first, second):
    """Make two vectors that hold every pair of a value of `first` and one of `second`."""
    kinds = "reals", "integers", "complexes"
    grids = [np.meshgrid(getattr(first, kind), getattr(second, kind)) for kind in kinds]
    return [
        Data(f"{side.name} crossed", *(grid[index] for grid in grids), shape=(grids[0][0].size,))
        for index, side in enumerate((first, second))
    ]


LEFT, RIGHT = crossed(edges, edges)
PAIRS = LEFT.shape[0]

ASSIGN, ADD = (
    "Assign AssignVariableOp",
    " AssignAdd AssignSub AssignAddVariableOp AssignSubVariableOp",
)
every(ASSIGN + ADD, Held(LEFT), RIGHT)
for shape in [(), (0, 2)]:
    once(ASSIGN + ADD, Held(plain(*shape)), other(*shape))
for held, value in [((2, 3), (3,)), ((2,), ())]:
    once("Assign" + ADD, Held(plain(*held)), other(*value))
once(ASSIGN + ADD, Held(plain(2), initialized=False), other(2))
once("IsVariableInitialized VarIsInitializedOp VariableShape RefIdentity", Held(plain(0, 2)))
once("VariableShape", Held(plain()), out_type="int64")

for start, limit in [(0, 1), (1, 1), (-5, -4), (INF, 7), (-INF, 0), ([0], 3)]:
    every("CountUpTo", Held(of(start)), limit=limit)
    every("ResourceCountUpTo", Held(of(start)), limit=limit, T=lambda dtype: dtype)
once("CountUpTo", Held(np.array(2**31 - 2, np.int32)), limit=2**31 - 1)
once("CountUpTo", Held(long(2**40)), limit=2**41)
once("CountUpTo", Held(long(0), initialized=False), limit=1)
once("ResourceCountUpTo", Held(long(0), initialized=False), limit=1, T="int64")

ARITHMETIC = both("ScatterAdd ScatterSub ScatterMul ScatterMin ScatterMax")
UPDATE, DIVIDE = both("ScatterUpdate"), both("ScatterDiv")
BY_ROW = f"{UPDATE} {ARITHMETIC} {DIVIDE}"
REPEATED = [[2, 0], [2, 2]]
every(BY_ROW, Held(plain(4, 3)), REPEATED, other(2, 2, 3))
every(ARITHMETIC, Held(LEFT), np.arange(PAIRS), RIGHT, dtypes=KINDS)
# TensorFlow dies of an integer division by zero, or of the lowest integer by -1.
dividends, divisors = crossed(edges, edges.without(0, -1))
every(DIVIDE, Held(dividends), np.arange(divisors.shape[0]), divisors, dtypes="int32 int64 int8")
every(DIVIDE, Held(LEFT), np.arange(PAIRS), RIGHT, dtypes="float32 float16")
# The product of these divisors overflows, although no quotient does.
every(DIVIDE, Held(of([INF, -INF])), [0, 0, 1, 1, 1], of([INF, 2, 64, 64, 3]), dtypes=REAL)
every(DIVIDE, Held(of([HUGE])), [0, 0], of([HUGE, HUGE]), dtypes="float32 float16")
every(ARITHMETIC, Held(of([1, NAN, 2])), [0, 0, 1, 2, 2], of([NAN, 3, 3, 0, NAN]), dtypes="float32")
every(BY_ROW, Held(plain(4, 3)), [3, 1, 3], of(2), dtypes="float32 int32")
for held, indices, updates in [
    ((4, 2), 1, (2,)),
    ((4, 2), no_indices(), (0, 2)),
    ((4, 2), no_indices(2, 0), ()),
    ((0, 2), no_indices(), (0, 2)),
    ((4, 0), [1, 1], (2, 0)),
    ((4, 2), [0, 4], (2, 2)),
    ((4, 2), [-1], (1, 2)),
]:
    once(BY_ROW, Held(plain(*held)), indices, positive(*updates))
SOME = both("ScatterUpdate ScatterAdd")
for held, indices, updates in [
    ((0, 2), [0], (1, 2)),
    ((4, 2), long([2**32]), (1, 2)),
    ((4, 2), [-1], ()),
    ((4, 2), [0, 1], (2,)),
    ((4, 2), [0, 1], (3, 2)),
]:
    once(SOME, Held(plain(*held)), indices, positive(*updates))
once("ScatterUpdate ScatterAdd", Held(plain()), [0], other())
once(SOME, Held(plain(4), initialized=False), [0], other(1))

BY_ELEMENT = both("ScatterNdUpdate ScatterNdAdd ScatterNdSub")
scattered = Held(plain(3, 2, 2)), [[2, 1], [0, 0], [2, 1]], other(3, 2)
every(both("ScatterNdUpdate ScatterNdAdd"), *scattered)
every(both("ScatterNdSub"), *scattered, dtypes=REAL + COMPLEX)
every(BY_ELEMENT, Held(LEFT), np.arange(PAIRS)[:, None], RIGHT, dtypes="float32 int32")
for held, indices, updates in [
    ((3, 2), [[[2, 1]], [[0, 1]]], (2, 1)),
    ((3, 2), no_indices(0, 1), (0, 2)),
    ((3, 2), no_indices(2, 0), (2, 3, 2)),
    ((0, 2), no_indices(0, 1), (0, 2)),
    ((0, 2), [[0]], (1, 2)),
    ((3, 2), [[0, 2]], (1,)),
    ((3, 2), [[-1]], (1, 2)),
    ((3, 2), long([[2**32]]), (1, 2)),
    ((3, 2), [[0, 0, 0]], (1,)),
    ((3, 2), [[0]], ()),
]:
    once(BY_ELEMENT, Held(plain(*held)), indices, other(*updates))
once(BY_ELEMENT, Held(plain(4), initialized=False), [[0]], other(1))

SLICE = both("StridedSliceAssign")
every(SLICE, Held(plain(4, 3)), [-1, 0], [0, 9], [-2, 2], edges(2, 2))
for begin, end, strides, value, masks in [
    ([1], [1], [1], (0, 3), {}),
    ([3], [1], [1], (0, 3), {}),
    ([1], [0], [-1], (4, 3), {"begin_mask": 1, "end_mask": 1}),
    ([0, -1], [0, 0], [1, 1], (4,), {"ellipsis_mask": 1, "shrink_axis_mask": 2}),
    ([0, 1], [0, 3], [1, 1], (1, 2, 3), {"new_axis_mask": 1}),
    ([2, 1], [3, 2], [1, 1], (), {"shrink_axis_mask": 3}),
    (long([-(2**40)]), long([2**40]), long([3]), (2, 3), {}),
    ([4], [5], [1], (3,), {"shrink_axis_mask": 1}),
    ([0], [2], [0], (2, 3), {}),
    ([0, 0, 0], [1, 1, 1], [1, 1, 1], (1, 1, 1), {}),
]:
    once(SLICE, Held(plain(4, 3)), begin, end, strides, other(*value), **masks)
once(SLICE, Held(plain(0, 3)), [0], [2], [1], other(0, 3))
once(SLICE, Held(plain(2), initialized=False), [0], [1], [1], other(1))

SAME = {"dtype": lambda dtype: dtype}
every("ResourceGather", Held(edges(4, 3)), REPEATED, **SAME)
every("ResourceGatherNd", Held(edges(4, 3)), REPEATED, **SAME)
for held, indices in [
    ((4, 3), 1),
    ((4, 3), [1]),
    ((4, 3), no_indices(0, 1)),
    ((4, 3), no_indices(2, 0)),
    ((0, 3), no_indices(0, 1)),
    ((0, 3), [[0]]),
    ((4, 3), [[4]]),
    ((4, 3), [[-1]]),
    ((4, 3), long([[2**32]])),
    ((), [[0]]),
]:
    once("ResourceGather ResourceGatherNd", Held(plain(*held)), indices, **SAME)
once("ResourceGather", Held(plain(4, 0)), [[1]], **SAME)
# TensorFlow's gradient ignores batch_dims.
once("ResourceGather", Held(plain(2, 3, 2)), REPEATED, batch_dims=1, gradient=None, **SAME)


def temporary(tf, start, step):
    raw = tf.raw_ops
    name = tf.get_default_graph().unique_name("scratch")
    scratch = raw.TemporaryVariable(shape=[3], dtype=start.dtype, var_name=name)
    total = raw.AssignAdd(ref=raw.Assign(ref=scratch, value=start), value=step)
    result = raw.DestroyTemporaryVariable(ref=total, var_name=name)
    yield result
    yield result


def reshaped(tf, first, second):
    variable = tf.raw_ops.Variable(shape=[], dtype=first.dtype)
    for value in (first, second):
        yield tf.raw_ops.Assign(ref=variable, value=value, validate_shape=False)
        yield tf.identity(variable)


every(temporary, plain(3), other(3), dtypes=KINDS, gradient=None)
for shape in [(3, 2), (), (0,)]:
    once(reshaped, plain(2, 3), other(*shape), gradient=None)
