"""Jacobians, from one gradient for each element of the result, vectorized over those."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from jflow.graph import nest, raw
from jflow.graph.conversion import convert
from jflow.graph.defaults import get_default_graph
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor
from jflow.ops.arrays.measuring import shape
from jflow.ops.gradients.backprop import gradients

Pullback = Callable[[Tensor], list[Any]]
"""From a gradient of the result to those of the inputs, with None where there is no path."""


def _rows(y: Tensor, kept: int, pullback: Pullback, at_once: int | None) -> list[Tensor | None]:
    """Stack the gradients of each element of `y`, summed over its first `kept` axes."""
    from jflow.ops.parallel_for.body import trip_by_trip
    from jflow.ops.parallel_for.mapping import pfor

    scopes, sizes = get_default_graph()._scopes, shape(y)
    is_eager, known = scopes.is_eager, y.shape[kept:].num_elements()
    count = raw.Prod(sizes[kept:], 0) if known is None else known
    is_connected: list[bool] = []

    def row(place: Tensor) -> list[Tensor]:
        chosen = raw.Cast(raw.Equal(raw.Range(0, count, 1), place), DstT=y.dtype)
        seed = raw.BroadcastTo(raw.Reshape(chosen, sizes[kept:]), sizes)
        seed.set_shape(y.shape)
        # A tape of eager ops takes a symbolic seed, and then builds only what depends on that.
        with scopes.changed(is_eager=is_eager):
            found = pullback(seed)
        is_connected[:] = (grad is not None for grad in found)
        return [convert(grad) for grad in found if grad is not None]

    if known == 0:
        at_once = None
    rows = iter(trip_by_trip(row, count) if at_once == 1 else pfor(row, count, at_once))
    return [next(rows) if connected else None for connected in is_connected]


def full(
    y: Tensor, xs: list[Any], pullback: Pullback, use_pfor: bool, parallel_iterations: int | None
) -> list[Tensor | None]:
    def shaped(rows: Tensor, x: Any) -> Tensor:
        result = raw.Reshape(rows, raw.ConcatV2([shape(y), shape(x)], 0))
        result.set_shape(y.shape.concatenate(x.shape))
        return result

    with name_scope("jacobian", values=[y]):
        found = zip(_rows(y, 0, pullback, parallel_iterations if use_pfor else 1), xs)
        return [None if rows is None else shaped(rows, x) for rows, x in found]


def by_example(
    y: Tensor, x: Any, pullback: Pullback, use_pfor: bool, parallel_iterations: int | None
) -> Tensor | None:
    if not y.shape[:1].is_compatible_with(x.shape[:1]):
        raise ValueError(
            f"batch_jacobian needs one batch size, but the shapes are {y.shape} and {x.shape}."
        )
    with name_scope("batch_jacobian", values=[y]):
        (rows,) = _rows(y, 1, pullback, parallel_iterations if use_pfor else 1)
        if rows is None:
            return None
        sizes = [raw.Prod(shape(y)[1:], 0), shape(x)[0], raw.Prod(shape(x)[1:], 0)]
        swapped = raw.Transpose(raw.Reshape(rows, sizes), [1, 0, 2])
        result = raw.Reshape(swapped, raw.ConcatV2([shape(y), shape(x)[1:]], 0))
        result.set_shape(y.shape.concatenate(x.shape[1:]))
        return result


def jacobian(
    output: Tensor, inputs: Any, use_pfor: bool = True, parallel_iterations: int | None = None
) -> Any:
    """For each input, give derivatives of shape `output.shape + input.shape`, or None."""
    y, xs = convert(output), nest.flatten(inputs)
    found = full(y, xs, lambda seed: gradients(y, xs, seed), use_pfor, parallel_iterations)
    return nest.pack_sequence_as(inputs, found)


def batch_jacobian(
    output: Tensor, inp: Any, use_pfor: bool = True, parallel_iterations: int | None = None
) -> Tensor | None:
    """Give the Jacobian of each row of `output`, which must depend on only that row of `inp`."""
    y = convert(output)
    return by_example(y, inp, lambda seed: gradients(y, inp, seed), use_pfor, parallel_iterations)


def hessian_vector_product(ys: Any, xs: list[Any], v: list[Any]) -> list[Any]:
    if len(xs) != len(v):
        raise ValueError(f"There are {len(xs)} xs but {len(v)} vectors. Give one for each.")
    pairs = [(grad, vector) for grad, vector in zip(gradients(ys, xs), v) if grad is not None]
    return gradients([convert(grad) * raw.StopGradient(vector) for grad, vector in pairs], xs)
