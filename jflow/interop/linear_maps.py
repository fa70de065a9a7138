"""A JAX primitive for a linear map that is given by its transpose.

A graph has rules only for reverse mode. As the tangent of a `custom_jvp`, this gives JAX both:
transposing it calls those rules, and computing it differentiates them once more.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jflow.graph.context import Array

Transpose = Callable[[Sequence[Array], Sequence[Array | None]], Sequence[Array | None]]
"""From the fixed values and a cotangent for each result, to one for each tangent. None is zero."""

_LINEAR = Primitive("linear_map")
_LINEAR.multiple_results = True


def linear_map(
    transpose: Transpose, fixed: Sequence[Array], like: Sequence[Array], tangents: Sequence[Array]
) -> list[Array]:
    """Apply to `tangents` the map whose results have the shapes and dtypes of `like`."""
    ends = len(fixed), len(fixed) + len(like)
    return _LINEAR.bind(*fixed, *like, *tangents, transpose=transpose, ends=ends)


def _split(operands: Sequence[Array], ends: tuple[int, int]) -> list[list[Array]]:
    return [list(operands[start:stop]) for start, stop in zip((0, *ends), (*ends, None))]


def _compute(*operands: Array, transpose: Transpose, ends: tuple[int, int]) -> list[Array]:
    fixed, like, tangents = _split(operands, ends)

    def backward(cotangents: list[Array]) -> list[Array]:
        pairs = zip(transpose(fixed, cotangents), tangents)
        return [jnp.zeros_like(tangent) if found is None else found for found, tangent in pairs]

    return jax.vjp(backward, list(map(jnp.zeros_like, like)))[1](tangents)[0]


def _transposed(
    cotangents: list[Array], *operands: Array, transpose: Transpose, ends: tuple[int, int]
) -> list[Array | None]:
    given = [None if isinstance(value, ad.Zero) else value for value in cotangents]
    return [*[None] * ends[1], *transpose(operands[: ends[0]], given)]


def _differentiated(
    primals: Sequence[Array],
    tangents: Sequence[Array],
    *,
    transpose: Transpose,
    ends: tuple[int, int],
) -> tuple[list[Array], list[Array]]:
    varied = [at for at, tangent in enumerate(tangents) if not isinstance(tangent, ad.Zero)]

    def function(*values: Array) -> list[Array]:
        operands = dict(enumerate(primals)) | dict(zip(varied, values))
        return _compute(*operands.values(), transpose=transpose, ends=ends)

    return jax.jvp(function, [primals[at] for at in varied], [tangents[at] for at in varied])


def _batched(
    operands: Sequence[Array],
    axes: Sequence[int | None],
    *,
    transpose: Transpose,
    ends: tuple[int, int],
) -> tuple[list[Array], list[int]]:
    """The result is the primitive again, so that it can still be transposed."""
    size = next(value.shape[axis] for value, axis in zip(operands, axes) if axis is not None)
    leading = [
        jnp.broadcast_to(x, (size, *x.shape)) if axis is None else jnp.moveaxis(x, axis, 0)
        for x, axis in zip(operands[ends[0] :], axes[ends[0] :])
    ]
    mapped = jax.vmap(transpose, (tuple(axes[: ends[0]]), 0), axis_size=size)
    fixed, like, tangents = _split([*operands[: ends[0]], *leading], ends)
    results = linear_map(lambda held, given: mapped(tuple(held), given), fixed, like, tangents)
    return results, [0] * len(results)


_LINEAR.def_impl(_compute)
_LINEAR.def_abstract_eval(lambda *types, transpose, ends: _split(types, ends)[1])
mlir.register_lowering(_LINEAR, mlir.lower_fun(_compute))
ad.primitive_transposes[_LINEAR] = _transposed
ad.primitive_jvps[_LINEAR] = _differentiated
batching.primitive_batchers[_LINEAR] = _batched
