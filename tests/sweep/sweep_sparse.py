"""Rows for the arithmetic on sparse tensors."""

from sweep_inputs import extreme, long, of, other, plain, positive
from sweep_trials import REAL, Table

ROWS = Table()
every, once = ROWS.every, ROWS.once

SHAPE, NOWHERE = long([3, 3]), long([]).reshape(0, 2)
LEFT = long([[0, 0], [0, 2], [2, 0], [2, 1]])
RIGHT = long([[0, 2], [1, 1], [2, 1]])

for add, indices, values in [
    (every, LEFT, plain(4)),
    (every, LEFT, extreme(4)),
    (once, NOWHERE, plain(0)),
]:
    sparse = indices, values, SHAPE
    # TensorFlow's complex gradients of these lack a conjugate.
    real = {"dtypes": REAL} if add is every else {}
    add("SparseToDense", indices, SHAPE, values, other())
    add("SparseTensorDenseAdd", *sparse, other(3, 3))
    add("SparseDenseCwiseAdd SparseDenseCwiseMul SparseDenseCwiseDiv", *sparse, positive(3), **real)
    add("SparseTensorDenseMatMul", *sparse, other(3, 2), **real)
    add(
        "SparseTensorDenseMatMul",
        *sparse,
        other(2, 3),
        adjoint_a=True,
        adjoint_b=True,
        gradient=None,
    )
    add("SparseAdd", *sparse, RIGHT, of([5, -1, 2]), SHAPE, of(0), **real)
    add("SparseSparseMaximum SparseSparseMinimum", *sparse, RIGHT, other(3), SHAPE)
    add(
        "SparseReduceSum SparseReduceMax SparseReduceSumSparse SparseReduceMaxSparse", *sparse, [-1]
    )
    add("SparseReduceSum SparseReduceMax", *sparse, [0, 1], keep_dims=True)
    add("SparseReorder", indices[::-1], values, SHAPE)
    add("SparseFillEmptyRows", *sparse, other())
    add("SparseSlice", *sparse, long([1, 1]), long([5, 1]))
    add("SparseSplit", long(1), *sparse, num_split=2)
    add("SparseConcat", (indices, RIGHT), (values, other(3)), (SHAPE, SHAPE), concat_dim=-1)
every("SparseSoftmax", LEFT, plain(4), SHAPE)
for indices in ([[0, 3]], [[-1, 0]], [[1, 1], [0, 0]], [[1, 1], [1, 1]]):
    once("SparseToDense", long(indices), SHAPE, plain(len(indices)), of(0))
    once("SparseTensorDenseMatMul", long(indices), plain(len(indices)), SHAPE, other(3, 2))
    once("SparseTensorDenseAdd", long(indices), plain(len(indices)), SHAPE, other(3, 3))
