"""Keeping tall, narrow matrices transposed inside a program for the CPU.

XLA's CPU code runs along the last axis, so rows of 10 or 20 leave much of each vector register
empty. A product that is so narrow is computed as its transpose instead, and the elementwise ops
and products that follow take it in that form. XLA drops whichever form nothing uses.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from jflow.graph.context import Array, is_concrete
from jflow.runtime.steps import KernelStep, Step

_LANES = 16
_MOST_COLUMNS = 64
_LEAST_ROWS = 256
_LEAST_ASPECT = 8

_ELEMENTWISE = {
    *("Add", "AddV2", "AddN", "Sub", "Mul", "RealDiv", "SquaredDifference", "Maximum", "Minimum"),
    *("Neg", "Square", "Abs", "Exp", "Log", "Sqrt", "Sin", "Cos"),
    *("Tanh", "Sigmoid", "Relu", "LeakyRelu", "Elu", "Softplus"),
    *("TanhGrad", "SigmoidGrad", "ReluGrad", "LeakyReluGrad", "EluGrad", "SoftplusGrad"),
}


def rewrite(cx: Any, step: Step, inputs: list[Array]) -> Sequence[Array]:
    """Trace a step. `cx.transposes` maps the id of a value to it and its transpose."""
    if isinstance(step, KernelStep) and not step.folds and len(inputs) == len(step.op.inputs):
        is_product = step.op.type == "MatMul"
        if is_product or any(id(value) in cx.transposes for value in inputs):
            found = (_product if is_product else _elementwise)(cx, step, inputs)
            if found is not None:
                return [found]
    return step.evaluate(cx, inputs)


def _product(cx: Any, step: KernelStep, inputs: list[Array]) -> Array | None:
    from jax import lax

    if all(map(is_concrete, inputs)) or any(getattr(x, "dtype", None) != "float32" for x in inputs):
        return None
    rows, columns = step.check(cx, inputs)
    axes = [1 - step.op._attrs["transpose_a"], int(step.op._attrs["transpose_b"])]
    factors = list(inputs)
    for at, factor in enumerate(inputs):
        if id(factor) in cx.transposes:
            factors[at], axes[at] = cx.transposes[id(factor)][1], 1 - axes[at]
    is_tall = rows >= max(_LEAST_ROWS, _LEAST_ASPECT * columns)
    if is_tall and 1 < columns < _MOST_COLUMNS and columns % _LANES:
        flipped = lax.dot_general(*factors[::-1], (([axes[1]], [axes[0]]), ([], [])))
        # Without the barrier, XLA would fold the transpose back into the product.
        return _noted(cx, lax.optimization_barrier(flipped))
    return lax.dot_general(*factors, (([axes[0]], [axes[1]]), ([], [])))


def _elementwise(cx: Any, step: KernelStep, inputs: list[Array]) -> Array | None:
    is_bias = step.op.type == "BiasAdd"
    if not (is_bias or step.op.type in _ELEMENTWISE):
        return None
    if any(value.shape is None or len(value.shape) > 2 for value in inputs):
        return None
    step.check(cx, inputs)
    flipped = [_transposed(cx, value) for value in inputs]
    return _noted(cx, flipped[0] + flipped[1] if is_bias else step.compute(cx, flipped)[0])


def _transposed(cx: Any, value: Array) -> Array:
    if id(value) in cx.transposes:
        return cx.transposes[id(value)][1]
    return value[:, None] if value.ndim == 1 else value.T


def _noted(cx: Any, flipped: Array) -> Array:
    value = flipped.T
    cx.transposes[id(value)] = value, flipped
    return value
