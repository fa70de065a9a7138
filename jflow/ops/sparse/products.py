"""The product of a sparse matrix and a dense one, at a cost of only the listed elements."""

from __future__ import annotations

from typing import Any

from jflow.graph import raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel, xla_lowering
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape, show
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.maths import precision
from jflow.ops.maths.elementwise import conjugate
from jflow.ops.sparse import coordinates


def sparse_tensor_dense_matmul(
    sp_a: Any,
    b: TensorLike,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    name: str | None = None,
) -> Tensor:
    """Multiply `sp_a`, whose indices may be in any order and may repeat, by `b`.

    As in TensorFlow 1.15, `adjoint_a` transposes complex values without conjugating them.
    """
    sparse = coordinates.parts(sp_a)
    with name_scope(name, "SparseTensorDenseMatMul", [*sparse, b]):
        b = convert(b, name="b")
        return raw.SparseTensorDenseMatMul(*sparse, b, adjoint_a=adjoint_a, adjoint_b=adjoint_b)


def _product_shape(
    indices: Operand,
    values: Operand,
    shape: Operand,
    b: Operand,
    *,
    adjoint_a: bool,
    adjoint_b: bool,
) -> Shape:
    _, rank = coordinates.count_and_rank(indices, values, shape)
    if rank not in (None, 2):
        raise ValueError(f"needs a sparse matrix, but got rank {rank}. Use tf.sparse.reshape.")
    left = (coordinates.static_sizes(shape) or (None, None))[:: -1 if adjoint_a else 1]
    right = shape_rules.with_rank(b, 2)[:: -1 if adjoint_b else 1]
    if not shape_rules.compatible(left[1:], right[:1]):
        raise ValueError(
            f"cannot multiply {show(left)} by {show(right)}.\n"
            f"Give '{b.name}' a row for each column of the sparse matrix."
        )
    return left[0], right[1]


def _flops(indices: Any, values: Any, shape: Any, b: Any, outputs: Any) -> int:
    return 2 * values.shape[0] * outputs[0].shape[1]


@kernel("SparseTensorDenseMatMul", shape=_product_shape, concrete=["a_shape"], flops=_flops)
def _matmul(
    cx: Context,
    indices: Array,
    values: Array,
    shape: Array,
    b: Array,
    *,
    adjoint_a: bool,
    adjoint_b: bool,
) -> Array:
    import scipy.sparse

    dtype, sizes = b.dtype, tuple(coordinates.known_sizes(shape))
    values, b = _factors(cx, indices, values, shape, b, adjoint_b)
    rows, columns = indices.T[::-1] if adjoint_a else indices.T
    matrix = scipy.sparse.coo_array((values, (rows, columns)), sizes[:: -1 if adjoint_a else 1])
    return (matrix @ b).astype(dtype, copy=False)


def _factors(
    cx: Context, indices: Array, values: Array, shape: Array, b: Array, adjoint_b: bool
) -> tuple[Array, Array]:
    coordinates.check_bounds(cx, indices, shape)
    return precision.widen(values), precision.widen(b.conj().T if adjoint_b else b)


@xla_lowering("SparseTensorDenseMatMul")
def _traced_matmul(
    cx: Context,
    indices: Array,
    values: Array,
    shape: Array,
    b: Array,
    *,
    adjoint_a: bool,
    adjoint_b: bool,
) -> Array:
    dtype, sizes = b.dtype, coordinates.known_sizes(shape)
    values, b = _factors(cx, indices, values, shape, b, adjoint_b)
    rows, columns = indices.T[::-1] if adjoint_a else indices.T
    product = cx.xp.zeros((sizes[adjoint_a], b.shape[1]), b.dtype)
    if (mesh := getattr(cx, "mesh", None)) is not None:
        # XLA would gather the rows of entries that do not divide evenly. These are dropped.
        extra = 0, -len(values) % mesh.size
        rows = cx.xp.pad(rows, extra, constant_values=len(product))
        columns, values = cx.xp.pad(columns, extra), cx.xp.pad(values, extra)
    if b.size:
        terms = values[:, None] * cx.xp.take(b, columns, 0, mode="clip")
        product = product.at[rows].add(terms, mode="drop")
    return product.astype(dtype)


@gradient("SparseTensorDenseMatMul")
def _matmul_gradient(op: Operation, grad: Tensor) -> Any:
    indices, values, shape, b = op.inputs
    adjoint_a, adjoint_b = op._attrs["adjoint_a"], op._attrs["adjoint_b"]
    sparse = indices, conjugate(values), shape
    b_grad = raw.SparseTensorDenseMatMul(*sparse, grad, adjoint_a=not adjoint_a)
    if adjoint_b:
        b, b_grad = (conjugate(raw.Transpose(x, [1, 0])) for x in (b, b_grad))
    rows, columns = raw.Unpack(indices, num=2, axis=1)[:: -1 if adjoint_a else 1]
    values_grad = raw.Sum(raw.GatherV2(grad, rows, 0) * conjugate(raw.GatherV2(b, columns, 0)), 1)
    return None, values_grad, None, b_grad
