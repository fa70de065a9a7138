"""Turning one update formula into its dense, sparse, reference and resource kernels."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jflow.graph import errors, registry, shape_rules, signatures
from jflow.graph.context import Array, Context, Ref
from jflow.graph.operation import Operation
from jflow.graph.shape_rules import Operand, Shape, show
from jflow.ops.arrays.appearances import numbered
from jflow.ops.arrays.combining import combine_at
from jflow.ops.arrays.gathering import is_surely_in_range
from jflow.ops.arrays.stable_order import traced_sort
from jflow.ops.control.kernel_loops import repeat
from jflow.ops.maths.segments import reduce_rows
from jflow.platform import threads

SUM_DUPLICATES = "_sum_duplicates"
"""An attribute that makes a sparse update add up the gradients of a repeated row and apply them
once, instead of one after another. It stands in for Unique, which would cut a compiled step."""

_SIGNS = {"positive": operator.gt, "non-negative": operator.ge, "non-positive": operator.le}

# So many elements of a formula's arrays stay in the cache, and keep a thread busy for a while.
_BLOCK = 1 << 17
_SECONDS_PER_ELEMENT = 3e-10

Formula = Callable[..., Sequence[Array]]
Step = Callable[[Sequence[Array], Array], Sequence[Array]]


def update(name: str, **signs: str) -> Callable[[Formula], Formula]:
    """Register `formula(cx, *inputs, **attributes)` for every form of the op Apply`name`.

    The formula is elementwise. It takes the dense op's inputs as arrays and returns the new value
    of each variable among them. It may ask for the keyword `is_sparse`, where the sparse form
    treats infinities or NaN in its own way. `signs` names the scalars that TensorFlow restricts.
    """

    def register(formula: Formula) -> Formula:
        for form in ("Apply", "SparseApply", "ResourceApply", "ResourceSparseApply"):
            if signatures.exists(form + name):
                _Update(form + name, formula, signs).register()
        return formula

    return register


class _Update:
    """One op type. Its inputs are variables, then scalars with a gradient somewhere among them."""

    def __init__(self, op_type: str, formula: Formula, signs: dict[str, str]) -> None:
        inputs = signatures.signature(op_type).inputs
        self.op_type = op_type
        self.names = [argument.name for argument in inputs]
        self.is_ref, self.is_sparse = inputs[0].is_ref, "indices" in self.names
        if "is_sparse" in registry.keywords(formula):
            formula = functools.partial(formula, is_sparse=self.is_sparse)
        self.formula, self.attributes = formula, registry.keywords(formula)
        self.count = sum(a.is_ref or a.dtype == "resource" for a in inputs)
        self.grad = self.names.index("grad" if "grad" in self.names else "delta")
        # A sparse op's indices follow its gradient.
        self.rest = self.grad + 1 + self.is_sparse
        self.signs = [
            (self.names.index(name), _SIGNS[sign], f"needs '{name}' to be {sign}.")
            for name, sign in signs.items()
        ]

    def register(self) -> None:
        writes = () if self.is_ref else self.names[: self.count]
        define = registry.kernel(
            self.op_type, shape=self.shape, writes=writes, scatters=self.is_sparse
        )
        define(self.run)

    def shape(self, *inputs: Operand) -> Shape:
        for scalar in (*inputs[self.count : self.grad], *inputs[self.rest :]):
            shape_rules.with_rank(scalar, 0)
        grad = inputs[self.grad]
        expected = grad.shape
        if self.is_sparse:
            sizes = shape_rules.with_rank_at_least(grad, 1) or (None,)
            (count,) = shape_rules.with_rank(inputs[self.grad + 1], 1)
            shape_rules.merge_sizes(sizes[0], count, what="numbers of gradient rows and indices")
            expected = expected and (None, *expected[1:])
        shape = shape_rules.merge_all(variable.shape for variable in inputs[: self.count])
        if not shape_rules.compatible(shape, expected):
            raise ValueError(_mismatch(shape, grad.shape))
        return shape_rules.merge(shape, expected) if self.is_ref else []

    def run(self, cx: Context, *inputs: Any, op: Operation) -> Any:
        refs, grad = inputs[: self.count], inputs[self.grad]
        for index, holds, message in self.signs:
            cx.require(holds(inputs[index] if cx.traced else inputs[index].item(), 0), message)
        attributes = {name: op._attrs[name] for name in self.attributes}
        formula: Formula = functools.partial(self.formula, cx, **attributes)
        if grad.dtype.itemsize == 2:
            formula = functools.partial(_in_float32, formula)
        before, after = inputs[self.count : self.grad], inputs[self.rest :]

        def step(values: Sequence[Array], grad: Array) -> Sequence[Array]:
            fixed = int(self.is_sparse)
            if values[0].shape[fixed:] != grad.shape[fixed:]:
                raise errors.invalid(_mismatch(refs[0].shape, grad.shape))
            return formula(*values, *before, grad, *after)

        if self.is_sparse:
            update_rows(cx, step, refs, grad, inputs[self.grad + 1], SUM_DUPLICATES in op._attrs)
        else:
            values = [ref.read() for ref in refs]
            is_large = not cx.traced and grad.size > 2 * _BLOCK and values[0].shape == grad.shape
            for ref, value in zip(
                refs, _in_blocks(step, values, grad) if is_large else step(values, grad)
            ):
                ref.write(value)
        return refs[0] if self.is_ref else ()


def _mismatch(variable: Shape, grad: Shape) -> str:
    return (
        f"cannot update a variable of shape {show(variable)} with a gradient of shape {show(grad)}."
        "\nPair each gradient with the variable that it was computed for."
    )


def _in_float32(formula: Formula, *inputs: Array) -> list[Array]:
    results = formula(*(value.astype(np.float32) for value in inputs))
    return [value.astype(inputs[0].dtype) for value in results]


def _in_blocks(step: Step, values: Sequence[Array], grad: Array) -> list[Array]:
    results = [np.empty(value.shape, value.dtype) for value in values]
    values, grad = [value.reshape(-1) for value in values], grad.reshape(-1)
    blocks = [slice(start, start + _BLOCK) for start in range(0, len(grad), _BLOCK)]

    def work(part: slice) -> None:
        for block in blocks[part]:
            for result, found in zip(results, step([x[block] for x in values], grad[block])):
                result.reshape(-1)[block] = found

    threads.shared(work, len(blocks), len(grad) * len(values) * _SECONDS_PER_ELEMENT)
    return results


def update_rows(
    cx: Context, step: Step, refs: Sequence[Ref], grad: Array, indices: Array, summed: bool = False
) -> None:
    """Replace rows by `step(rows, grad)`. A repeated row takes its gradients in turn, or summed."""
    if not indices.size:
        return
    # Reading a variable that has no value raises the error that says so.
    size = (refs[0].shape or refs[0].read().shape or (0,))[0]
    if not is_surely_in_range(cx, indices, size):
        valid = (indices >= 0) & (indices < size)
        cx.require(
            valid,
            lambda: f"was given index {indices[~valid][0]}, but the variable has {size} rows.",
        )
    if not size:
        return
    rows, groups = (_traced_groups if cx.traced else _host_groups)(indices, size)
    read = cx.xp.minimum(rows, size - 1) if cx.traced else rows
    values = [ref.rows(read) for ref in refs]
    if not cx.traced and len(rows) == len(indices):
        results = step(values, grad)
    elif summed:
        results = step(values, _sum_groups(cx, grad, groups, rows.size))
    else:
        results = _apply_in_turn(cx, step, values, grad, groups)
    for ref, value in zip(refs, results):
        ref.scatter((rows,), value)


def _host_groups(indices: Array, size: int) -> tuple[Array, Array]:
    """List the distinct rows as they first appear, and the place in that list of each index."""
    firsts, groups = numbered(indices)
    return indices.take(firsts), groups


def _traced_groups(indices: Array, size: int) -> tuple[Array, Array]:
    """Like `_host_groups`, padded to a static length with `size`, which a scatter drops."""
    import jax.numpy as jnp
    from jax import lax

    ordered, order = traced_sort(jnp.asarray(indices), size < 2**31)
    starts = ordered != jnp.take(ordered, jnp.arange(ordered.shape[0]) - 1, mode="clip")
    places = lax.cumsum(starts.astype(np.int32))
    rows = jnp.full_like(ordered, size).at[places].set(ordered)
    return rows, jnp.zeros_like(places).at[order].set(places)


def _sum_groups(cx: Context, grad: Array, groups: Array, count: int) -> Array:
    if cx.traced:
        return cx.xp.zeros_like(grad).at[groups].add(grad)
    return reduce_rows(cx, "Sum", grad, groups, count)


def _apply_in_turn(
    cx: Context, step: Step, values: Sequence[Array], grad: Array, groups: Array
) -> Sequence[Array]:
    """Apply each row's gradients in order, in as many rounds as the commonest row has of them."""
    xp, end = cx.xp, groups.size
    grad = xp.asarray(grad)

    def one_round(values: list[Array], waiting: Array) -> tuple[list[Array], Array]:
        first = combine_at(cx, xp.full(values[0].shape[0], end, np.int32), groups, waiting, "min")
        active = (first < end).reshape(-1, *[1] * (grad.ndim - 1))
        results = step(values, grad[xp.minimum(first, end - 1)])
        values = [xp.where(active, new, old) for new, old in zip(results, values)]
        return values, xp.where(waiting == first[groups], end, waiting)

    def unfinished(values: list[Array], waiting: Array) -> Array:
        return (waiting < end).any()

    # Each gradient waits under its own position, which becomes `end` once it has been applied.
    return repeat(cx, unfinished, one_round, list(values), xp.arange(end, dtype=np.int32))[0]
